// Runs a workload the number of times given, and prints the nanoseconds that its last run took.
// With one run, that includes the first use of every page of the rings.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void workload(long size);

int main(int count, char **arguments) {
    struct timespec start = {0}, end = {0};
    if (count != 3) return 2;
    for (int run = atoi(arguments[2]); run > 0; run--) {
        clock_gettime(CLOCK_MONOTONIC, &start);
        workload(atol(arguments[1]));
        clock_gettime(CLOCK_MONOTONIC, &end);
    }
    printf("%f\n", (end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec));
}
