// The calls that throw are among the first instructions of their callers, which must still catch and clean up.
#include <cstdio>

static int cleaned;
struct Guard {
    ~Guard() { cleaned++; }
};

__attribute__((noinline)) void thrower(int n) {
    if (n % 2) throw n;
}

__attribute__((noinline)) int catcher(int n) {
    try {
        thrower(n);
    } catch (int) {
        return 1;
    }
    return 0;
}

__attribute__((noinline)) void cleaner(int n) {
    Guard guard;
    thrower(n);
}

int main() {
    int caught = 0;
    for (int n = 0; n < 100; n++) try {
        caught += catcher(n);
        cleaner(n);
    } catch (int) {
        caught++;
    }
    std::printf("%d %d\n", caught, cleaned);
}
