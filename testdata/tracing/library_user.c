// The program for library.c.
#include <stdio.h>

int apply(int (*function)(int), int value);
int triple(int value) { return 3 * value; }
int main(void) { printf("%d\n", apply(triple, 3)); }
