// Prints how many bytes of stack a call of `measured` takes, in a thread that has been traced before.
#include <pthread.h>
#include <stdio.h>

#define PAINT 0x55

static char stack[1 << 17] __attribute__((aligned(4096)));
static volatile int sink;

void warm(void) { sink = 1; }
void measured(void) { sink = 2; }

void *measure(void *unused) {
    volatile char *top = __builtin_frame_address(0), *at;
    for (int i = 0; i < 9; i++) warm();
    for (at = stack; at < top - 64; at++) *at = PAINT;
    measured();
    for (at = stack; *at == PAINT;) at++;
    printf("%ld\n", (long)(top - at));
    return unused;
}

int main(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, sizeof stack);
    pthread_create(&thread, &attributes, measure, NULL);
    pthread_join(thread, NULL);
}
