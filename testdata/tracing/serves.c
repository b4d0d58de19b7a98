// Serves as many requests as its argument says, while two more threads stay in calls from start to end.
#define _GNU_SOURCE
#include <elftrace.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>
#include <unistd.h>

static volatile int total;
static pthread_barrier_t all;
static jmp_buf out;

void scan(void) { total++; }

void parse(int left) {
    scan();
    if (left) parse(left - 1);
}

void nap(void) { usleep(3000); }
void give_up(void) { longjmp(out, 1); }

void handle(int request) {
    if (request % 4 == 3) elftrace_markerf("request %d", request);
    parse(request % 3);
    if (request == 3 || request == 6) nap();
    if (request == 5) give_up();
}

void block(void) { pthread_barrier_wait(&all), pthread_barrier_wait(&all); }

void *work(void *name) {
    pthread_setname_np(pthread_self(), name);
    block();
    if (*(char *)name == 'l') parse(0);
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[2];
    pthread_barrier_init(&all, NULL, 3);
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, work, i ? "idle" : "late");
    pthread_barrier_wait(&all);
    for (volatile int request = 0; request < atoi(argv[argc - 1]); request++)
        if (!setjmp(out)) handle(request);
    pthread_barrier_wait(&all);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
}
