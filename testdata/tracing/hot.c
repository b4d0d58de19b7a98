/* Threads that run through tiny functions and check every result, until standard input ends.
 * usage: hot THREADS [signals]. Prints "ready", and at the end "right" or "wrong". */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#define TRACED __attribute__((noinline, noipa))

static volatile int done, wrong;
static _Atomic long sent, handled;
static pthread_t threads[64];
static int count;

TRACED long hot_add(long a, long b) { return a + 3 * b + 1000; }
TRACED double hot_half(double x) { return x / 2; }
TRACED long hot_nest(long a) { return hot_add(a, 1) - hot_add(0, a); }
TRACED long hot_tail(long a) { return hot_nest(a + 1); }

/* With --all, the first instructions of these are moved. The second has a loop that moves whole.
 * The third has a branch from far off into its first bytes, and so gets a short jump to one in the padding. */
long hot_steps(long), hot_loop(long), hot_short(long);
__asm__(".text\n.p2align 4\n.globl hot_steps\n.type hot_steps,@function\nhot_steps:\n.cfi_startproc\n"
        "cld; cld; xor %eax,%eax; add %rdi,%rax; add %rdi,%rax; ret\n"
        ".cfi_endproc\n.size hot_steps,.-hot_steps\n"
        ".p2align 4\n.globl hot_loop\n.type hot_loop,@function\nhot_loop:\n.cfi_startproc\n"
        "cld; xor %eax,%eax\n1: inc %rax; dec %rdi; jnz 1b; ret\n"
        ".cfi_endproc\n.size hot_loop,.-hot_loop\n"
        ".p2align 5\n.globl hot_short\n.type hot_short,@function\nhot_short:\n.cfi_startproc\n"
        "cld; xor %eax,%eax\n1: inc %rax; jmp 2f; .skip 130,0x90\n2: dec %rdi; jnz 1b; ret\n"
        ".cfi_endproc\n.size hot_short,.-hot_short\n.p2align 5\n");

static void on_signal(int number) {
    wrong |= hot_add(number, 0) != number + 1000;
    handled++;
}

static void *work(void *unused) {
    for (long i = 0; !done; i++) {
        if (hot_add(i, 2) != i + 1006 || hot_half(2.0 * i) != i || hot_tail(i) != 1 - 2 * i || hot_steps(i) != 2 * i ||
            hot_loop(1 + i % 3) != 1 + i % 3 || hot_short(1 + i % 2) != 1 + i % 2)
            wrong = 1;
        /* With fewer CPUs than threads, a controller would wait for whole time slices. */
        if (i % 128 == 0) sched_yield();
    }
    return unused;
}

/* Real-time signals are queued, so each must arrive. */
static void *send(void *unused) {
    for (int i = 0; !done; i++, usleep(200))
        if (sent - handled < 32 && pthread_kill(threads[i % count], SIGRTMIN) == 0) sent++;
    return unused;
}

static void *work_and_stay(void *unused) {
    work(unused);
    for (;;) pause();
    return unused;
}

int main(int argc, char **argv) {
    pthread_t sender;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    count = atoi(argv[1]);
    if (argc > 2) signal(SIGRTMIN, on_signal);
    for (int i = 0; i < count; i++) pthread_create(&threads[i], 0, work_and_stay, 0);
    if (argc > 2) pthread_create(&sender, 0, send, 0);
    puts("ready");
    fflush(stdout);
    char byte;
    long got;
    while ((got = read(0, &byte, 1)) > 0) continue;
    done = 1;
    if (argc > 2) pthread_join(sender, 0);
    for (int i = 0; i < 2000 && handled != sent; i++) usleep(10000);
    puts(wrong || got < 0 || handled != sent ? "wrong" : "right");
}
