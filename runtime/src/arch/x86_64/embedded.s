# How an embedded runtime starts: as the entry point of a program, or as the first initializer of a library.

.text

# No loader knows of this image, so it applies its own relocations. All are relative.
FUNCTION elftrace_relocate
    lea elftrace_image_base(%rip), %r8
    lea elftrace_relocations(%rip), %rax
    lea elftrace_relocations_end(%rip), %rcx
    jmp 2f
1:  mov (%rax), %r9
    mov 16(%rax), %r10
    add %r8, %r10
    mov %r10, (%r8,%r9)
    add $24, %rax
2:  cmp %rcx, %rax
    jb 1b
    ret
END elftrace_relocate

# Only %rsp and %rdx mean anything here.
FUNCTION elftrace_start
    .cfi_undefined %rip
    endbr64
    mov %rdx, %rbx
    mov %rsp, %rdi
    mov %rsp, %rbp
    and $-16, %rsp
    call elftrace_relocate
    call {from_entry_point}
    mov %rbp, %rsp
    mov %rbx, %rdx
    xor %ebp, %ebp
    xor %ebx, %ebx
    lea elftrace_descriptor(%rip), %rax
    add {PROGRAM_ENTRY}(%rax), %rax
    notrack jmp *%rax
END elftrace_start

# glibc passes (argc, argv, environment), which the library's own initializer gets too.
FUNCTION elftrace_start_library
    endbr64
    .irp register, rdi, rsi, rdx
    push %\register
    .cfi_adjust_cfa_offset 8
    .endr
    call elftrace_relocate
    call {from_initializer}
    .irp register, rdx, rsi, rdi
    pop %\register
    .cfi_adjust_cfa_offset -8
    .endr
    lea elftrace_descriptor(%rip), %rax
    cmpq $0, {PROGRAM_ENTRY}(%rax)
    je 1f
    add {PROGRAM_ENTRY}(%rax), %rax
    notrack jmp *%rax
1:  ret
END elftrace_start_library
