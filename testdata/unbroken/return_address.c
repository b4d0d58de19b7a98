// Functions that ask who called them, in the program and in libc, must get the same answer as untraced.
#define _GNU_SOURCE
#include "called.h"
#include <dlfcn.h>
#include <stdio.h>

static volatile long total;

CALLED void leaf(void) { total++; }

CALLED void *at_once(void) { return __builtin_return_address(0); }

CALLED void *after_a_call(void) {
    leaf();
    return __builtin_return_address(0);
}

CALLED void *from_a_large_frame(int size) {
    volatile char frame[size];
    frame[0] = 1;
    leaf();
    return frame[0] ? __builtin_return_address(0) : NULL;
}

CALLED void *by_tail_call(void) {
    leaf();
    return at_once();
}

// Its first instruction is a call, whose return address is its own second.
void *calls_first(void);
__asm__(".text\n.p2align 4\n.globl calls_first\n.type calls_first,@function\ncalls_first: .cfi_startproc\n"
        "call at_once; ret; .cfi_endproc\n.size calls_first,.-calls_first\n");

// dlsym finds the next object from its own return address.
CALLED void *next_symbol(const char *name) { return dlsym(RTLD_NEXT, name); }

int main(void) {
    void *answers[] = {at_once(), after_a_call(), from_a_large_frame(5000), by_tail_call(), calls_first()};
    for (unsigned i = 0; i < sizeof answers / sizeof *answers; i++) printf("%td\n", (char *)answers[i] - (char *)main);
    printf("%d %d\n", dlsym(RTLD_NEXT, "puts") != NULL, next_symbol("puts") != NULL);
}
