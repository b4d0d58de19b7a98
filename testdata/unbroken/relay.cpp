// The library of through_library.cpp: it throws, rethrows, catches, and lets exceptions pass.
#include "called.h"
#include <stdexcept>
#include <vector>

long released;

extern "C" CALLED void release() { released++; }

struct Guard {
    ~Guard() { release(); }
};

extern "C" CALLED int library_throws(int n) {
    Guard guard;
    if (n % 2) throw std::runtime_error("odd");
    return std::vector<int>(1).at(n + 1);
}

extern "C" CALLED int library_rethrows(int (*callback)(int), int n) {
    try {
        Guard guard;
        return callback(n) + 1;
    } catch (...) {
        throw;
    }
}

extern "C" CALLED int library_catches(int (*callback)(int), int n) {
    try {
        return callback(n) + 1;
    } catch (const std::exception &) {
        return -1;
    }
}
