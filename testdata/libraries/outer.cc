// libouter.so: between chain.cc and libinner.so.
extern "C" {
int inner_call(int (*)(int), int), inner_tail(int (*)(int), int), inner_throw(int);

int outer_call(int (*back)(int), int n) { return inner_call(back, n) + 1; }
int outer_tail(int (*back)(int), int n) { return inner_tail(back, n + 1); }
void outer_leave(int **count) { **count += 100; }
int outer_guard(int *count) {
    int *held __attribute__((cleanup(outer_leave))) = count;
    return inner_throw(*held);
}
}
