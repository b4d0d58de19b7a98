# One function for each kind of instruction that moves. Each returns twice its argument, which is from 1 to 100.
.include "macros.inc"

FUNCTION twice
    lea (%rdi,%rdi), %eax
    ret
END twice

FUNCTION plain
    mov %edi, %eax
    add %edi, %eax
    cltq
    ret
END plain

FUNCTION after_endbr
    endbr64
    mov %edi, %eax
    add %edi, %eax
    cltq
    ret
END after_endbr

FUNCTION rip_load
    mov two(%rip), %eax
    imul %edi, %eax
    ret
END rip_load

FUNCTION rip_with_immediate
    imul $1, two(%rip), %eax
    imul %edi, %eax
    ret
END rip_with_immediate

FUNCTION rip_lea
    lea two(%rip), %rax
    mov (%rax), %eax
    imul %edi, %eax
    ret
END rip_lea

FUNCTION rip_vector
    movd two(%rip), %xmm0
    movd %xmm0, %eax
    imul %edi, %eax
    ret
END rip_vector

.macro BRANCHING name, branch
FUNCTION \name
    shr %edi
    \branch 1f
    lea (,%rdi,4), %eax
    ret
1:  lea 2(,%rdi,4), %eax
    ret
END \name
.endm

BRANCHING short_branch, jc
BRANCHING near_branch, "{disp32} jc"
BRANCHING hinted_branch, "jc,pt"

FUNCTION short_jump
    mov %edi, %eax
    jmp 1f
    int3
1:  add %eax, %eax
    ret
END short_jump

FUNCTION loop_instruction
    mov %edi, %ecx
    loop 1f
    mov $2, %eax
    ret
1:  lea 2(%rcx,%rcx), %eax
    ret
END loop_instruction

FUNCTION jrcxz_instruction
    lea -1(%rdi), %ecx
    jecxz 1f
    lea (%rdi,%rdi), %eax
    ret
1:  mov $2, %eax
    ret
END jrcxz_instruction

FUNCTION tail_call
    {disp32} jmp twice
END tail_call

FUNCTION tail_call_through_pointer
    jmp *pointer(%rip)
END tail_call_through_pointer

# The callee checks that it will return to the original code, and that %rax came through.
FUNCTION checked_twice
    mov (%rsp), %rdx
    cmpl $0x90909090, (%rdx)
    jne 1f
    cmp %eax, %edi
    jne 1f
    add %edi, %eax
    ret
1:  ud2
END checked_twice

.macro CALLING name, operand
FUNCTION \name
    push %rdi
    .cfi_adjust_cfa_offset 8
    mov %edi, %eax
    call \operand
    .long 0x90909090
    pop %rdi
    .cfi_adjust_cfa_offset -8
    ret
END \name
.endm

CALLING direct_call, checked_twice
CALLING rip_call, *checked_pointer(%rip)
CALLING register_call, *%rsi
CALLING memory_call, *(%rdx)

FUNCTION call_that_returns_early
    push %rdi
    .cfi_adjust_cfa_offset 8
    call *%rcx
    pop %rdi
    .cfi_adjust_cfa_offset -8
    ret
END call_that_returns_early

FUNCTION loop_at_entry
1:  add $0x10000, %edi
    dec %di
    jnz 1b
    shr $15, %edi
    mov %edi, %eax
    ret
END loop_at_entry

# The loop is too long to move.
FUNCTION loop_at_second_instruction
    xor %eax, %eax
1:  .fill 40, 4, 0x00c08348 # add $0,%rax
    add $2, %eax
    dec %edi
    jnz 1b
    ret
END loop_at_second_instruction

# Padding is only before the first, and only after the second.
.p2align 4
WALL wall_1
TIGHT hops_forward
    lea (%rdi,%rdi), %eax
    ret
END hops_forward
TIGHT before_padding
    ret
END before_padding
.p2align 4
WALL wall_2
TIGHT also_before_padding
    ret
END also_before_padding
FUNCTION hops_back
    lea (%rdi,%rdi), %eax
    ret
END hops_back
WALL wall_3

.data
two: .long 2
.p2align 3
pointer: .quad twice
checked_pointer: .quad checked_twice
