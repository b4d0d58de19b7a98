// Aborts in a signal handler, below a callback from libc, for a debugger to look at.
#include "called.h"
#include <signal.h>
#include <stdlib.h>

static volatile int returned;

CALLED void handler(int signal) {
    if (signal) abort();
}

CALLED int compare(const void *a, const void *b) {
    raise(SIGUSR1);
    return a < b;
}

CALLED void descend(int left) {
    int pair[] = {2, 1};
    left ? descend(left - 1) : qsort(pair, 2, sizeof *pair, compare);
    returned++;
}

int main(void) {
    signal(SIGUSR1, handler);
    descend(2);
    return returned;
}
