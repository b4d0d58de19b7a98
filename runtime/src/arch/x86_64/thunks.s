# Room for the code that `code.rs` writes at run time, and what unwinders need to step through it.
# It is in `.bss` because an unwinder looks for an address's rules in the file that holds the address.

.section .bss.elftrace_code, "aw", @nobits
.balign 4096

# A stub leaves the stack as the call made it.
FUNCTION elftrace_stubs
    .skip {STUB_BYTES}
END elftrace_stubs

# Slots of 32 bytes that start with `push %rbp` (at 0) and `mov %rsp,%rbp` (at 1).
FUNCTION elftrace_moved_frames
    # CFA = (at < 4) * (rsp + 8 + at * 8) + (at >= 4) * (rbp + 16), where at = rip & 31. Valgrind knows no branches.
    .cfi_escape 0x0f, 26, 0x80, 0, 0x4f, 0x1a, 0x34, 0x2d, 0x77, 8, 0x80, 0, 0x4f, 0x1a, 0x33, 0x24, 0x22, 0x1e
    .cfi_escape 0x80, 0, 0x4f, 0x1a, 0x34, 0x2a, 0x76, 16, 0x1e, 0x22
    # The caller's rbp = *(CFA - 16) * (at != 0) + (at == 0) * rbp
    .cfi_escape 0x16, 6, 20, 0x40, 0x1c, 0x06, 0x80, 0, 0x4f, 0x1a, 0x30, 0x2e, 0x1e
    .cfi_escape 0x80, 0, 0x4f, 0x1a, 0x30, 0x29, 0x76, 0, 0x1e, 0x22
    .skip {FRAMED_BYTES}
END elftrace_moved_frames

# Any other moved instructions. With no rules, a backtrace from a signal that lands here stops short.
LABEL elftrace_moved_others
    .skip {OTHER_BYTES}

# The thunk's `Frames` are at (rip & -32) + a constant.
.macro FRAMES offset
    .cfi_escape 0x80, 0, 0x09, 0xe0, 0x1a
    PLUS (2*{THUNK_BYTES}+\offset)
.endm
FUNCTION elftrace_thunks
    THUNK_RULES FRAMES, 11, {FIRST}, {HAS_SECOND}
    .skip {THUNK_BYTES}
END elftrace_thunks

# The links, then the frames. Prebuilt thunks use them too.
.globl elftrace_links
.hidden elftrace_links
elftrace_links:
    .skip 2 * {THUNK_BYTES}
