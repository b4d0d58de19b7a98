// Starts processes in libc's other ways: posix_spawn, popen, clone and daemon, and then with no environment.
#define _GNU_SOURCE
#include "called.h"
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile long total;

CALLED void leaf(void) { total++; }

static void report(const char *way, pid_t child) {
    int status = -1;
    waitpid(child, &status, 0);
    printf("%s: %#x\n", way, status);
}

CALLED int spawned(void) {
    leaf();
    return 5;
}

CALLED void by_spawn(char *path) {
    pid_t child;
    int error = posix_spawn(&child, path, NULL, NULL, (char *[]){path, "child", NULL}, environ);
    error ? (void)printf("spawn: error %d\n", error) : report("spawn", child);
}

CALLED void by_popen(void) {
    FILE *pipe = popen("echo x; exit 4", "r");
    printf("popen: %c\n", fgetc(pipe));
    printf("pclose: %#x\n", pclose(pipe));
}

CALLED int cloned(void *unused) {
    leaf();
    return unused ? 0 : 6;
}

CALLED void by_clone(int flags) {
    static _Alignas(16) char stack[64 << 10];
    report("clone", clone(cloned, stack + sizeof stack, flags | SIGCHLD, NULL));
}

CALLED void *late_thread(void *unused) {
    leaf();
    return unused;
}

CALLED void in_daemon(void) {
    pthread_t thread;
    clearenv();
    pthread_create(&thread, NULL, late_thread, NULL);
    pthread_join(thread, NULL);
}

// The daemon holds the pipe open until it ends.
CALLED void by_daemon(void) {
    int ends[2];
    char byte = '?';
    if (pipe(ends)) exit(1);
    pid_t child = fork();
    if (!child) {
        if (daemon(0, 0)) _exit(1);
        in_daemon();
        _exit(write(ends[1], "d", 1) != 1);
    }
    close(ends[1]);
    while (read(ends[0], &byte, 1) > 0) printf("daemon: %c\n", byte);
    report("daemon", child);
}

int main(int argc, char **argv) {
    if (argc > 1) return spawned();
    setvbuf(stdout, NULL, _IONBF, 0);
    by_spawn(argv[0]);
    by_spawn("./missing");
    by_popen();
    by_clone(0);
    by_clone(CLONE_VM | CLONE_VFORK);
    by_daemon();
    // This child has no filter, so it runs untraced.
    clearenv();
    by_spawn(argv[0]);
    leaf();
}
