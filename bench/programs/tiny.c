// A loop of calls to a function that does next to nothing.
static volatile long sink;

__attribute__((noinline)) long tiny(long n) { return n * 3 + 1; }

void workload(long size) {
    long n = sink;
    while (size--) n = tiny(n);
    sink = n;
}
