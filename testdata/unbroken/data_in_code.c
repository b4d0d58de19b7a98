// Data lies among the code: after a call, inside a function, under a function's symbol, and where padding would be.
#include <stdio.h>

#define FUNCTION(name, body)                                                                  \
    ".text\n.p2align 4\n.globl " #name "\n.type " #name ",@function\n" #name ":\n.cfi_startproc\n" \
    body "\n.cfi_endproc\n.size " #name ",.-" #name "\n"

long use_inline_word(void), from_own_table(long), by_own_jump_table(long), from_typed_table(long), from_padding(long);
long from_first_bytes(long);
__asm__(
    // The argument follows the call, and the callee returns past it.
    FUNCTION(inline_word, "mov (%rsp), %rax; mov (%rax), %eax; addq $4, (%rsp); ret")
    FUNCTION(use_inline_word, "call inline_word; .long 0x12345678; ret")
    // The table's bytes decode as a call through the GOT, and as jumps.
    FUNCTION(from_own_table, "lea 1f(%rip), %rax; movzbl (%rax,%rdi), %eax; ret;"
                             "1: call *puts@GOTPCREL(%rip); .byte 0xeb, 0xee, 0xe9, 0, 0, 0, 0, 0x0f, 0x0b, 0xff")
    FUNCTION(by_own_jump_table, "lea 1f(%rip), %rax; and $1, %edi; movslq (%rax,%rdi,4), %rdx; add %rdx, %rax; jmp *%rax;"
                                "1: .long 2f - 1b, 3f - 1b; 2: mov $20, %eax; ret; 3: mov $30, %eax; ret")
    // A table that its author declared as a function, with no unwind entry.
    ".p2align 4\n.type typed_table,@function\ntyped_table: .quad 0x9090c3c031e58948, 0xc3c3c3c3c3c3c3c3\n"
    ".size typed_table,.-typed_table\n"
    FUNCTION(from_typed_table, "lea typed_table(%rip), %rax; movzbl (%rax,%rdi), %eax; ret")
    // A short function, then bytes that look like padding.
    FUNCTION(too_short, "ret") "4: .fill 15, 1, 0x90\n.byte 0xcc\n"
    FUNCTION(from_padding, "lea 4b(%rip), %rax; movzbl (%rax,%rdi), %eax; ret")
    // The function jumps over data at its very start.
    FUNCTION(from_first_bytes, "jmp 2f; 1: .ascii \"0123456789abcdef\"; 2: lea 1b(%rip), %rax; movzbl (%rax,%rdi), %eax; ret"));

int main(void) {
    printf("%lx\n", use_inline_word());
    for (long i = 0; i < 16; i++) {
        printf("own %lx, jump %ld, typed %lx, ", from_own_table(i), by_own_jump_table(i), from_typed_table(i));
        printf("padding %lx, first %lx\n", from_padding(i), from_first_bytes(i));
    }
}
