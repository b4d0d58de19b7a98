/* Says whether gprof's timer runs. -DOWN_START starts it by hand; -DOWN_HOOK defines the hook that glibc would. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/gmon.h>
#include <sys/time.h>

extern char __executable_start, etext;
static int hooked;

#ifdef OWN_HOOK
void __gmon_start__(void) { hooked = 1; }
#endif

/* From another file, whose calls to mcount remain. */
__attribute__((weak)) void library_function(void);

int main(void)
{
    struct itimerval timer;
#ifdef OWN_START
    monstartup((unsigned long)&__executable_start, (unsigned long)&etext);
    atexit(_mcleanup);
#endif
    if (library_function)
        library_function();
    getitimer(ITIMER_PROF, &timer);
    printf("timer %s%s\n", timer.it_interval.tv_usec ? "on" : "off", hooked ? ", hooked" : "");
    return 0;
}
