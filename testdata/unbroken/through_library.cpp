// Exceptions cross between a program, its library, libstdc++ and libc's qsort, in both directions.
#include "called.h"
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

extern long released;

extern "C" {
int library_throws(int), library_rethrows(int (*)(int), int), library_catches(int (*)(int), int);

CALLED int callback(int n) { return library_throws(n) + 1; }

CALLED int compare(const void *, const void *) { throw 7; }

CALLED int one_round(int n) {
    int score = library_catches(callback, n), pair[] = {2, 1};
    try {
        library_rethrows(callback, n);
    } catch (const std::out_of_range &) {
        score += 10;
    } catch (const std::runtime_error &) {
        score += 100;
    }
    try {
        std::qsort(pair, 2, sizeof *pair, compare);
    } catch (int thrown) {
        score += thrown;
    }
    return score;
}
}

int main() {
    long score = 0;
    for (int n = 0; n < 20; n++) score += one_round(n);
    std::printf("score %ld, released %ld\n", score, released);
}
