// Goes deep in the place that its first argument names, by as many levels as the second says.
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")

void leaf(void) { USE(0); }
void nest(long levels) { if (levels) nest(levels - 1); else leaf(); USE(0); }
void wide(long levels) { char room[20000]; USE(room); nest(levels); USE(room); }
void *worker(void *levels) { wide((long)levels); return NULL; }
void elsewhere(int unused) { nest(100 + 0 * unused); }

// Runs a fiber and a signal handler on stacks that are mapped just below the thread's block.
void *visitor(void *unused) {
    stack_t stack = {.ss_sp = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), .ss_size = 1 << 20};
    ucontext_t back, fiber;
    getcontext(&fiber);
    fiber.uc_stack = stack;
    fiber.uc_link = &back;
    makecontext(&fiber, (void (*)(void))elsewhere, 1, 0);
    swapcontext(&back, &fiber);
    sigaltstack(&stack, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = elsewhere, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    return unused;
}

void *forker(void *levels) {
    for (long child = 0; child < 3; child++) {
        if (!fork()) worker(child == 1 ? levels : NULL), _exit(0);
        wait(NULL);
    }
    return NULL;
}

void threads(void *(*start)(void *), int count, long levels) {
    pthread_t all[8];
    for (int at = 0; at < count; at++) pthread_create(&all[at], NULL, start, (void *)(levels - at));
    for (int at = 0; at < count; at++) pthread_join(all[at], NULL);
}

int main(int count, char **arguments) {
    long levels = atol(arguments[count - 1]);
#define PLACE(name) if (!strcmp(arguments[1], name))
    PLACE("main") wide(levels);
    PLACE("threads") threads(worker, 8, levels);
    PLACE("fibers") visitor(NULL), threads(visitor, 1, 0), wide(levels);
    PLACE("fork") forker((void *)levels);
    PLACE("thread-fork") threads(forker, 1, levels);
    PLACE("exec") wide(levels), execl(arguments[0], arguments[0], "main", "0", NULL);
    PLACE("killed") wide(levels), raise(SIGKILL);
}
