// Serves requests, of which some take a slow path. Each argument is a step, and the steps run in order:
//   serve=N    that many requests             worker=N  the same in a new thread, which is waited for
//   miss=N     the next request reloads the cache, in N steps
//   grow=N     from now on a reply takes N more steps
//   hang       the next request ends the process
//   descend=N  direct recursion, N deep       ping=N    mutual recursion, N deep
//   maze=N     2^N paths of calls             crowd=N   that many threads in turn, each calling 100 functions
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static volatile long sink, miss, grow, hang;

void step(void) { sink++; }
void parse(void) { step(); }
void fetch(void) { sink++; }

void reload(void) {
    for (; miss; miss--) step();
}

void lookup(void) {
    if (hang) {
        for (int i = 0; i < 5000; i++) step();
        _exit(0);
    }
    miss ? reload() : fetch();
}

void reply(void) {
    for (long i = 0; i <= grow; i++) step();
}

void handle(void) { parse(), lookup(), reply(); }

void *serve(void *count) {
    for (long i = 0; i < (long)count; i++) handle();
    return NULL;
}

__attribute__((patchable_function_entry(0))) static void *worker(void *count) {
    prctl(PR_SET_NAME, "=worker,1");
    return serve(count);
}

void descend(long left) { left > 1 ? descend(left - 1) : step(); }

void ping(long left);
void pong(long left) { left > 1 ? ping(left - 1) : step(); }
void ping(long left) { left > 1 ? pong(left - 1) : step(); }

void turn(long more);
void east(long more) { turn(more); }
void west(long more) { turn(more); }
void turn(long more) { more ? east(more - 1), west(more - 1) : (void)sink; }

#define TEN(m, p) m(p##0) m(p##1) m(p##2) m(p##3) m(p##4) m(p##5) m(p##6) m(p##7) m(p##8) m(p##9)
#define ALL(m) TEN(m, a) TEN(m, b) TEN(m, c) TEN(m, d) TEN(m, e) TEN(m, f) TEN(m, g) TEN(m, h) TEN(m, i) TEN(m, j)
#define DEFINE(name) void member_##name(void) { sink++; }
#define CALL(name) member_##name();
ALL(DEFINE)

void *crowd(void *unused) {
    ALL(CALL)
    return unused;
}

int main(int argc, char **argv) {
    pthread_t thread;
    for (int i = 1; i < argc; i++) {
        char *name = strtok(argv[i], "="), *number = strtok(NULL, "");
        long n = number ? atol(number) : 0;
        if (!strcmp(name, "serve")) serve((void *)n);
        if (!strcmp(name, "worker")) pthread_create(&thread, NULL, worker, (void *)n), pthread_join(thread, NULL);
        if (!strcmp(name, "miss")) miss = n;
        if (!strcmp(name, "grow")) grow = n;
        if (!strcmp(name, "hang")) hang = 1;
        if (!strcmp(name, "descend")) descend(n);
        if (!strcmp(name, "ping")) ping(n);
        if (!strcmp(name, "maze")) turn(n);
        if (!strcmp(name, "crowd"))
            while (n--) pthread_create(&thread, NULL, crowd, NULL), pthread_join(thread, NULL);
    }
}
