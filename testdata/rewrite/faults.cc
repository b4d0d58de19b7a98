// Each victim faults within the bytes that a jump replaces. The handler throws, or mends the page and returns.
// With two arguments, it also prints how many of the faults were outside the code as it was linked.
#include <csignal>
#include <cstdio>
#include <initializer_list>
#include <sys/mman.h>

#define VICTIM extern "C" __attribute__((noinline, noipa))

static int *page;
static volatile bool mends;
static int cleanups, strays;

struct Cleanup {
    ~Cleanup() { cleanups++; }
};

VICTIM int leaf(int *pointer) { return *pointer * 3 + 1000; }

VICTIM int catches(int *pointer)
{
    try {
        return *pointer + 1000;
    } catch (int signal) {
        return -signal;
    }
}

VICTIM int cleans(int *pointer)
{
    Cleanup cleanup;
    return *pointer + 1000;
}

VICTIM void thrower() { throw 5; }

VICTIM int calls(int *)
{
    Cleanup cleanup;
    thrower();
    return 0;
}

static void on_fault(int signal, siginfo_t *, void *context)
{
    extern char etext[];
    strays += reinterpret_cast<char *>(static_cast<ucontext_t *>(context)->uc_mcontext.gregs[REG_RIP]) > etext;
    if (!mends) throw signal;
    mprotect(page, 4096, PROT_READ);
}

int main(int argc, char **)
{
    struct sigaction action = {};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_NODEFER | SA_SIGINFO;
    sigaction(SIGSEGV, &action, nullptr);
    page = static_cast<int *>(mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    for (int round = 0; round < 4; round++) {
        for (auto victim : {leaf, catches, cleans, calls}) {
            mends = round % 2;
            mprotect(page, 4096, PROT_NONE);
            try {
                printf("returned %d\n", victim(page));
            } catch (int thrown) {
                printf("caught %d after %d cleanups\n", thrown, cleanups);
            }
        }
    }
    if (argc > 2) printf("%d\n", strays);
}
