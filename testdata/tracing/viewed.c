/* A small server for the viewer: two threads handle requests, and one request is slow. Some names look like HTML. */
#define _GNU_SOURCE
#include <elftrace.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static volatile int sink;

void leaf(void) { sink++; }

void markup(void) __asm__("\"<img src=x onerror=alert(1)>\"");
void markup(void) { leaf(); }

void parse(int items) {
    for (int item = 0; item < items; item++) leaf();
}

void descend(int depth) {
    if (depth > 0) descend(depth - 1);
    sink++;
}

void handle(int request) {
    elftrace_markerf("<script>alert(%d)</script>", request);
    parse(request * 37 % 900);
    descend(request % 7);
    markup();
    if (request == 77) usleep(50000);
}

void *serve(void *first) {
    pthread_setname_np(pthread_self(), "<b>worker</b>");
    for (int request = 0; request < 100; request++) handle((int)(long)first + request);
    return NULL;
}

void *idle(void *nothing) {
    descend(20);
    return nothing;
}

/* The arguments are a depth to go down to, and a number of further threads. */
int main(int count, char **arguments) {
    pthread_t threads[2];
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long index = 0; index < 2; index++) pthread_create(&threads[index], NULL, serve, (void *)(index * 100));
    for (int index = 0; index < 2; index++) pthread_join(threads[index], NULL);
    /* However slow the machine is, no request takes more than half of the trace. */
    clock_gettime(CLOCK_MONOTONIC, &end);
    usleep((end.tv_sec - start.tv_sec) * 1000000 + (end.tv_nsec - start.tv_nsec) / 1000);
    leaf();
    if (count > 2) {
        descend(atoi(arguments[1]));
        for (int left = atoi(arguments[2]); left > 0; left--) {
            pthread_create(threads, NULL, idle, NULL);
            pthread_join(threads[0], NULL);
        }
    }
    exit(0);
}
