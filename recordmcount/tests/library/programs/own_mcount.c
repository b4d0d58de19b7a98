// Built without -pg: this mcount is the program's own, and so are the calls.
extern int mcount();
int total;

int with_argument(void) { return mcount(3), total; }
int for_its_result(void) { return total = mcount(), 1; }
int only_sometimes(int x) { if (x) mcount(); return total; }
int after_another_call(void) { return with_argument(), mcount(), total; }
