// A small fixed tree of calls.
#include <stdio.h>

static volatile int total;

void read_a(void) { total += 1; }
void read_b(void) { total += 2; }
void spin(void) { total += 3; }
void reply(void) { total += 4; }
void take_lock(void) { spin(); }

void parse(void) {
    read_a();
    read_b();
}

void handle(void) {
    parse();
    take_lock();
    reply();
}

int main(void) {
    handle();
    read_a();
    printf("%d\n", total);
}
