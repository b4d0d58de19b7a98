// Two threads, markers, calls long enough for marks, a full ring, and an end with calls still open.
#include <elftrace.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

static volatile int total;

void parse(void) { total++; }
void reply(void) { usleep(1500); }
void quit(void) { _exit(0); }

void handle(void) {
    parse();
    elftrace_marker("warm");
    reply();
}

void flush(int count) {
    while (count--) parse();
}

void *worker(void *count) {
    prctl(PR_SET_NAME, "worker");
    flush((long)count);
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t thread;
    handle();
    pthread_create(&thread, NULL, worker, (void *)(argc > 1 ? 600L : 2L));
    pthread_join(thread, NULL);
    quit();
}
