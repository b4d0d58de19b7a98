// Ten thousand threads, four at a time. After the first thousand, the address space must stop growing.
#include "called.h"
#include <pthread.h>
#include <stdio.h>

enum { THREADS = 10000, AT_ONCE = 4, ALLOWED_GROWTH_KB = 32 << 10 };

static _Atomic long total;

static long mapped_kb(void) {
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    if (fscanf(file, "%ld", &pages) != 1) pages = -1;
    fclose(file);
    return 4 * pages;
}

CALLED void leaf(void) { total++; }

CALLED void *worker(void *unused) {
    leaf();
    return unused;
}

int main(void) {
    long before = 0;
    for (int started = 0; started < THREADS; started += AT_ONCE) {
        pthread_t threads[AT_ONCE];
        for (int i = 0; i < AT_ONCE; i++) pthread_create(&threads[i], NULL, worker, NULL);
        for (int i = 0; i < AT_ONCE; i++) pthread_join(threads[i], NULL);
        if (started == 1000) before = mapped_kb();
    }
    printf("%ld threads\n", (long)total);
    return before <= 0 || mapped_kb() - before > ALLOWED_GROWTH_KB;
}
