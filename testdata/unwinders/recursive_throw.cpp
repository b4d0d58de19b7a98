// Threads throw through the same call site many times over, landing at every level, and return through it in between.
#include <atomic>
#include <cstdio>
#include <thread>

static std::atomic<long> released, caught;

struct Guard {
    ~Guard() { released++; }
};

extern "C" __attribute__((noinline)) int descend(int depth, bool throws) {
    Guard guard;
    if (depth > 0) return descend(depth - 1, throws) + 1;
    if (throws) throw depth;
    return 0;
}

static void rounds() {
    for (int round = 0; round < 100; round++) {
        try {
            if (descend(9, round % 2) != 9) std::puts("wrong result");
        } catch (int) {
            caught++;
        }
    }
}

int main() {
    std::thread other(rounds);
    rounds();
    other.join();
    std::printf("released %ld, caught %ld\n", released.load(), caught.load());
}
