// Counts the different words in a sentence. `make demo` traces it.
#include <stdio.h>
#include <string.h>

#define SEPARATE __attribute__((noinline))

static const char *known[16];
static int count;

SEPARATE int find(const char *word) {
    for (int i = 0; i < count; i++)
        if (strcmp(known[i], word) == 0) return i;
    return -1;
}

SEPARATE void insert(const char *word) { known[count++] = word; }

SEPARATE void add_word(const char *word) {
    if (find(word) < 0) insert(word);
}

SEPARATE void split(char *text) {
    for (char *word = strtok(text, " "); word; word = strtok(NULL, " ")) add_word(word);
}

SEPARATE void print_count(void) { printf("%d different words\n", count); }

int main(void) {
    char text[] = "step by step";
    split(text);
    print_count();
}
