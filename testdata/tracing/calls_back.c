// Builds that differ in ROOM have their call at the same address, and frames of different sizes.
void calls_back(void (*function)(void)) {
    char room[ROOM];
    function();
    __asm__ volatile("" : : "r"(room));
}
