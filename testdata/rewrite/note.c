/* A note that holds an offset, as crash reporters make. It means something else at any other address. */
int described = 42;

__asm__(".pushsection .note.sample, \"a\", @note\n"
        ".balign 4\n"
        ".long 4, 4, 1\n"
        ".asciz \"own\"\n"
        ".long described - .\n"
        ".popsection");
