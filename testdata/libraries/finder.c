// Calls `linked`, then `loaded` in each library that is named on the command line.
#include <dlfcn.h>
#include <stdio.h>

void linked(void);

int main(int argc, char **argv) {
    puts(argv[0]);
    linked();
    for (int index = 1; index < argc; index++) {
        void *library = dlopen(argv[index], RTLD_NOW);
        if (!library) return puts(dlerror()), 1;
        ((void (*)(void))dlsym(library, "loaded"))();
    }
}
