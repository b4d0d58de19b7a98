//! What thunks must do for the unwinders in the process. libgcc, LLVM's libunwind and gdb need nothing.
//!
//! `libunwind.so.8` differs in two ways. It takes a frame's CFA for the caller's stack pointer whatever the rules say,
//! where libgcc needs the two to differ. And to enter a landing pad, it stores the pad's address over the return
//! address, wherever the rules said that was.

use crate::loaded::Loaded;
use crate::module::{self, Functions};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

static KEPT: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Unwinders {
    /// `libunwind.so.8` may walk the stack. Each thunk then shows as two frames, which comes out right for all.
    pub two_frames: bool,
    /// It may also deliver exceptions. Calls that are open at the same time then share no thunk.
    pub overwrites: bool,
}

impl Unwinders {
    /// Makes these the ones that this module's thunks serve.
    pub fn keep(self) {
        KEPT[0].store(self.two_frames, Relaxed);
        KEPT[1].store(self.overwrites, Relaxed);
    }

    #[inline]
    pub fn get() -> Self {
        Self { two_frames: KEPT[0].load(Relaxed), overwrites: KEPT[1].load(Relaxed) }
    }

    pub fn find(program: Option<Loaded>, functions: &Functions) -> Self {
        if functions.records().any(|record| record.name.starts_with(b"_UL") && record.name.ends_with(b"_step")) {
            // It is linked statically.
            return Self { two_frames: true, overwrites: true };
        }
        let place = |wanted: &[&[u8]]| {
            program?.libraries().position(|path| wanted.iter().any(|start| module::name(path).starts_with(start)))
        };
        let (gnu, other) = (place(&[b"libunwind.so.8", b"libunwind-"]), place(&[b"libgcc_s.", b"libunwind.so.1"]));
        Self { two_frames: gnu.is_some(), overwrites: gnu.is_some_and(|gnu| other.is_none_or(|other| gnu < other)) }
    }
}
