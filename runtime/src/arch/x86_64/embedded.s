# The entry point of a rewritten program. Only %rsp and %rdx mean anything here.

.text
FUNCTION elftrace_start
    .cfi_undefined %rip
    endbr64
    mov %rdx, %rbx
    # No loader knows of this image, so it applies its own relocations. All are relative.
    lea elftrace_image_base(%rip), %rsi
    lea elftrace_relocations(%rip), %rax
    lea elftrace_relocations_end(%rip), %rcx
    jmp 2f
1:  mov (%rax), %rdi
    mov 16(%rax), %rdx
    add %rsi, %rdx
    mov %rdx, (%rsi,%rdi)
    add $24, %rax
2:  cmp %rcx, %rax
    jb 1b

    mov %rsp, %rdi
    mov %rsp, %rbp
    and $-16, %rsp
    call {from_entry_point}
    mov %rbp, %rsp
    mov %rbx, %rdx
    xor %ebp, %ebp
    xor %ebx, %ebx
    lea elftrace_descriptor(%rip), %rax
    add {PROGRAM_ENTRY}(%rax), %rax
    notrack jmp *%rax
END elftrace_start
