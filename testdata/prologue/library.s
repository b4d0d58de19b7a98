# A shared library, which is scanned and never run.
.include "macros.inc"

FUNCTION has_room
    sub $8, %rsp
    call *getpid@GOTPCREL(%rip)
    add $8, %rsp
    ret
END has_room

FUNCTION has_none
    push %rax
    call *getppid@GOTPCREL(%rip)
    pop %rcx
    jmp no_unwind_data@PLT
END has_none

FUNCTION __gmon_start__
    mov $1000, %eax
    ret
END __gmon_start__

.p2align 4
.globl no_unwind_data
.type no_unwind_data, @function
no_unwind_data:
    mov $1000, %eax
    ret
.size no_unwind_data, . - no_unwind_data

# So that most functions have unwind data.
.irp name, a, b, c, d, e, f, g, h
FUNCTION filler_\name
    ret
END filler_\name
.endr
