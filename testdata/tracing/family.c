// A tree of processes: a forked child, one that execs, one that execs from another folder by way of a shell,
// and a daemon. Each calls its own function. It waits for them all.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile int total;

void in_parent(void) { total++; }
void in_fork(void) { total++; }
void in_exec(void) { total++; }
void in_daemon(void) { total++; }

int main(int argc, char **argv) {
    char *self = realpath(argv[0], NULL), byte;
    int alive[2];
    if (argc > 1) return in_exec(), 0;
    if (pipe(alive)) return 1;
    in_parent();
    if (!fork()) in_fork(), _exit(0);
    if (!fork()) execl(self, self, "child", NULL), _exit(1);
    if (!fork() && !chdir("/")) execl("/bin/sh", "sh", "-c", "exec \"$0\" child", self, NULL), _exit(1);
    if (!fork() && !daemon(0, 0)) in_daemon(), _exit(0);
    close(alive[1]);
    if (read(alive[0], &byte, 1)) return 1;
    in_parent();
    puts("done");
}
