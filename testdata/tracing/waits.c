/* Waits in one system call, in its only thread. usage: waits CALL. Prints "ready", and then "right" or what went wrong.
 * The timed calls take a second. The others end with standard input. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    const char *call = argv[argc - 1];
    struct timespec second = {1, 0};
    struct epoll_event event = {EPOLLIN, {0}};
    int epoll = epoll_create1(0), pair[2], word = 0, timed = 0, right = 0;
    sigset_t own, during, after;
    sigemptyset(&own), sigaddset(&own, SIGIO), sigprocmask(SIG_SETMASK, &own, 0);
    during = own, sigaddset(&during, SIGUSR1);
    epoll_ctl(epoll, EPOLL_CTL_ADD, 0, &event);
    fcntl(0, F_SETOWN, getpid()), fcntl(0, F_SETFL, O_ASYNC);
    socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
    setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){1, 0}, sizeof(struct timeval));
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    puts("ready"), fflush(stdout);

    double start = now();
    if (!strcmp(call, "nanosleep")) timed = 1, right = nanosleep(&second, 0) == 0;
    if (!strcmp(call, "poll")) timed = 1, right = poll(0, 0, 1000) == 0;
    if (!strcmp(call, "futex"))
        timed = 1, right = syscall(SYS_futex, &word, FUTEX_WAIT, 0, &second) < 0 && errno == ETIMEDOUT;
    if (!strcmp(call, "recv")) timed = 1, right = recv(pair[0], &word, 1, 0) < 0 && errno == EAGAIN;
    if (!strcmp(call, "read")) right = read(0, &word, 1) == 0;
    if (!strcmp(call, "ppoll")) right = ppoll(&(struct pollfd){0, POLLIN, 0}, 1, 0, &during) == 1;
    if (!strcmp(call, "epoll_wait")) right = epoll_wait(epoll, &event, 1, -1) == 1;
    if (!strcmp(call, "epoll_pwait")) right = epoll_pwait(epoll, &event, 1, -1, &during) == 1;
    if (!strcmp(call, "sigwaitinfo")) right = sigwaitinfo(&own, 0) == SIGIO;
    const char *failure = right ? 0 : strerror(errno);
    if (right && timed && now() - start < 0.99) failure = "too early";
    sigprocmask(SIG_SETMASK, 0, &after);
    if (memcmp(&after, &own, 8)) failure = "another mask";
    if (timed && !failure && write(1, "over\n", 5) == 5 && read(0, &word, 1) != 0) failure = "more input";
    puts(failure ? failure : "right");
}
