// Throws through 4 calls of work(), 3 times. Each frame has a destructor to run.
#include <cstdio>

struct Noisy {
    int depth;
    ~Noisy() { std::printf("left %d\n", depth); }
};

__attribute__((noinline)) void work(int depth)
{
    Noisy noisy{depth};
    if (depth == 0)
        throw 42;
    work(depth - 1);
}

int main()
{
    for (int round = 0; round < 3; round++) {
        try {
            work(3);
        } catch (int thrown) {
            std::printf("caught %d\n", thrown);
        }
    }
    return 3;
}
