// Calls each function of moved.s 100 times. FUNCTIONS lists them.
#include <stdio.h>

typedef int function(int n, void *checked_twice, void **pointer_to_it, void *twice);
function FUNCTIONS, checked_twice, twice;

int main(void) {
    function *all[] = {FUNCTIONS};
    void *checked = checked_twice;
    for (unsigned index = 0; index < sizeof all / sizeof *all; index++)
        for (int n = 1; n <= 100; n++)
            if (all[index](n, checked, &checked, twice) != 2 * n) return printf("function %u fails for %d\n", index, n), 1;
}
