// Before a function: each call in the source is a call in the program, to a function of that name.
#ifdef __clang__
#define CALLED __attribute__((noinline))
#else
#define CALLED __attribute__((noipa))
#endif
