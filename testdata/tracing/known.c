// Runs batches of 1000 calls, each of as many dependent multiplications as its argument says.
// Prints how long the quickest batch took by its own clock, in nanoseconds.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static volatile unsigned long value = 3;

// The fences give it one length. Without them, the processor runs some of it beside the tracer's code.
void work(long steps) {
    __builtin_ia32_lfence();
    unsigned long x = value;
    while (steps--) x = x * x + 1;
    value = x;
    __builtin_ia32_lfence();
}

void batch(long steps) {
    for (int i = 0; i < 1000; i++) work(steps);
}

int main(int argc, char **argv) {
    long steps = atol(argv[argc - 1]), least = -1ul / 2;
    for (int i = 0; i < 100; i++) {
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        batch(steps);
        clock_gettime(CLOCK_MONOTONIC, &end);
        long took = (end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec;
        if (took < least) least = took;
    }
    printf("%ld\n", least);
}
