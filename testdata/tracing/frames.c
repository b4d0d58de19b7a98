// Functions whose return address is not where `-pg` usually leaves it, and one that ends in a tail call.
#include <stdio.h>
#include <string.h>

#define CALLED __attribute__((noinline))
static volatile long total;

CALLED void fill(char *bytes, int size) { memset(bytes, size, size); }
CALLED void leaf(void) { total++; }
CALLED void tail(void) { total++, leaf(); }

// gcc realigns the stack before it makes the frame, and keeps the old stack pointer in %r10.
CALLED void realigned(int size) {
    _Alignas(64) char fixed[64];
    char varying[size];
    fill(fixed, 64), fill(varying, size);
    total += fixed[1] + varying[1];
}

#ifndef __clang__
// A nested function has its static chain in %r10. So it pushes that around `__fentry__`, and realigns by %r13.
CALLED void outer(int size) {
    CALLED void nested(void) {
        _Alignas(64) char fixed[64];
        char varying[size];
        fill(fixed, 64), fill(varying, size);
        total += fixed[1] + varying[1] + size++;
    }
    nested();
    total += size;
}
#else
CALLED void outer(int size) { total += size; }
#endif

int main(int argc, char **argv) {
    // The second round finds its thunks made.
    for (volatile int round = 0; round < 2; round++) realigned(argc + 8), outer(argc + 8), tail();
    printf("%ld\n", total);
}
