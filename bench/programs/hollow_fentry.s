# A __fentry__ that only returns, so that the instructions of the compiler's own code can be counted.
    .globl __fentry__
    .type __fentry__, @function
__fentry__:
    ret
    .section .note.GNU-stack
