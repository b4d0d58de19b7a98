// Built under several names, with -DNAME=..., and the same layout in each.
#define JOIN(name, part) name##_##part
#define NAMED(name, part) JOIN(name, part)

__attribute__((noipa)) static int NAMED(NAME, step)(int (*back)(int), int n) { return back(n) + 1; }
int NAMED(NAME, run)(int (*back)(int), int n) { return NAMED(NAME, step)(back, n) + 1; }
