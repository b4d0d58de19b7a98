// Makes calls before main and after it, in each way that a program can.
#include "called.h"
#include <cstdio>
#include <cstdlib>
#include <thread>

extern "C" {
CALLED int note(const char *when) { return std::puts(when); }

static volatile int sum;

__attribute__((constructor(101))) CALLED void first() { sum = note("first constructor"); }
__attribute__((destructor(101))) CALLED void last() { sum = note("last destructor"); }
CALLED void at_exit() { sum = note("atexit"); }
}

struct Object {
    const char *name;
    CALLED Object(const char *name) : name(name) { sum = note(name); }
    CALLED ~Object() { sum = note(name); }
};

static Object global("global");

extern "C" CALLED void use_thread_local() { thread_local Object local("thread-local"); }

int main() {
    std::atexit(at_exit);
    std::thread(use_thread_local).join();
    use_thread_local();
    std::exit(0);
}
