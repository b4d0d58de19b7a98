// Runs on the smallest stack that libc gives a thread, then overflows it and recovers on a small signal stack.
#include "called.h"
#include <limits.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>

enum { THREADS = 8, CALLS = 2000, PAGE = 4096, HANDLER_ROOM = 2048 + 512 };

static _Thread_local sigjmp_buf recovered;
static volatile long total, overflows, endless = 1;

CALLED void leaf(void) { total++; }

CALLED void on_overflow(int signal) {
    for (int i = 0; i < CALLS; i++) leaf();
    siglongjmp(recovered, signal);
}

CALLED void overflow(void) {
    if (endless) overflow();
    total++;
}

CALLED void *worker(void *unused) {
    for (int i = 0; i < CALLS; i++) leaf();
    // The kernel's frame, and little more, above a page that faults.
    size_t size = (getauxval(AT_MINSIGSTKSZ) ?: 4096) + HANDLER_ROOM;
    char *area = mmap(NULL, PAGE + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(area, PAGE, PROT_NONE);
    sigaltstack(&(stack_t){.ss_sp = area + PAGE, .ss_size = size}, NULL);
    if (sigsetjmp(recovered, 1)) overflows++;
    else overflow();
    return unused;
}

int main(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_overflow, .sa_flags = SA_ONSTACK}, NULL);
    for (int i = 0; i < THREADS; i++) {
        pthread_t thread;
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        // The overflow comes at another instruction in each thread.
        if (pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN + 64 * i)) return 1;
        if (pthread_create(&thread, &attributes, worker, NULL)) return 2;
        pthread_join(thread, NULL);
    }
    printf("%ld calls, %ld overflows\n", total, overflows);
}
