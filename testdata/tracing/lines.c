// Answers each line of its input.
#include <stdio.h>

void count(int *lines) { ++*lines; }

void answer(int *lines) {
    count(lines);
    printf("%d\n", *lines), fflush(stdout);
}

int main(void) {
    for (int lines = 0, byte; (byte = getchar()) != EOF;)
        if (byte == '\n') answer(&lines);
}
