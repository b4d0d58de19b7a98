# Prologues that compilers seldom make.
    .macro function name
    .p2align 4
    .type \name, @function
\name:
    .endm

function relative_operand
    push %rbp
    mov %rsp, %rbp
    mov relative_operand(%rip), %rbx
    call mcount
    leave
    ret

function relocated_operand
    push %rbp
    mov %rsp, %rbp
    mov $elsewhere, %ebx
    call mcount
    leave
    ret

function loop_in_prologue
    push %rbp
    mov %rsp, %rbp
1:  dec %ebx
    jnz 1b
    call mcount
    leave
    ret

# The immediates hold the bytes of a call, and of a NOP.
function bytes_in_operands
    movabs $0xe8, %rax
    movabs $0x441f0f, %rax
    ret

function aligned_loop
    push %rbp
    mov %rsp, %rbp
    push %r12
    push %rbx
    sub $16, %rsp
    .byte 0x0f, 0x1f, 0x44, 0, 0
1:  dec %edi
    jnz 1b
    leave
    ret
