// Each argument is a step, and the steps run in order. Most are ways to die.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile int zero;
static pthread_barrier_t together;
static struct sigaction earlier;

void work(void) { zero = 0; }
void fault(void) { *(volatile int *)(long)(zero + 8) = 1; }

int descend(int depth) {
    volatile char frame[200];
    frame[0] = depth;
    return zero ? 0 : descend(depth + 1) + frame[0];
}

void *overflow(void *unused) { return descend(0) ? unused : NULL; }

void *race(void *unused) {
    pthread_barrier_wait(&together);
    fault();
    return unused;
}

void handle(int signal) { _exit(signal + 30); }

void pass_on(int number, siginfo_t *details, void *context) {
    if (earlier.sa_handler == SIG_DFL)
        signal(number, SIG_DFL);
    else
        earlier.sa_sigaction(number, details, context);
}

void step(const char *name) {
    pthread_t threads[4];
    if (!strcmp(name, "work"))
        for (int i = 0; i < 1000; i++) work();
    if (!strcmp(name, "segv")) fault();
    if (!strcmp(name, "bus")) zero = *(int *)mmap(NULL, 4096, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
    if (!strcmp(name, "ill")) __builtin_trap();
    if (!strcmp(name, "fpe")) zero = 7 / zero;
    if (!strcmp(name, "abrt")) abort();
    if (!strcmp(name, "trap")) __asm__("int3");
    if (!strcmp(name, "sys")) kill(getpid(), SIGSYS);
    if (!strcmp(name, "overflow")) overflow(NULL);
    if (!strcmp(name, "thread-overflow")) pthread_create(threads, NULL, overflow, NULL), pthread_join(threads[0], NULL);
    if (!strcmp(name, "race")) {
        pthread_barrier_init(&together, NULL, 4);
        for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, race, NULL);
        pthread_join(threads[0], NULL);
    }
    if (!strcmp(name, "handle")) signal(SIGSEGV, handle);
    if (!strcmp(name, "chain"))
        sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO}, &earlier);
    if (!strcmp(name, "fork") && fork()) wait(NULL), exit(0);
    if (!strcmp(name, "no-descriptors"))
        while (open("/dev/null", O_RDONLY) >= 0) continue;
    if (!strcmp(name, "broken-pipe")) {
        int ends[2];
        if (!pipe(ends)) dup2(ends[1], 2), close(ends[0]);
    }
    if (!strcmp(name, "full-pipe")) {
        int ends[2];
        if (!pipe2(ends, O_NONBLOCK))
            while (write(ends[1], "x", 1) == 1) continue;
        fcntl(ends[1], F_SETFL, 0), dup2(ends[1], 2);
    }
    if (!strcmp(name, "wait"))
        for (close(creat("ready", 0600)); access("go", F_OK);) usleep(1000);
    if (!strncmp(name, "./", 2)) ((void (*)(void))dlsym(dlopen(name, RTLD_NOW), "work"))();
    if (!strncmp(name, "-./", 3)) {
        void *library = dlopen(name + 1, RTLD_NOW);
        dlclose(library), dlclose(library);
    }
}

int main(int argc, char **argv) {
    alarm(100);
    for (int i = 1; i < argc; i++) step(argv[i]);
    puts("survived");
}
