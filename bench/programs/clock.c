// The unit of all overheads: prints the nanoseconds that two bare reads of the cycle counter take.
#include <stdio.h>
#include <time.h>

int main(void) {
    enum { PAIRS = 1000000 };
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < PAIRS; i++) __asm__ volatile("rdtsc; rdtsc" ::: "rax", "rdx");
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%f\n", ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / PAIRS);
}
