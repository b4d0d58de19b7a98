// Fibers take turns on one stack: each is copied off it when it yields, and back before it goes on.
#include "called.h"
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

enum { FIBERS = 4, STEPS = 50, STACK = 64 << 10 };

static _Alignas(16) char stack[STACK], saved[FIBERS][STACK];
static ucontext_t scheduler, fibers[FIBERS];
static long totals[FIBERS];

CALLED void yield_now(int id) {
    swapcontext(&fibers[id], &scheduler);
    totals[id]++;
}

// Each fiber yields from another depth, so that their frames overlap but differ.
CALLED long nested(int id, int left) {
    volatile long local = 100 * id + left;
    if (left) local += nested(id, left - 1);
    else yield_now(id);
    return local;
}

CALLED void fiber_main(int id) {
    for (int step = 0; step < STEPS; step++) totals[id] += nested(id, id);
}

CALLED void resume(int id) {
    memcpy(stack, saved[id], STACK);
    swapcontext(&scheduler, &fibers[id]);
    memcpy(saved[id], stack, STACK);
    memset(stack, 0xaa, STACK);
}

int main(void) {
    for (int id = 0; id < FIBERS; id++) {
        getcontext(&fibers[id]);
        fibers[id].uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK};
        fibers[id].uc_link = &scheduler;
        makecontext(&fibers[id], (void (*)(void))fiber_main, 1, id);
        memcpy(saved[id], stack, STACK);
    }
    for (int turn = 0; turn < FIBERS * (STEPS + 1); turn++) resume(turn % FIBERS);
    for (int id = 0; id < FIBERS; id++) printf("%ld\n", totals[id]);
}
