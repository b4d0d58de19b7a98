// A library that calls back into its program.
int add_one(int value) { return value + 1; }
int apply(int (*function)(int), int value) { return function(add_one(value)); }
