# Functions that must be skipped, or traced on entry only. The program is scanned and never run.
.include "macros.inc"

FUNCTION main
    push %rax
    .cfi_adjust_cfa_offset 8
    call gives_carry
    jc 1f
    call keeps_carry
    jc 1f
    call frameless
    call frameless_branch
    call frameless_red_zone
    call framed
    call tail_caller
1:  pop %rax
    .cfi_adjust_cfa_offset -8
    ret
END main

# Ways into the first bytes. With a target at byte 1, not even a short jump fits.
.macro ENTERED name
FUNCTION \name
    cld
.L\name:
    mov $1, %eax
    ret
END \name
    call \name
.endm

ENTERED by_branch
ENTERED by_hidden_branch
ENTERED by_branch_from_gap
ENTERED by_call
ENTERED by_lea
ENTERED by_pointer
ENTERED by_relative_table
ENTERED by_read
ENTERED by_symbol
.globl label
.set label, .Lby_symbol

FUNCTION enters
    lea .Lby_lea(%rip), %rax
    mov .Lby_read(%rip), %ecx
    test %edi, %edi
    jz .Lby_branch
    js 1f
    call .Lby_call
    lea .Ltable(%rip), %rdx
    movslq (%rdx,%rdi,4), %rax
    add %rdx, %rax
    jmp *%rax
    .byte 0x48, 0xb8 # Data, which reads as an instruction that swallows the next.
1:  {disp32} jmp .Lby_hidden_branch
    .byte 0, 0, 0
    ret
END enters
    jmp .Lby_branch_from_gap

FUNCTION reads_itself
    lea reads_itself(%rip), %rax
    mov (%rax), %eax
    ret
END reads_itself

FUNCTION by_label_distance
    cld
1:  lea 2f(%rip), %rcx
    lea .Ldistances(%rip), %rdx
    movslq (%rdx,%rdi,4), %rax
    add %rcx, %rax
    jmp *%rax
2:  ret
END by_label_distance

.section .rodata
.p2align 2
.Ldistances: .long 0, 1b - 2b
.Ltable: .long main - .Ltable, .Lby_relative_table - .Ltable
.data
.p2align 3
    .quad .Lby_pointer
.text

.macro GUARDED name, start, len, pad
    .cfi_lsda 0x1b, .Lsites_\name
    .pushsection .gcc_except_table, "a"
.Lsites_\name:
    .byte 0xff, 0xff, 1, 4, \start, \len, \pad, 0
    .popsection
.endm

FUNCTION by_landing_pad
    GUARDED by_landing_pad, 6, 1, 1
    cld
    mov $1, %eax
    ret
END by_landing_pad

FUNCTION faults_under_guard
    GUARDED faults_under_guard, 0, 2, 8
    mov (%rdi), %eax
    add $1000, %eax
    ret
    ud2
END faults_under_guard

FUNCTION long_loop
1:  .fill 40, 4, 0x00c08348
    dec %edi
    jnz 1b
    ret
END long_loop

FUNCTION loop_through_cold_part
    test %rdi, %rdi
    jz loop_through_cold_part.cold
    ret
END loop_through_cold_part

FUNCTION early_system_call
    syscall
    add $1000, %eax
    ret
END early_system_call

FUNCTION calls_through_stack
    call *8(%rsp)
    add $1000, %eax
    ret
END calls_through_stack

# Not entered by a call.
FUNCTION thread_start
    .cfi_undefined rip
    xor %ebp, %ebp
    pop %rdi
    call *%rax
    hlt
END thread_start

FUNCTION signal_frame
    .cfi_signal_frame
    mov $1000, %eax
    ret
END signal_frame

FUNCTION resolver
    .cfi_adjust_cfa_offset 16
    add $16, %rsp
    jmp *%r11
END resolver

FUNCTION pushes_and_jumps
    push %rbx
    mov $1000, %ebx
    jmp jumped_to_in_frame
END pushes_and_jumps

FUNCTION jumped_to_in_frame
    mov %ebx, %eax
    add $8, %rsp
    ret
END jumped_to_in_frame

FUNCTION pushes_and_runs_on
    push %rbx
    mov $1000, %ebx
END pushes_and_runs_on

FUNCTION run_into_in_frame
    mov %ebx, %eax
    add $8, %rsp
    ret
END run_into_in_frame

FUNCTION restorer
    mov $15, %rax
    syscall
    hlt
END restorer

FUNCTION unmaps_itself
    mov $11, %eax
    syscall
    xor %edi, %edi
    mov $60, %eax
    syscall
    hlt
