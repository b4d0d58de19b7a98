/* The program that the examples in docs/filter.md trace: it serves three orders, of which the second is slow. */
#include <unistd.h>

volatile int stock = 10;

void take_lock(void) { stock += 0; }
void read_disk(void) { usleep(300000); }
void parse(void) { stock += 0; }

void look_up(int order) {
    take_lock();
    if (order == 2) read_disk();
}

void commit(void) { stock--; }

void serve(int order) {
    parse();
    look_up(order);
    commit();
}

int main(void) {
    for (int order = 1; order <= 3; order++) serve(order);
    return 0;
}
