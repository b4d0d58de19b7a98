/* Calls work() 177 times, and leans on what a rewrite could upset: copied data, TLS, constructors and the heap. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static __thread int calls;
static int constructed;
#ifdef BSS_BYTES
char huge[BSS_BYTES];
#endif

__attribute__((constructor)) static void construct(void) { constructed = 1; }

__attribute__((noinline)) int work(int n)
{
    calls++;
    return n < 2 ? n : work(n - 1) + work(n - 2);
}

int main(int argc, char **argv)
{
    int result = work(10);
    fprintf(stdout, "%d %d %d %s\n", result, calls, constructed, strdup(argc > 1 ? argv[1] : "none"));
#ifdef BSS_BYTES
    huge[sizeof huge - argc] += 7;
    fprintf(stdout, "%d %d\n", huge[argc], huge[sizeof huge - argc]);
#endif
    return 3;
}
