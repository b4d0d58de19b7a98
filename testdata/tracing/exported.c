// What exports must cope with. With no argument: recursion, a long sleep, a thread, markers, and calls that never
// return. The tests give the odd_ functions names that a format could take for syntax.
// usage: exported [stacks LEVELS | deep LEVELS | threads COUNT]
#define _GNU_SOURCE
#include <elftrace.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile int total;

void spin(void) {
    for (int i = 0; i < 100000; i++) total++;
}

void odd_1(void) { spin(); }
void odd_2(void) { odd_1(); }
void odd_3(void) { odd_2(); }
void odd_4(void) {
    for (int i = 0; i < 100000; i++) total++;
}

int fib(int n) { return n < 2 ? (spin(), n) : fib(n - 1) + fib(n - 2); }

// Longer than the time that an event of trace.dat can hold.
void nap(void) { usleep(140000); }

void *work(void *unused) {
    pthread_setname_np(pthread_self(), "<b>\"'\\;% \n\xff");
    elftrace_marker("</script><img src=x onerror=alert(1)> \"'\\ %s;\n\xff and more words, so that this takes the long form");
    odd_3();
    odd_4();
    return unused;
}

void leave(void) {
    elftrace_marker("last");
    _exit(0);
}

void left(int levels);
void right(int levels) {
    if (levels) left(levels - 1), right(levels - 1);
}
void left(int levels) {
    if (levels) right(levels - 1), left(levels - 1);
}

void descend(int levels) {
    if (levels) descend(levels - 1);
    total++;
}

void *brief(void *unused) {
    descend(1);
    return unused;
}

int main(int argc, char **argv) {
    pthread_t thread;
    if (argc == 3) {
        int count = atoi(argv[2]);
        if (!strcmp(argv[1], "stacks")) left(count);
        if (!strcmp(argv[1], "deep")) descend(count);
        while (!strcmp(argv[1], "threads") && count--) pthread_create(&thread, 0, brief, 0), pthread_join(thread, 0);
        return 0;
    }
    fib(5);
    nap();
    pthread_create(&thread, 0, work, 0);
    pthread_join(thread, 0);
    leave();
}
