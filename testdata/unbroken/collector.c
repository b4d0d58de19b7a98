// Boehm's collector stops threads by signals, and must find objects that only registers and frames point to.
#define GC_THREADS
#include "called.h"
#include <gc.h>
#include <pthread.h>
#include <stdio.h>

enum { THREADS = 3, ROUNDS = 10, DEPTH = 100 };

static _Atomic long damaged;

CALLED long *allocate(long value) {
    long *object = GC_MALLOC(64);
    object[1] = value;
    return object;
}

// Whatever was freed by mistake is handed out again here, and overwritten.
CALLED void collect(void) {
    GC_gcollect();
    for (int i = 0; i < 2 * DEPTH; i++) allocate(-1);
}

CALLED void hold(long left) {
    long *first = allocate(left), *second = allocate(-left);
    left ? hold(left - 1) : collect();
    damaged += first[1] != left || second[1] != -left;
}

CALLED void *worker(void *unused) {
    for (int round = 0; round < ROUNDS; round++) hold(DEPTH - 1);
    return unused;
}

int main(void) {
    pthread_t threads[THREADS];
    GC_INIT();
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, worker, NULL);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    printf("%ld damaged, collected: %d\n", (long)damaged, GC_get_gc_no() >= ROUNDS);
    return damaged != 0;
}
