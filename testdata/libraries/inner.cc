// libinner.so: the far end of the calls in chain.cc.
extern "C" {
int inner_call(int (*back)(int), int n) { return back(n) + 1; }
int inner_tail(int (*back)(int), int n) { return back(n + 1); }
int inner_throw(int n) {
    if (n > 0) throw n;
    return n;
}
}
