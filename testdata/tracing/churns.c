/* Starts threads, forks, and loads and unloads ./liba.so, until standard input ends. Prints "ready", then "right". */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_mutex_t loader = PTHREAD_MUTEX_INITIALIZER;

static void *brief(void *value) { return (char *)value + 1; }

static void *start_threads(void *unused) {
    for (pthread_t thread;; usleep(100)) {
        void *result;
        if (pthread_create(&thread, 0, brief, &result) || pthread_join(thread, &result) || result != brief(&result)) abort();
    }
    return unused;
}

static void *start_children(void *unused) {
    for (int status;; usleep(1000)) {
        pid_t child = fork();
        if (child == 0) _exit(brief(&status) != (char *)&status + 1);
        if (waitpid(child, &status, 0) != child || status) abort();
    }
    return unused;
}

static void *load_libraries(void *unused) {
    for (;; usleep(100)) {
        pthread_mutex_lock(&loader);
        void *library = dlopen("./liba.so", RTLD_NOW);
        if (((int (*)(int))dlsym(library, "add_one"))(1) != 2 || dlclose(library)) abort();
        pthread_mutex_unlock(&loader);
    }
    return unused;
}

int main(void) {
    pthread_t thread;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    pthread_create(&thread, 0, start_threads, 0);
    pthread_create(&thread, 0, start_children, 0);
    pthread_create(&thread, 0, load_libraries, 0);
    puts("ready"), fflush(stdout);
    while (getchar() != EOF) continue;
    pthread_mutex_lock(&loader);
    puts("right");
}