END unmaps_itself

.p2align 4
.type table_as_function, @function
table_as_function:
    .byte 0x48, 0x89, 0xe5, 0x31, 0xc0, 0x48, 0x98, 0xc3 # Valid instructions, by chance.
.size table_as_function, 8

# Unusual conventions.
FUNCTION takes_carry
    mov $1000, %eax
    adc %edi, %eax
    ret
END takes_carry

FUNCTION passes_carry_on
    mov $1000, %edi
    jmp takes_carry
END passes_carry_on

FUNCTION keeps_carry
    mov $1000, %eax
    ret
END keeps_carry

FUNCTION gives_carry
    sub $1000, %edi
    jmp sets_carry
END gives_carry

FUNCTION sets_carry
    cmp $1000, %edi
    ret
END sets_carry

FUNCTION takes_red_zone
    mov -16(%rsp), %rax
    ret
END takes_red_zone

FUNCTION pops_arguments
    mov 8(%rsp), %rax
    ret $8
END pops_arguments

FUNCTION returns_twice
    pop %rdi
    mov $58, %eax
    syscall
    push %rdi
    ret
END returns_twice

FUNCTION runs_into_reader
    mov $1000, %esi
END runs_into_reader

FUNCTION reads_return_address
    mov (%rsp), %rax
    ret
END reads_return_address

FUNCTION hands_on_return_address
    mov %rsp, %rdi
    jmp *%rsi
END hands_on_return_address

FUNCTION changes_stack
    mov %rbx, %rsp
    pop %rdi
    call *%rsi
    hlt
END changes_stack

# Cold parts, which stripping leaves nameless.
FUNCTION framed
    push %rbx
    .cfi_adjust_cfa_offset 8
    test %rdi, %rdi
    jz framed.cold
    pop %rbx
    ret
END framed

FUNCTION frameless
    xor %eax, %eax
    test %rdi, %rdi
    jnz .Lframeless
    jmp frameless.cold
.Lframeless:
    ret
END frameless

FUNCTION frameless_branch
    test %rdi, %rdi
    jz frameless_branch.cold
    ret
END frameless_branch

FUNCTION frameless_red_zone
    mov %rdi, -8(%rsp)
    jmp frameless_red_zone.cold
END frameless_red_zone

FUNCTION callback
    push %rbx
    .cfi_adjust_cfa_offset 8
    test %rdi, %rdi
    jz callback.cold
.Lcallback:
    pop %rbx
    ret
END callback
.data
    .quad callback
.text

FUNCTION callback.cold
    .cfi_adjust_cfa_offset 8
    mov $1000, %eax
    jmp .Lcallback
END callback.cold

FUNCTION tail_caller
    add $1000, %edi
    jmp only_tail_called
END tail_caller

FUNCTION only_tail_called
    lea 1000(%rdi), %eax
    ret
END only_tail_called

FUNCTION framed.cold
    .cfi_adjust_cfa_offset 8
    mov $1000, %eax
    ud2
END framed.cold

FUNCTION frameless.cold
    mov $1000, %eax
    jmp .Lframeless
END frameless.cold

FUNCTION frameless_branch.cold
    mov $1000, %eax
    ret
END frameless_branch.cold

FUNCTION frameless_red_zone.cold
    mov %rsi, -16(%rsp)
    mov -8(%rsp), %rax
    ret
END frameless_red_zone.cold

FUNCTION loop_through_cold_part.cold
    mov $1000, %edi
    jmp loop_through_cold_part
END loop_through_cold_part.cold

# Bytes that look like padding and are not to be had.
.p2align 4
WALL wall_1
TIGHT before_data
    ret
END before_data
.Lnops:
    .fill 15, 1, 0x90
TIGHT before_run_padding
    inc %edi
END before_run_padding
    .p2align 4
TIGHT before_entered_padding
    ret
END before_entered_padding
    .fill 8, 1, 0x90
.Lentered_padding:
    .p2align 4
TIGHT before_unaligned
    ret
END before_unaligned
    .fill 8, 1, 0x90
WALL wall_2

# Five bytes of padding, and two who want them.
TIGHT first_in_line
    xor %eax, %eax
    ret
END first_in_line
TIGHT second_in_line
    xor %eax, %eax
    ret
END second_in_line
TIGHT owns_padding
    neg %edi
    mov %edi, %eax
    ret
END owns_padding
.p2align 4
WALL wall_3

FUNCTION uses_padding
    lea .Lnops(%rip), %rax
    jmp .Lentered_padding
END uses_padding
