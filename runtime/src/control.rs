//! Serves the requests of `elftrace ctl` and `record -p`. The protocol is in [`elftrace_format::control`].
//!
//! This runs on a thread that was interrupted anywhere, with signals blocked. It uses none of that thread's state.

use crate::array::Array;
use crate::configure::{self, Lines};
use crate::launch::Launch;
use crate::message::{GaveUp, give_up, say};
use crate::module::Mappings;
use crate::session::Session;
use crate::{follow, listing, sys, trace_path};
use core::ffi::CStr;
use core::fmt;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, compiler_fence};
use elftrace_format::control::{Edit, MAX_TEXT, Mailbox, Reply, Request, action, status};
use elftrace_format::filter::{self, Rule, Text};

// SAFETY: it is valid as zeros.
pub static mut MAILBOX: Mailbox = unsafe { core::mem::zeroed() };

/// What the last reply points at.
static mut ANSWER: Option<Answer> = None;
static mut EDITS: Option<Array<Edit>> = None;
/// The thread that serves a request, or 0.
static SERVER: AtomicU32 = AtomicU32::new(0);

/// What messages call the controller's lines.
const LINES: &[u8] = b"filter";

/// The text of a reply.
pub struct Answer(Array<u8>);

impl fmt::Write for Answer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.reserve(text.len()).map(|()| self.0.extend(text.as_bytes())).map_err(|_| fmt::Error)
    }
}

/// Where the calling thread's messages go, if it is serving a request.
pub fn answer() -> Option<&'static mut Answer> {
    let is_server = SERVER.load(Relaxed) != 0 && SERVER.load(Relaxed) == sys::tid();
    // SAFETY: only the server uses it, and callers drop the reference at once.
    is_server.then(|| unsafe { (&raw mut ANSWER).as_mut()?.as_mut() })?
}

/// Serves the request in [`MAILBOX`].
pub extern "C" fn serve() {
    let (mailbox, answer, edits) = (&raw mut MAILBOX, &raw mut ANSWER, &raw mut EDITS);
    // SAFETY: the controller makes one call at a time, and nothing else uses these.
    let (mailbox, edits) = unsafe { (&mut *mailbox, &mut *edits) };
    let mut reply = Reply { status: status::PENDING, ..Reply::default() };
    *edits = None;
    let status = Launch::get().map_or(status::NOT_STARTED, |launch| {
        // SAFETY: the same.
        unsafe { *answer = Array::new(0).ok().map(Answer) };
        SERVER.store(sys::tid(), Relaxed);
        let status = respond(launch, mailbox, &mut reply, edits).unwrap_or(status::REFUSED);
        let text = self::answer().map_or(&[][..], |answer| &answer.0);
        (reply.text, reply.text_len) = (text.as_ptr() as u64, text.len() as u64);
        SERVER.store(0, Relaxed);
        status
    });
    if let Some(edits) = edits {
        (reply.edits, reply.edit_count) = (edits.as_ptr() as u64, edits.len() as u64);
    }
    mailbox.reply = reply;
    compiler_fence(Release);
    // SAFETY: a reference is a valid pointer.
    unsafe { core::ptr::write_volatile(&mut mailbox.reply.status, status) };
}

fn respond(
    launch: &Launch,
    mailbox: &Mailbox,
    reply: &mut Reply,
    edits: &mut Option<Array<Edit>>,
) -> Result<u32, GaveUp> {
    let (request, mappings) = (&mailbox.request, Mappings::read());
    let module = mappings.path_at(launch.elf_header);
    let session = match Session::find(&mappings) {
        Some(session) => session,
        None if [action::STOP, action::DESCRIBE].contains(&request.action) => return Ok(status::DONE),
        None => Session::new().map_err(|errno| give_up(module, &errno))?,
    };
    if session.changing.load(Acquire) {
        return Ok(status::BUSY);
    }
    let is_first = session.round.get() != request.round;
    if is_first {
        let (path, lines) = mailbox.text.split_at(MAX_TEXT.min(request.path_len as usize) + 1);
        let (path, lines) = (
            CStr::from_bytes_until_nul(path).unwrap_or_default(),
            &lines[..lines.len().min(request.lines_len as usize)],
        );
        let was_tracing = session.active_trace().is_some();
        if !change_process(session, (launch, module), request, path, lines)? {
            return Ok(status::BUSY);
        }
        session.round.set(request.round);
        reply.started = u32::from(!was_tracing && session.active_trace().is_some());
    }
    let trace = session.active_trace();
    launch.set_controlled(trace.is_some());
    if let Some(path) = trace.map(|trace| trace.store.path()) {
        (reply.trace, reply.trace_len) = (path.as_ptr() as u64, path.len() as u64);
    }
    if request.action != action::DESCRIBE {
        *edits = Some(follow::follow(session, launch, &mappings, request.is_last != 0)?);
    } else if let (Some(_), Some(out)) = (trace, answer()) {
        let _ = listing::write(out, session, launch, is_first);
    }
    Ok(status::DONE)
}

/// Returns false if that has to wait.
fn change_process(
    session: &Session,
    module: (&Launch, &[u8]),
    request: &Request,
    path: &CStr,
    text: &[u8],
) -> Result<bool, GaveUp> {
    let lines = Lines { text, name: LINES };
    match (request.action, session.active_trace()) {
        (action::APPLY, None) => {
            configure::begin(session, module, lines, &|| trace_path::open_given(path.to_bytes(), Some(text)))?;
        }
        (action::APPLY, Some(trace)) => {
            let mut removes = false;
            let _ = filter::parse(text, &mut |_, rule| {
                removes |= matches!(rule, Rule::RemoveInstance(_));
                Ok(())
            });
            if removes && configure::is_busy(session) {
                return Ok(false);
            }
            // SAFETY: no module is starting.
            unsafe { &mut *trace.rules.get() }.name = LINES;
            configure::change(session, lines)?;
        }
        // The rings of a recorder that was killed are of no use to anyone.
        (action::JOIN, Some(trace)) if !trace.store.recorder_is_gone() => {
            say(format_args!("it is already tracing into {}", Text(trace.store.path())));
            return Err(GaveUp);
        }
        (action::STOP, Some(trace)) if !path.is_empty() && path.to_bytes() != trace.store.path() => {}
        (action::JOIN | action::STOP, Some(_)) if configure::is_busy(session) => return Ok(false),
        (action::JOIN, trace) => {
            trace.inspect(|_| configure::end(session));
            let source = trace_path::read_filter(path, None)?;
            let lines = Lines { text: &source.text, name: LINES };
            configure::begin(session, module, lines, &|| trace_path::open_given(path.to_bytes(), None))?;
        }
        (action::STOP, Some(_)) => configure::end(session),
        (action::STOP | action::DESCRIBE, _) => {}
        _ => return Err(give_up(module.1, &"its runtime is too old for that; rewrite the original again")),
    }
    Ok(true)
}
