// host CYCLES NAME...: loads, calls and unloads each ./NAME.so in turn, CYCLES times.
// The name "move" makes the next one load at another address. With a cycle count above 1, stderr gets the number of
// mappings and the resident KiB after a tenth of the cycles and at the end.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

__attribute__((noipa)) int own_back(int n) { return n * 3 % 1000; }

static void measure(void) {
    long mappings = 0, private = 0;
    char line[4096];
    FILE *file = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, file)) mappings++;
    file = freopen("/proc/self/status", "r", file);
    while (fgets(line, sizeof line, file)) sscanf(line, "RssAnon: %ld", &private);
    fclose(file);
    fprintf(stderr, "%ld %ld\n", mappings, private);
}

int main(int argc, char **argv) {
    int cycles = atoi(argv[1]), sum = 0;
    Dl_info last = {0};
    for (int cycle = 1; cycle <= cycles; cycle++) {
        for (int index = 2; index < argc; index++) {
            if (!strcmp(argv[index], "move")) {
                mmap(last.dli_fbase, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
                continue;
            }
            char path[64], name[64];
            snprintf(path, sizeof path, "./%s.so", argv[index]);
            snprintf(name, sizeof name, "%s_run", argv[index]);
            void *plugin = dlopen(path, RTLD_NOW);
            int (*run)(int (*)(int), int) = plugin ? dlsym(plugin, name) : NULL;
            if (!run) return puts(dlerror()), 1;
            sum = run(own_back, sum);
            dladdr(run, &last);
            dlclose(plugin);
            if (dlopen(path, RTLD_NOW | RTLD_NOLOAD)) return puts("still loaded"), 1;
        }
        if (cycles > 1 && (cycle == cycles / 10 || cycle == cycles)) measure();
    }
    printf("%d\n", sum);
}
