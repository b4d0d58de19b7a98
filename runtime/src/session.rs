//! The state of tracing in a process, which the runtimes of all its modules share.
//!
//! Each module runs its own copy of this code, with its own stubs and thunks, since a library may be unloaded at any
//! time. So the session lies in memory of its own, and points into no module. The first runtime to start makes it.
//! The others find it by the name of the mapping just before it, which also says that they have the same layouts.
//! A runtime that finds none, being of another build or having no `/proc`, makes its own, in the same trace.

use crate::arch::PAGE;
use crate::module::Mappings;
use crate::registry::Registry;
use crate::start::Handover;
use crate::store::Store;
use crate::sys::{self, File};
use crate::thread::Threads;
use core::ffi::CStr;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};
use elftrace_format::filter::Settings;

/// `rewriter/build.rs` makes this from the runtime's source and its compiler.
const NAME: &[u8] = match option_env!("ELFTRACE_SESSION_NAME") {
    Some(name) => name.as_bytes(),
    None => b"elftrace",
};

#[repr(C)]
pub struct Session {
    /// `tracing_on`.
    pub on: AtomicBool,
    pub settings: Settings,
    pub filter: &'static [u8],
    /// For messages.
    pub filter_name: &'static [u8],
    pub store: Store,
    pub threads: Threads,
    pub registry: Registry,
    pub handover: &'static Handover,
    /// An address near the top of the main thread's stack.
    pub main_stack: usize,
}

/// Where a session is, or would be if it could have started. Valid as all zeros.
pub struct Home {
    is_usable: AtomicBool,
    session: core::cell::UnsafeCell<MaybeUninit<Session>>,
}

/// The session that this module has joined.
pub static SESSION: AtomicPtr<Session> = AtomicPtr::new(core::ptr::null_mut());

pub fn joined() -> Option<&'static Session> {
    // SAFETY: it is null or set by `Home::join`, and lasts for good.
    unsafe { SESSION.load(Acquire).as_ref() }
}

/// For code that runs only once a site is on.
#[inline]
pub fn session() -> &'static Session {
    // SAFETY: a module joins before it turns any site on.
    unsafe { joined().unwrap_unchecked() }
}

impl Home {
    pub fn find(mappings: &Mappings) -> Option<&'static Self> {
        let (start, _) = mappings.files().find(|(_, path)| path.strip_prefix(b"/memfd:") == Some(NAME))?;
        // SAFETY: only `new` makes a mapping of that name.
        Some(unsafe { &*((start + PAGE) as *const Self) })
    }

    pub fn new() -> sys::Result<&'static Self> {
        let start = sys::reserve(PAGE + size_of::<Self>())?;
        let mut name = [0; NAME.len() + 1];
        name[..NAME.len()].copy_from_slice(NAME);
        // Without the name, only the sharing is lost.
        if let Ok(file) = File::in_memory(CStr::from_bytes_until_nul(&name).unwrap_or_default()) {
            // SAFETY: the page is ours, and unused.
            let _ = unsafe { file.label(start) };
        }
        // SAFETY: zeroed memory that lasts for good.
        Ok(unsafe { &*((start + PAGE) as *const Self) })
    }

    /// Only the runtime that made this home calls this, once.
    pub fn fill(&self, session: Session) {
        // SAFETY: nobody looks at the session before `is_usable`.
        unsafe { self.session.get().write(MaybeUninit::new(session)) };
        self.is_usable.store(true, Release);
    }

    /// Tells the runtimes that start later not to try, and so not to say the same again.
    pub fn give_up(&self) {
        self.is_usable.store(false, Relaxed);
    }

    pub fn join(&self) -> Option<&'static Session> {
        self.is_usable.load(Acquire).then(|| SESSION.store(self.session.get().cast(), Release))?;
        joined()
    }
}
