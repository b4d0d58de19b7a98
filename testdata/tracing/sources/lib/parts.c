#include "../include/twice.h"

volatile int seed = 3;

static __attribute__((noinline)) int local(int number) { return twice(number) + seed; }

// It has no prologue, and its first instruction is from the header.
int starts_inlined(void) { return local(inlined(&seed)); }

#define TEN(code) code code code code code code code code code code
int large(void) { TEN(TEN(seed += 3;)) return seed; }

int unused(void) { TEN(TEN(TEN(seed ^= 5;))) return seed; }
