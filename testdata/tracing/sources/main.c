int starts_inlined(void), large(void);

int main(void) { return starts_inlined() + large() == 0; }
