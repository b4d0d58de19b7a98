// Calls, tail calls and an exception that go through two libraries.
#include <stdio.h>

extern "C" {
int outer_call(int (*)(int), int), outer_tail(int (*)(int), int), outer_guard(int *);

__attribute__((noipa)) int own_back(int n) { return n * 1000 + 7; }
__attribute__((noipa)) int own_catch(int count) {
    try {
        return outer_guard(&count);
    } catch (int thrown) {
        return thrown + count;
    }
}
}

int main() {
    int call = outer_call(own_back, 1), tail = outer_tail(own_back, 1), caught = own_catch(1);
    printf("%d %d %d %d\n", call, tail, caught, own_back(0));
}
