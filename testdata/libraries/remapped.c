// Swaps its first page for an anonymous copy, as programs that move themselves to huge pages do, then loads a library.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>

extern char __ehdr_start[];

__attribute__((noinline)) int afterwards(void *library) { return dlclose(library); }

int main(void) {
    void *copy = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED) return 2;
    memcpy(copy, __ehdr_start, 4096);
    if (mremap(copy, 4096, 4096, MREMAP_MAYMOVE | MREMAP_FIXED, __ehdr_start) == MAP_FAILED) return 3;
    void *library = dlopen("./aaa.so", RTLD_NOW);
    return library ? afterwards(library) : 4;
}
