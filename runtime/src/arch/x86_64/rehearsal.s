# The steps of `events.s` around an empty function, for `cost.rs` to time. They touch no state of the tracer's, and need
# neither a thread block nor code that is written at run time.

# As many loads as THREAD makes. The thread is in %rbp, and its `counts` point at itself.
.macro STAND_IN unsure, new
    mov {COUNTS}(%rbp), %rax
    mov {COUNTS}(%rax), %rax
    and $-8, %rax
    mov {COUNTS}(%rax), %rcx
    test %rcx, %rcx
    jz \new
.endm

.text
# elftrace_rehearse(thread, calls, whether entries are left to Rust, whether exits are)
FUNCTION elftrace_rehearse
    .cfi_undefined %rip
    push %rbp
    mov %rdi, %rbp
    mov %edx, %r8d
    mov %ecx, %r9d
    lea -64(%rsp), %rax
    mov %rax, {STACK_BASE}(%rbp)
    lea .Lempty(%rip), %r10
    lea 2f(%rip), %r11
1:  call .Lsite
2:  dec %esi
    jnz 1b
    pop %rbp
.Lempty:
    ret

.Lsite:
    jmp 1f
1:  movl $1, -8(%rsp)
    jmp 1f
1:  SAVE
    mov -8(%rsp), %esi
    STAND_IN , .Lrehearse_entry
    lea .Lthunk(%rip), %rcx
    mov %rcx, -56(%rsp)
    test %r8d, %r8d
    jnz .Lrehearse_entry
    RECORD rehearsed_entry, %rsp, STAND_IN
.Lslow_rehearsed_entry:
.Lrebase_rehearsed_entry:
    TO_THUNK

.Lthunk:
    call *%r10
    push %r11
    mov %rsi, -32(%rsp)
    jmp 1f
1:  SAVE_BUT_RSI
    test %r9d, %r9d
    jnz .Lrehearse_exit
    RECORD rehearsed_exit, %rsp, STAND_IN
.Lslow_rehearsed_exit:
.Lrebase_rehearsed_exit:
    RESTORE
    ret

.Lrehearse_entry:
    RUST {rehearse}
    jmp .Lrecorded_rehearsed_entry
.Lrehearse_exit:
    RUST {rehearse}
    jmp .Lrecorded_rehearsed_exit
END elftrace_rehearse
