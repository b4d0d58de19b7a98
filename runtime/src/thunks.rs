//! Thunks: how exits are traced with no side stack of return addresses.
//!
//! Each pair of a return address and a site gets a thunk, for good. The thunk calls the function's body, records the
//! exit, and returns to the address that it stands for. Its [`Link`] lies at a fixed distance, where unwinders find
//! that address too. So nothing is kept per call, and `longjmp`, exceptions, fibers and `fork` need no code.

use crate::arch::{self, THUNK_SIZE};
use crate::sys::{self, SignalsBlocked};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

pub const COUNT: usize = 128 << 10;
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

const _: () = assert!(size_of::<Link>() == THUNK_SIZE);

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
    // SAFETY: the links follow the thunks, and are valid as zeros. Offsets come from `add`.
    unsafe { &*((arch::thunks() + BYTES + offset as usize) as *const Link) }
}

/// The thunk that runs `body` for `site`, passes `exit` to the exit routine and returns to `return_address`.
/// `None` if there are no more.
pub fn find(return_address: usize, site: u32, body: usize, exit: u32) -> Option<usize> {
    let bucket = &BUCKETS[(return_address ^ site as usize) % BUCKETS.len()];
    let mut offset = bucket.load(Acquire);
    while offset != 0
        && (link(offset).return_address.load(Relaxed), link(offset).site.load(Relaxed)) != (return_address, site)
    {
        offset = link(offset).next.load(Relaxed);
    }
    if offset == 0 {
        // Two threads may both add the pair. Either thunk does.
        offset = take()?;
        let link = link(offset);
        link.return_address.store(return_address, Relaxed);
        link.body.store(body, Relaxed);
        link.site.store(site, Relaxed);
        link.exit.store(exit, Relaxed);
        let _ = bucket.fetch_update(Release, Relaxed, |first| {
            link.next.store(first, Relaxed);
            Some(offset)
        });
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
