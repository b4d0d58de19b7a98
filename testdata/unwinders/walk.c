// Names its callers with libunwind's own interface, leaving out frames that have no name.
#define UNW_LOCAL_ONLY
#include <libunwind.h>
#include <stdio.h>

__attribute__((noinline)) int descend(int depth) {
    if (depth > 0) return descend(depth - 1) + printf(".");
    unw_context_t context;
    unw_cursor_t cursor;
    unw_word_t offset;
    char name[64];
    unw_getcontext(&context);
    unw_init_local(&cursor, &context);
    while (unw_step(&cursor) > 0)
        if (unw_get_proc_name(&cursor, name, sizeof name, &offset) == 0) puts(name);
    return 0;
}

int main(void) { return descend(3) != 3; }
