/* Steers elftrace from inside a C or C++ program. Link with -lelftrace.
 *
 * Every function may be called from any thread. Unless ELFTRACE_FILTER started a trace, none of them does anything.
 * All but elftrace_markerf are safe in a signal handler and leave errno alone. */
#ifndef ELFTRACE_H
#define ELFTRACE_H

#include <stdarg.h>
#include <stdio.h>

/* Gives a function no trace site, under -pg and under -fpatchable-function-entry. */
#define ELFTRACE_NOTRACE __attribute__((no_instrument_function, patchable_function_entry(0, 0)))

/* Longer markers are cut. */
#define ELFTRACE_MARKER_MAX 1024

#ifdef __cplusplus
extern "C" {
#endif

/* Set the switch, tracing_on, for all threads. A call whose entry was recorded still gets its exit. */
void elftrace_tracing_on(void);
void elftrace_tracing_off(void);
int elftrace_tracing_is_on(void);

/* Saves what the rings hold now, in place of the last snapshot. Tracing goes on. */
void elftrace_snapshot(void);

/* Records a line of text inside the current call, while the switch is on. */
void elftrace_marker(const char *text);

ELFTRACE_NOTRACE __attribute__((format(printf, 1, 2), unused)) static void elftrace_markerf(const char *format, ...) {
    char text[ELFTRACE_MARKER_MAX + 1];
    va_list arguments;
    if (!elftrace_tracing_is_on()) return;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    elftrace_marker(text);
}

#ifdef __cplusplus
}
#endif

#endif
