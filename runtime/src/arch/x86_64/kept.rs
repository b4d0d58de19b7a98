//! Reads a function that has kept its call to a hook: where the call returns to, and what the frame is like there.

/// Where the hook finds the function's return address. From `Framed` on, the caller's `%rbp` is at `(%rbp)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    /// Just above its own.
    AtEntry,
    /// A nested function has pushed its static chain between the two.
    UnderChain,
    /// At `8(%rbp)`.
    Framed,
    /// gcc has realigned the stack before it made the frame. So `8(%rbp)` is only a copy, and a register points just
    /// above the real one.
    RealignedByR10,
    RealignedByR13,
}

impl Frame {
    /// `prologue` is the code from after any `endbr64` up to the call. `None` if no known compiler starts like that.
    pub fn after(prologue: &[u8]) -> Option<Self> {
        match prologue[prologue.iter().take_while(|&&byte| byte == 0x90).count()..] {
            [] => Some(Self::AtEntry),
            [0x41, 0x52] => Some(Self::UnderChain), // push %r10
            [0x55, ..] => Some(Self::Framed),       // push %rbp
            [0x4c, 0x8d, 0x54, 0x24, 8, ..] => Some(Self::RealignedByR10), // lea 8(%rsp),%r10
            [0x41, 0x55, 0x4c, 0x8d, 0x6c, 0x24, 16, ..] => Some(Self::RealignedByR13), // push %r13; lea 16(%rsp),%r13
            _ => None,
        }
    }
}

/// Where the call at `address` returns to, and what it calls.
///
/// # Safety
/// `address` is a site in this module's code.
pub unsafe fn call_at(address: usize) -> Option<(usize, usize)> {
    // SAFETY: a site has at least two bytes. A call has all of its own, and its GOT entry is mapped.
    unsafe {
        let (len, is_direct) = match *(address as *const [u8; 2]) {
            [0xe8, _] => (5, true),
            // What linkers make of a call through the GOT.
            [0x67 | 0x90, 0xe8] => (6, true),
            [0xff, 0x15] => (6, false),
            _ => return None,
        };
        let end = address + len;
        let target = end.wrapping_add_signed(((end - 4) as *const i32).read_unaligned() as isize);
        Some((end, if is_direct { target } else { (target as *const usize).read_unaligned() }))
    }
}
