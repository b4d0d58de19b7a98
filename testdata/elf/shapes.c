// A function for each shape of prologue. `dead` is never called.
#include <stdarg.h>
#include <stdio.h>

#define KEEP __attribute__((noinline))

KEEP int leaf(int x) { return x * 3; }
int leaf_alias(int) __attribute__((alias("leaf")));

KEEP int dead(int x) { return x - 77; }

KEEP __attribute__((weak)) int overridable(int x) { return x + 1; }

KEEP static int sum(int count, ...) {
    va_list arguments;
    va_start(arguments, count);
    double total = 0;
    while (count--) total += va_arg(arguments, double);
    va_end(arguments);
    return total;
}

KEEP int big_frame(int x) {
    volatile char buffer[100000];
    buffer[x] = 2;
    return buffer[x];
}

KEEP int realigned(int x) {
    volatile char aligned[64] __attribute__((aligned(64))), varying[x];
    aligned[x] = varying[0] = 4;
    return aligned[x] + varying[0];
}

KEEP __attribute__((no_instrument_function, patchable_function_entry(0, 0))) int untraced(int x) { return x ^ 5; }

int main(int argc, char **argv) {
    int total = 0;
    for (volatile int i = 0; i < 3; i++) total += leaf(i);
    total += overridable(argc) + sum(2, 1.5, 2.5) + big_frame(argc) + realigned(argc) + untraced(argc);
    printf("%d\n", total);
    return argv[0] == 0;
}
