//! What `elftrace.h` declares. [`crate::arch`] gives these their C names.

use crate::session::joined;
use crate::thread;
use crate::writer::Entry;
use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::Ordering::Relaxed;
use elftrace_format::filter::Tracer;

const MAX_MARKER: usize = 1024;

fn set_switch(on: bool) {
    joined().inspect(|session| session.on.store(on, Relaxed));
}

pub extern "C" fn tracing_on() {
    set_switch(true);
}

pub extern "C" fn tracing_off() {
    set_switch(false);
}

pub extern "C" fn tracing_is_on() -> c_int {
    joined().is_some_and(|session| session.on.load(Relaxed)).into()
}

/// `text` is a C string or null. `stack` is where the return address of the call is.
pub unsafe extern "C" fn marker(text: *const c_char, stack: usize) {
    if joined().is_some_and(|session| session.on.load(Relaxed) && session.settings.tracer != Tracer::Profile)
        && !text.is_null()
    {
        // SAFETY: the caller's promise.
        let text = unsafe { CStr::from_ptr(text) }.to_bytes();
        thread::append(Entry::Marker(&text[..text.len().min(MAX_MARKER)]), stack);
    }
}
