// Functions named `needs_*` must see their real return address. No other does.
#include <dlfcn.h>
#include <stdio.h>

#define KEEP __attribute__((noinline))
#define CALLER __builtin_return_address(0)

void *volatile seen;
volatile int counter;

KEEP __attribute__((cold)) void complain(void *who) { printf("%p\n", who); }
KEEP long seven(long a, long b, long c, long d, long e, long f, void *g) { return a + b + c + d + e + f + (seen == g); }

KEEP void needs_leaf(void) { seen = CALLER; }
KEEP void needs_after_call(void) { puts(""), seen = CALLER, puts(""); }
KEEP void needs_through_frame(void) { seen = ((void **)__builtin_frame_address(0))[1]; }
KEEP long needs_as_stack_argument(long a) { return seven(a, a, a, a, a, a, CALLER) + 1; }

KEEP void needs_in_cold_part(int x) {
    puts("");
    if (x == 9) complain(CALLER), counter++;
    puts("");
}

KEEP void needs_realigned(int x) {
    volatile char aligned[64] __attribute__((aligned(64))), varying[x];
    aligned[x] = varying[0] = 1;
    seen = CALLER;
}

KEEP int needs_in_a_case(int x) {
    switch (x + puts("")) {
    case 0: return puts("a") + x;
    case 1: return putchar(1) - x;
    case 2: return putchar(7) * x;
    case 3: seen = CALLER; return 3;
    case 4: return puts("b") ^ x;
    default: return 0;
    }
}

KEEP void needs_by_tail_call(void) { counter++, needs_leaf(); }
KEEP void needs_by_two_tail_calls(void) { counter--, needs_by_tail_call(); }
KEEP void *needs_for_dlopen(const char *name) { return dlopen(name, RTLD_NOW); }

KEEP int calls_one(void) { return needs_leaf(), counter; }
KEEP int calls_dlopen(const char *name) { return dlopen(name, RTLD_NOW) != 0; }
KEEP int tail_calls_another(void) { return puts("c"); }
KEEP void fence(void) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

KEEP int only_realigned(int x) {
    volatile char aligned[64] __attribute__((aligned(64))), varying[x];
    return aligned[x] = varying[0] = 1;
}

int main(void) { return 0; }
