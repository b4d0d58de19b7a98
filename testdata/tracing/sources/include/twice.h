static __attribute__((noinline)) int twice(int number) { return 2 * number; }

static inline __attribute__((always_inline)) int inlined(volatile int *number) { return *number * 7; }
