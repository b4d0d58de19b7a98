// Makes a known number of calls. Each argument is a step, and the steps run in order:
//   tick=N tock=N   call that function N times      threads=N  four threads at once each call tick N times
//   churn=N forks=N that many short threads, or processes, one after the other
//   ready           create the file "ready"         wait       wait for the file "go"
//   block=N         a new thread ticks N times, then blocks for good
//   raise=N exit=N crash                            forever    tick until killed
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static _Atomic long ticks;
static sem_t blocking;

void tick(void) { ticks++; }
void tock(void) { ticks++; }
void crash(volatile int *nowhere) { *nowhere = 1; }
void die(int signal) { raise(signal); }

void *ticker(void *count) {
    for (long i = 0; i < (long)count; i++) tick();
    return NULL;
}

void stuck(void) {
    sem_post(&blocking);
    for (;;) pause();
}

void *blocker(void *count) {
    ticker(count);
    stuck();
    return NULL;
}

void step(const char *name, long n) {
    pthread_t threads[4];
    if (!strcmp(name, "tick")) ticker((void *)n);
    if (!strcmp(name, "tock"))
        while (n--) tock();
    if (!strcmp(name, "threads")) {
        for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, ticker, (void *)n);
        for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    }
    if (!strcmp(name, "churn"))
        while (n--) pthread_create(threads, NULL, ticker, (void *)1), pthread_join(threads[0], NULL);
    if (!strcmp(name, "forks"))
        while (n--) fork() ? (void)wait(NULL) : (tick(), _exit(0));
    if (!strcmp(name, "block")) pthread_create(threads, NULL, blocker, (void *)n), sem_wait(&blocking);
    if (!strcmp(name, "ready")) close(creat("ready", 0600));
    if (!strcmp(name, "wait"))
        for (int i = 0; i < 60000 && access("go", F_OK); i++) usleep(1000);
    if (!strcmp(name, "raise")) die(n);
    if (!strcmp(name, "crash")) crash(NULL);
    if (!strcmp(name, "exit")) exit(n);
    if (!strcmp(name, "forever"))
        for (alarm(60);; usleep(100)) ticker((void *)1000);
}

int main(int argc, char **argv) {
    sem_init(&blocking, 0, 0);
    for (int i = 1; i < argc; i++) {
        char *name = strtok(argv[i], "="), *number = strtok(NULL, "");
        step(name, number ? atol(number) : 0);
    }
    printf("%ld ticks\n", (long)ticks);
}
