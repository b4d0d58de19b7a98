# All symbols are hidden, so each program and library calls its own runtime, and not through a PLT.

.hidden elftrace_hooks, elftrace_hook, elftrace_hook_exit, elftrace_links

# The tag lets `elftrace rewrite` know the hook in a stripped file.
.macro HOOK name, alias, tag
.text
FUNCTION \name
    LABEL \alias
    cmpb $0, elftrace_hooks(%rip)
    jne elftrace_hook
    ret
    .ascii "\314elf\tag"
END \name
.globl elftrace_prebuilt_thunks
.hidden elftrace_prebuilt_thunks
.endm

# The distance to the links is the linker's choice, so the rules read it from the thunk's call: with base = rip & -32,
# the link's body is at base + 6 + (*(base + 2) & 0x7fffffff).
.macro PREBUILT_FRAMES offset
    .cfi_escape 0x80, 0, 0x09, 0xe0, 0x1a, 0x80, 0, 0x09, 0xe0, 0x1a, 0x32, 0x22, 0x06
    .cfi_escape 0x0d, 0xff, 0xff, 0xff, 0x7f, 0x1a, 0x22
    PLUS (\offset+6-{LINK_BODY})
.endm

.if {IS_MCOUNT}
    HOOK mcount, elftrace_mcount, M
.elseif {IS_FENTRY}
    HOOK __fentry__, elftrace_fentry, F
.else
# The same code as `code.rs` writes. The section's name keeps the rewriter from looking for functions in it.
.section elftrace_prebuilt, "ax", @progbits
FUNCTION elftrace_prebuilt_thunks
    THUNK_RULES PREBUILT_FRAMES, 26, {FIRST}, {HAS_SECOND}
    .set .Llink, 0
    .rept {THUNKS}
    call *elftrace_links + .Llink + {LINK_BODY}(%rip)
    pushq elftrace_links + .Llink + {LINK_RETURN}(%rip)
    mov %rsi, -32(%rsp)
    mov elftrace_links + .Llink + {LINK_EXIT}(%rip), %esi
    .byte 0xe9
    .long elftrace_hook_exit - . - 4
    .ascii "\314elf"
    .set .Llink, .Llink + 32
    .endr
END elftrace_prebuilt_thunks
.endif
