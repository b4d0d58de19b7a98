// Sleeps in a recursion, and prints how long that took by its own clock, in nanoseconds.
#include <stdio.h>
#include <time.h>
#include <unistd.h>

void nap(int ms) { usleep(1000 * ms); }

void descend(int left) {
    if (left) descend(left - 1);
    nap(left ? 10 : 60);
}

int main(void) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    descend(4);
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%ld\n", (end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec);
}
