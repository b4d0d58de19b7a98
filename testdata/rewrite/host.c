/* Uses plugin.c. With FLAGS it opens and closes the library twice; without, it is linked with it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

#ifdef FLAGS
int main(void)
{
    for (int round = 0; round < 2; round++) {
        void *library = dlopen("libplugin.so", FLAGS);
        if (!library) return puts(dlerror()), 127;
        int (*work)(int) = dlsym(library, "work"), (*calls_so_far)(void) = dlsym(library, "calls_so_far");
        Dl_info found;
        dladdr(work, &found);
        int result = work(10);
        printf("%s %d %d\n", found.dli_sname, result, calls_so_far());
        dlclose(library);
    }
}
#else
int work(int), calls_so_far(void);

int main(void)
{
    int result = work(10);
    printf("%d %d\n", result, calls_so_far());
}
#endif
