// Three functions pass control round a million times, directly, by a branch and by pointer, on a small stack.
#include "called.h"
#include <pthread.h>
#include <stdio.h>

long first(long left, long sum);
static long (*volatile next)(long, long) = first;

CALLED long third(long left, long sum) { return next(left - 1, sum + 3); }
CALLED long second(long left, long sum) { return third(left, sum ^ left); }
CALLED long first(long left, long sum) { return left ? second(left, sum + 1) : sum; }

CALLED void *worker(void *unused) {
    printf("%ld\n", first(1000000, 0));
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 64 << 10);
    return pthread_create(&thread, &attributes, worker, NULL) || pthread_join(thread, NULL);
}
