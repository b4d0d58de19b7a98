# What the compiler calls. These are local symbols: the program's own may be traced, or use AVX, or not be set up yet.

.text
.macro LOCAL name
    .type \name, @function
\name:
    .cfi_startproc
.endm

LOCAL memcpy
    mov %rdi, %rax
    cmp $64, %rdx
    jae 2f
    test %edx, %edx
    jz 1f
    xor %ecx, %ecx
0:  movzbl (%rsi,%rcx), %r8d
    mov %r8b, (%rdi,%rcx)
    inc %ecx
    cmp %edx, %ecx
    jne 0b
1:  ret
2:  mov %rdx, %rcx
    rep movsb
    ret
END memcpy

LOCAL memmove
    mov %rdi, %rax
    cmp %rsi, %rdi
    jbe memcpy
    jmp 1f
0:  movzbl (%rsi,%rdx), %ecx
    mov %cl, (%rdi,%rdx)
1:  sub $1, %rdx
    jae 0b
    ret
END memmove

LOCAL memset
    mov %rdi, %r8
    mov %esi, %eax
    mov %rdx, %rcx
    rep stosb
    mov %r8, %rax
    ret
END memset

LOCAL memcmp
bcmp:
    xor %eax, %eax
    xor %ecx, %ecx
0:  cmp %rdx, %rcx
    je 1f
    movzbl (%rdi,%rcx), %eax
    movzbl (%rsi,%rcx), %r8d
    inc %rcx
    sub %r8d, %eax
    jz 0b
1:  ret
END memcmp

LOCAL strlen
    mov $-1, %rax
0:  inc %rax
    cmpb $0, (%rdi,%rax)
    jne 0b
    ret
END strlen
