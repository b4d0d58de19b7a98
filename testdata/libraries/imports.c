// Calls malloc 7 times and free 7 times, each from two places, and writes nothing.
#include <stdlib.h>

__attribute__((noipa)) void *own_one(void) {
    void *volatile block = malloc(1);
    return block;
}
__attribute__((noipa)) void own_pair(void) {
    void *volatile block = malloc(2);
    free(block);
    block = NULL;
}

int main(void) {
    for (int round = 0; round < 3; round++) free(own_one());
    for (int round = 0; round < 4; round++) own_pair();
}
