// Turns on XRay's flight data recorder, which no option does by itself. Its own header is for C++ only.
#include <stdlib.h>

int __xray_log_select_mode(const char *);
int __xray_log_init_mode(const char *, const char *);
int __xray_patch(void);

__attribute__((constructor)) static void start(void) {
    enum { REGISTERED = 0, INITIALIZED = 2, PATCHED = 1 };
    // Every call is kept, in 4 MiB as in elftrace's default ring.
    const char *options = "func_duration_threshold_us=0:buffer_size=65536:buffer_max=64";
    if (__xray_log_select_mode("xray-fdr") != REGISTERED) exit(3);
    if (__xray_log_init_mode("xray-fdr", options) != INITIALIZED) exit(4);
    if (__xray_patch() != PATCHED) exit(5);
}
