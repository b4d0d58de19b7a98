// counting THREADS EVENTS [STEP=N]...
// Each thread makes events that tell their own number K, from 0: a call of `on_R`, where R is K % 7, or for R = 6 a
// marker with K and then K % 40 dots. EVENTS is 0 for no end.
//   snapshot=N   take one after every N events      pace=N  sleep for a millisecond after every N events
//   await=N      after N events create the file "ready", and wait for the file "go"
//   forks=1      processes in the place of threads
#include <elftrace.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static long events, snapshot, pace, await, forks;
static volatile int sink;

void on_0(void) { sink = 0; }
void on_1(void) { sink = 1; }
void on_2(void) { sink = 2; }
void on_3(void) { sink = 3; }
void on_4(void) { sink = 4; }
void on_5(void) { sink = 5; }

void *count(void *unused) {
    static void (*const calls[])(void) = {on_0, on_1, on_2, on_3, on_4, on_5};
    for (long k = 0; !events || k < events;) {
        if (k % 7 < 6)
            calls[k % 7]();
        else
            elftrace_markerf("%ld%.*s", k, (int)(k % 40), "........................................");
        k++;
        if (snapshot && k % snapshot == 0) elftrace_snapshot();
        if (pace && k % pace == 0) usleep(1000);
        if (k == await)
            for (close(creat("ready", 0600)); access("go", F_OK);) usleep(1000);
    }
    return unused;
}

int main(int argc, char **argv) {
    pthread_t threads[16];
    int workers = atoi(argv[1]);
    events = atol(argv[2]);
    for (int i = 3; i < argc; i++) {
        sscanf(argv[i], "snapshot=%ld", &snapshot);
        sscanf(argv[i], "pace=%ld", &pace);
        sscanf(argv[i], "await=%ld", &await);
        sscanf(argv[i], "forks=%ld", &forks);
    }
    alarm(100);
    for (int i = 0; i < workers; i++)
        if (!forks)
            pthread_create(&threads[i], NULL, count, NULL);
        else if (!fork())
            alarm(100), count(NULL), _exit(0);
    for (int i = 0; i < workers; i++) forks ? wait(NULL) : pthread_join(threads[i], NULL);
    return 0;
}
