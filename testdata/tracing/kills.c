// Makes calls and markers, also from a signal handler, until a timer kills it after argv[1] nanoseconds. The file
// `progress` always holds the steps that it has begun and ended: first its own, then the handler's.
#include <elftrace.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

// So few that their events fit in a large ring.
enum { MOST_STEPS = 20000, MOST_SIGNALS = 1000, MARKER_EVERY = 16 };

static volatile struct progress { long begun, ended; } *progress;
static timer_t storm;

void main_0(void) {}
void main_1(void) {}
void main_2(void) {}
void guest_0(void) {}
void guest_1(void) {}
void guest_2(void) {}

ELFTRACE_NOTRACE static void step(volatile struct progress *own, const char *name, void (*const functions[])(void)) {
    long number = own->begun++;
    functions[(number * 2654435761 >> 16) % 3]();
    if (number % MARKER_EVERY == 0) elftrace_markerf("%s %0*ld", name, (int)(number % 199), number);
    own->ended++;
}

ELFTRACE_NOTRACE static void on_signal(int signal) {
    for (int i = 0; i < 5; i++) step(progress + 1, "guest", (void (*[])(void)){guest_0, guest_1, guest_2});
    if (progress[1].ended == 5 * MOST_SIGNALS) timer_delete(storm);
}

ELFTRACE_NOTRACE static timer_t start_timer(int signal, long first, long period) {
    timer_t timer;
    if (timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal}, &timer)) abort();
    timer_settime(timer, 0, &(struct itimerspec){{0, period}, {0, first}}, NULL);
    return timer;
}

ELFTRACE_NOTRACE int main(int argc, char **argv) {
    progress = mmap(NULL, 2 * sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED, open("progress", O_RDWR), 0);
    progress[0] = progress[1] = (struct progress){0, 0};
    signal(SIGALRM, on_signal);
    storm = start_timer(SIGALRM, 50000, 50000);
    start_timer(SIGKILL, atol(argv[1]), 0);
    while (progress->ended < MOST_STEPS) step(progress, "main", (void (*[])(void)){main_0, main_1, main_2});
    for (;;) pause();
}
