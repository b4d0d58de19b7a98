// A library that says who it is and what lies beside it. Built with -DNAME=... -DWHERE='"..."'.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static int calls;

// Every library defines this, so the order of look-up shows.
const char *first_in_order(void) { return WHERE; }

void NAME(void) {
    Dl_info own;
    char path[4096], data[64] = "no data";
    dladdr(&calls, &own);
    snprintf(path, sizeof path, "%.*s/data", (int)(strrchr(own.dli_fname, '/') - own.dli_fname), own.dli_fname);
    FILE *file = fopen(path, "r");
    if (file) fscanf(file, "%63s", data), fclose(file);
    printf("%s: call %d, %s, %s, after %s\n", WHERE, ++calls, own.dli_fname, data, first_in_order());
}
