// Uses all of elftrace.h, as C or as C++. Each argument becomes a marker.
#include <elftrace.h>

static volatile int total;

void first(void) { total += 1; }
void second(void) { elftrace_markerf("item %d", 7); }
void while_off(void) { elftrace_marker("unseen"); }
void switch_off(void) { elftrace_tracing_off(); }
ELFTRACE_NOTRACE void hidden(void) { first(); }

int main(int argc, char **argv) {
    int at_start = elftrace_tracing_is_on(), in_between;
    for (int i = 1; i < argc; i++) elftrace_marker(argv[i]);
    hidden();
    elftrace_marker("warm");
    switch_off();
    while_off();
    in_between = elftrace_tracing_is_on();
    elftrace_tracing_on();
    second();
    printf("%d %d %d\n", at_start, in_between, elftrace_tracing_is_on());
    return 0;
}
