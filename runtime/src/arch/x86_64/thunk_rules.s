# What unwinders need to step through thunks.
#
# A thunk's frame takes no stack, but libgcc tells frames apart by their CFA and aborts on a tie. So it is one too high.
#
# With two frames, the first has its true CFA and claims that rsp is one higher, and the second takes that back. For an
# unwinder that heeds such claims the second has the false CFA, and for one that does not, both are true.
#
# Below, at = rip & 31, which is 28 or more in the second frame.
.macro AT
    .cfi_escape 0x80, 0, 0x4f, 0x1a
.endm

.macro PLUS number
    .cfi_escape 0x0d, \number & 255, (\number >> 8) & 255, (\number >> 16) & 255, \number >> 24, 0x22
.endm

# The macro `frames` gives the address of a field of the thunk's `Frames`, in `size` bytes.
.macro THUNK_RULES frames, size, first, has_second
    # CFA = rsp + 1 - has_second + ((at >= 12) & (at < 28)) * 8, as the push ends at 12
    .cfi_escape 0x0f, 20 + \size, 0x77, 1
    \frames \has_second
    .cfi_escape 0x06, 0x1c
    AT
    .cfi_escape 0x3c, 0x2a
    AT
    .cfi_escape 0x4c, 0x2d, 0x1a, 0x33, 0x24, 0x22
    # The caller's rsp = CFA - 1 + (has_second & (at < 28)) * 2
    .cfi_escape 0x16, 7, 13 + \size, 0x31, 0x1c
    \frames \has_second
    .cfi_escape 0x06
    AT
    .cfi_escape 0x4c, 0x2d, 0x1a, 0x31, 0x24, 0x22
    # The return address is at `first` + (at >= 28) * 8
    .cfi_escape 0x10, 16, 9 + \size
    \frames \first
    AT
    .cfi_escape 0x4c, 0x2a, 0x33, 0x24, 0x22
.endm
