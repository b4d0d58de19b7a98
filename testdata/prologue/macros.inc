# A function with unwind data, right after the bytes before it.
.macro TIGHT name
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
.endm

# The same, after padding.
.macro FUNCTION name
    .p2align 4
    TIGHT \name
.endm

.macro END name
    .cfi_endproc
    .size \name, . - \name
.endm

# A function so long that no short jump gets past it, and that leaves no padding.
.macro WALL name
    TIGHT \name
    .fill 40, 4, 0x00c08348 # add $0,%rax
    ret
    .p2align 4, 0xc3
    END \name
.endm

.section .note.GNU-stack, "", @progbits
.text
