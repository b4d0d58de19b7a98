// Sleeps in a recursion: for as many milliseconds as its argument says, then four times for ten.
// Prints how long that took by its own clock, in nanoseconds.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

void nap(int ms) { usleep(1000 * ms); }

void descend(int left, int longest) {
    if (left) descend(left - 1, longest);
    nap(left ? 10 : longest);
}

int main(int argc, char **argv) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    descend(4, atoi(argv[argc - 1]));
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%ld\n", (end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec);
}
