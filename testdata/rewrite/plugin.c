/* A library that leans on what a rewrite could upset: initializers and their arguments, TLS, IFUNCs and versions. */
#include <stdio.h>

static __thread int calls;
static const char *const words[] = {"zero", "one"};

__attribute__((noinline)) int work(int n)
{
    calls++;
    return n < 2 ? n : work(n - 1) + work(n - 2);
}

static void announce(const char *name, int argc, char **argv, char **environment)
{
    int is_whole = argv[argc] == NULL && environment == argv + argc + 1;
    printf("%s %d %s %d %s\n", name, argc, argv[argc - 1], is_whole, words[work(1)]);
}

#ifdef OWN_INIT
void own_init(int argc, char **argv, char **environment) { announce("init", argc, argv, environment); }
#endif

#ifndef NO_ARRAY
__attribute__((constructor(101))) static void first(int argc, char **argv, char **environment)
{
    announce("first", argc, argv, environment);
}

__attribute__((constructor(102))) static void second(int argc, char **argv, char **environment)
{
    announce("second", argc, argv, environment);
}

__attribute__((destructor)) static void last(void) { printf("last %d\n", work(1)); }

static int count_calls(void) { return calls; }
static int (*choose(void))(void) { return count_calls; }
int calls_so_far(void) __attribute__((ifunc("choose")));
#else
int calls_so_far(void) { return calls; }
#endif
