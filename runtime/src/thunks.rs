//! Thunks: how exits are traced with no side stack of return addresses.
//!
//! Each pair of a return address and a site gets a thunk, for good. The thunk calls the function's body, records the
//! exit, and returns to the address that it stands for. Its [`Link`] lies at a fixed distance, and its [`Frames`], for
//! unwinders, at twice that. So nothing is kept per call, and `longjmp`, exceptions, fibers and `fork` need no code.

use crate::arch::{self, THUNK_SIZE};
use crate::sys::{self, SignalsBlocked};
use crate::unwinder::Unwinders;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

pub const COUNT: usize = crate::ROOM.slots();
pub const BYTES: usize = COUNT * THUNK_SIZE;
/// Thunks are written this many at a time.
const BLOCK: usize = 2048;

/// What a thunk stands for. Written once, before a bucket leads to it.
#[repr(C, align(32))]
pub struct Link {
    pub return_address: AtomicUsize,
    pub body: AtomicUsize,
    pub site: AtomicU32,
    /// What the thunk passes to the exit routine.
    pub exit: AtomicU32,
    /// The next link in the bucket.
    pub next: AtomicU32,
}

/// What the unwind rules of a thunk read. No real return uses it, so an unwinder may write here.
#[repr(C, align(32))]
pub struct Frames {
    /// Where the thunk's frame returns to: the caller, or the second frame.
    pub first: AtomicUsize,
    /// Where the second frame returns to.
    pub second: AtomicUsize,
    /// 1 if there is a second frame, else 0.
    pub has_second: AtomicUsize,
    /// The one stack pointer that the thunk serves, or 0 for any.
    stack: AtomicUsize,
}

/// A call that needs a thunk.
#[derive(Clone, Copy)]
pub struct Call {
    pub return_address: usize,
    pub stack: usize,
    pub site: u32,
    pub body: usize,
    /// For the exit routine.
    pub exit: u32,
}

const _: () = assert!(size_of::<Link>() == THUNK_SIZE && size_of::<Frames>() == THUNK_SIZE);

/// Indexed by the low bits of `return_address ^ site`. A link is given by its offset in bytes; the one at 0 is no link.
pub static BUCKETS: [AtomicU32; 1 << 16] = [const { AtomicU32::new(0) }; 1 << 16];
static TAKEN: AtomicUsize = AtomicUsize::new(0);
static READY: [AtomicBool; COUNT / BLOCK] = [const { AtomicBool::new(false) }; COUNT / BLOCK];
static EXIT_ROUTINE: AtomicUsize = AtomicUsize::new(0);

pub fn start(exit_routine: usize) -> sys::Result<()> {
    EXIT_ROUTINE.store(exit_routine, Relaxed);
    write_block(0)
}

fn write_block(block: usize) -> sys::Result<()> {
    let (start, len) = (arch::thunks() + block * BLOCK * THUNK_SIZE, BLOCK * THUNK_SIZE);
    let _ = sys::populate(start, len);
    // SAFETY: each block is written once, by one thread, and none of its thunks is in use before `READY` says so.
    unsafe {
        for address in (start..start + len).step_by(THUNK_SIZE) {
            (address as *mut [u8; THUNK_SIZE]).write(arch::thunk(address, EXIT_ROUTINE.load(Relaxed)));
        }
        sys::make_executable(start, len)?;
    }
    READY[block].store(true, Release);
    Ok(())
}

fn link(offset: u32) -> &'static Link {
    // SAFETY: the links follow the thunks, and are valid as zeros. Offsets come from `take`.
    unsafe { &*((arch::thunks() + BYTES + offset as usize) as *const Link) }
}

fn frames(offset: u32) -> &'static Frames {
    // SAFETY: they follow the links, and are valid as zeros. Offsets come from `take`.
    unsafe { &*((arch::thunks() + 2 * BYTES + offset as usize) as *const Frames) }
}

/// The thunk for `call`, or `None` if there are no more.
pub fn find(call: Call, unwinders: Unwinders) -> Option<usize> {
    let stack = if unwinders.overwrites { call.stack } else { 0 };
    let serves = |offset| {
        let link = link(offset);
        (link.return_address.load(Relaxed), link.site.load(Relaxed)) == (call.return_address, call.site)
            && (stack == 0 || frames(offset).stack.load(Relaxed) == stack)
    };
    let bucket = &BUCKETS[(call.return_address ^ call.site as usize ^ stack >> 3 ^ stack >> 19) % BUCKETS.len()];
    let mut offset = bucket.load(Acquire);
    while offset != 0 && !serves(offset) {
        offset = link(offset).next.load(Relaxed);
    }
    if offset == 0 {
        // Two threads may both add the pair. Either thunk does.
        offset = take()?;
        let (link, frames) = (link(offset), frames(offset));
        link.return_address.store(call.return_address, Relaxed);
        link.body.store(call.body, Relaxed);
        link.site.store(call.site, Relaxed);
        link.exit.store(call.exit, Relaxed);
        let second_frame = arch::thunks() + offset as usize + arch::SECOND_FRAME;
        frames.first.store(if unwinders.two_frames { second_frame } else { call.return_address }, Relaxed);
        frames.second.store(call.return_address, Relaxed);
        frames.has_second.store(unwinders.two_frames.into(), Relaxed);
        frames.stack.store(stack, Relaxed);
        let _ = bucket.fetch_update(Release, Relaxed, |first| {
            link.next.store(first, Relaxed);
            Some(offset)
        });
    } else if unwinders.overwrites {
        frames(offset).second.store(call.return_address, Relaxed);
    }
    Some(arch::thunks() + offset as usize)
}

#[cold]
fn take() -> Option<u32> {
    let index = 1 + TAKEN.fetch_update(Relaxed, Relaxed, |taken| (taken + 1 < COUNT).then_some(taken + 1)).ok()?;
    let block = index / BLOCK;
    // Whoever takes the middle of a block writes the next one, so no lock is needed, and waiting is rare.
    if index % BLOCK == BLOCK / 2 && block + 1 < READY.len() {
        let _blocked = SignalsBlocked::new();
        if write_block(block + 1).is_err() {
            TAKEN.store(COUNT, Relaxed);
        }
    }
    for _ in 0..1000 {
        if READY[block].load(Acquire) {
            return Some((index * THUNK_SIZE) as u32);
        }
        sys::sleep(100);
    }
    // That thread is gone, perhaps left behind by a fork.
    TAKEN.store(COUNT, Relaxed);
    None
}
