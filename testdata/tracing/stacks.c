// Uses the stack in the unusual way that its argument names.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static volatile long total;
static sigjmp_buf out;

void leaf(void) { total++; }

void recurse(int left) {
    if (left) recurse(left - 1);
    total++;
}

void framed(long size, int left) {
    volatile char frame[size];
    frame[0] = 1;
    leaf();
    if (left) framed(size, left - 1);
    leaf();
    total += frame[0];
}

void *huge_frames(void *unused) {
    framed(6 << 20, 2);
    return unused;
}

void handler(int signal) {
    leaf();
    if (signal == SIGUSR2) siglongjmp(out, 1);
}

void interrupted(int signal) {
    raise(signal);
    leaf();
}

void with_signal_stack(void *stack, size_t size, int signal) {
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = size}, NULL);
    sigaction(signal, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    for (volatile int i = 0; i < 2; i++)
        if (!sigsetjmp(out, 1)) interrupted(signal);
}

void *who_called(void) {
    leaf();
    return __builtin_return_address(0);
}

int main(int argc, char **argv) {
    const char *mode = argv[argc - 1];
    char local[1 << 16];
    if (!strcmp(mode, "deep")) recurse(100000);
    if (!strcmp(mode, "shallow")) recurse(1000);
    if (!strcmp(mode, "frames")) framed(20000, 2), framed(1 << 20, 2);
    if (!strcmp(mode, "huge")) {
        pthread_t thread;
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, 64 << 20);
        pthread_create(&thread, &attributes, huge_frames, NULL);
        pthread_join(thread, NULL);
    }
    if (!strcmp(mode, "heap-signal")) with_signal_stack(malloc(sizeof local), sizeof local, SIGUSR1);
    if (!strcmp(mode, "local-signal")) with_signal_stack(local, sizeof local, SIGUSR1);
    if (!strcmp(mode, "signal-jump")) with_signal_stack(malloc(sizeof local), sizeof local, SIGUSR2);
    if (!strcmp(mode, "caller")) total += (char *)who_called() - (char *)main;
    leaf();
    printf("%ld\n", total);
}
