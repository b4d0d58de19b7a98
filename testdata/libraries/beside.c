// Runs its argument as a shell command, in the folder of /proc/self/exe.
#include <libgen.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    char path[4096] = "";
    return argc < 2 || readlink("/proc/self/exe", path, sizeof path - 1) < 0 || chdir(dirname(path)) || system(argv[1]);
}
