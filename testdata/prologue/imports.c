// Calls into libc: getpid 100 times and getppid 50, half of each by a tail call. The others look at their caller.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <setjmp.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static jmp_buf back;
static volatile long sum;

__attribute__((noinline)) int by_tail_call(int parent) {
    sum += 1000;
    return parent ? getppid() : getpid();
}

int main(void) {
    // Taking the address moves the entry to .plt.got.
    pid_t (*volatile pointer)(void) = getppid;
    for (int i = 0; i < 50; i++) sum += getpid() + by_tail_call(0);
    for (int i = 0; i < 25; i++) sum += getppid() + by_tail_call(1);
    if (!setjmp(back)) longjmp(back, 1);
    int status;
    if (vfork() == 0) _exit(7);
    wait(&status);
    printf("%d %d\n", WEXITSTATUS(status), dlsym(RTLD_NEXT, "puts") != 0 && pointer != 0);
}
