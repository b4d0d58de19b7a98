//! What `elftrace.h` declares. [`crate::arch`] gives these their C names.

use crate::instance::Instance;
use crate::session::{Session, joined};
use crate::writer::Entry;
use crate::{snapshot, thread};
use core::ffi::{CStr, c_char, c_int};
use elftrace_format::filter::Tracer;
use elftrace_format::ring::Tag;

const MAX_MARKER: usize = 1024;

/// The top instance, while there is a trace.
fn top() -> Option<&'static Instance> {
    joined().filter(|session| session.active_trace().is_some()).map(Session::top)
}

fn set_switch(on: bool) {
    top().inspect(|top| top.switch.set(on));
}

pub extern "C" fn tracing_on() {
    set_switch(true);
}

pub extern "C" fn tracing_off() {
    set_switch(false);
}

pub extern "C" fn snapshot() {
    top().inspect(|top| snapshot::take(top));
}

pub extern "C" fn tracing_is_on() -> c_int {
    top().is_some_and(|top| top.switch.is_on()).into()
}

/// `text` is a C string or null. `stack` is where the return address of the call is.
pub unsafe extern "C" fn marker(text: *const c_char, stack: usize) {
    if let Some(top) = top().filter(|top| top.switch.is_on() && top.settings().tracer() != Tracer::Profile)
        && !text.is_null()
    {
        // SAFETY: the caller's promise.
        let text = unsafe { CStr::from_ptr(text) }.to_bytes();
        thread::append(top, Entry::Typed(Tag::Marker, &text[..text.len().min(MAX_MARKER)]), stack);
    }
}
