// Abandons two frames ten million times, by longjmp or by siglongjmp, and private memory must not grow.
#include "called.h"
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

enum { ROUNDS = 10000000, WARM_UP = 100000, ALLOWED_GROWTH_KB = 64 };

static sigjmp_buf top;
static volatile long rounds, by_signal_jump, jumping = 1, returned;

static long private_kb(void) {
    char line[256];
    long kb = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) sscanf(line, "RssAnon: %ld", &kb);
    fclose(status);
    return kb;
}

CALLED void bail_out(void) {
    if (jumping) by_signal_jump ? siglongjmp(top, 1) : longjmp(top, 1);
}

CALLED void descend(void) {
    bail_out();
    returned++;
}

CALLED void jump_until(long end) {
    while (rounds++ < end)
        if (by_signal_jump) {
            // Saving the mask costs two system calls, so only some rounds do.
            if (!sigsetjmp(top, rounds % 100 == 0)) descend();
        } else if (!setjmp(top)) {
            descend();
        }
    rounds = end;
}

int main(int argc, char **argv) {
    by_signal_jump = !strcmp(argv[argc - 1], "siglongjmp");
    private_kb();
    jump_until(WARM_UP);
    long before = private_kb();
    jump_until(ROUNDS);
    long growth = private_kb() - before;
    printf("%ld rounds, %ld returned\n", rounds, returned);
    return before < 0 || growth > ALLOWED_GROWTH_KB;
}
