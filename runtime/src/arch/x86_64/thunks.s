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

# A thunk's frame takes no stack, but libgcc tells frames apart by their CFA and aborts on a tie. So it is one too high.
#
# With two frames, the first has its true CFA and claims that rsp is one higher, and the second takes that back. For an
# unwinder that heeds such claims the second has the false CFA, and for one that does not, both are true.
#
# Below, at = rip & 31, which is 28 or more in the second frame. The thunk's `Frames` are at (rip & -32) + a constant.
.macro AT
    .cfi_escape 0x80, 0, 0x4f, 0x1a
.endm
.macro FRAMES offset
    .cfi_escape 0x80, 0, 0x09, 0xe0, 0x1a, 0x0d, \offset, 0, ((2 * {THUNK_BYTES}) >> 16) & 255, (2 * {THUNK_BYTES}) >> 24, 0x22
.endm
FUNCTION elftrace_thunks
    # CFA = rsp + 1 - has_second + ((at >= 12) & (at < 28)) * 8, as the push ends at 12
    .cfi_escape 0x0f, 31, 0x77, 1
    FRAMES {HAS_SECOND}
    .cfi_escape 0x06, 0x1c
    AT
    .cfi_escape 0x3c, 0x2a
    AT
    .cfi_escape 0x4c, 0x2d, 0x1a, 0x33, 0x24, 0x22
    # The caller's rsp = CFA - 1 + (has_second & (at < 28)) * 2
    .cfi_escape 0x16, 7, 24, 0x31, 0x1c
    FRAMES {HAS_SECOND}
    .cfi_escape 0x06
    AT
    .cfi_escape 0x4c, 0x2d, 0x1a, 0x31, 0x24, 0x22
    # The return address is at `first` + (at >= 28) * 8
    .cfi_escape 0x10, 16, 20
    FRAMES {FIRST}
    AT
    .cfi_escape 0x4c, 0x2a, 0x33, 0x24, 0x22
    .skip {THUNK_BYTES}
END elftrace_thunks
    # The links, then the frames.
    .skip 2 * {THUNK_BYTES}
