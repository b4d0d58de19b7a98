//! The graph tracer's general route: new callers, entry-only functions, `max_graph_depth` and `set_graph_function`.

use crate::session::session;
use crate::sites::{self, Site};
use crate::thunks::Call;
use crate::{arch, thread, thunks};
use core::cell::Cell;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::compiler_fence;
use elftrace_format::filter::{MAX_DEPTH, Settings};
use elftrace_format::ring::{Action, Event, OpenCall};

/// A call this far above the innermost one is on another stack, such as a signal's, and has not unwound it.
const OTHER_STACK: u64 = 1 << 20;
/// The action in the exit of a function that opens a scope but is not itself traced.
const UNRECORDED_EXIT: Action = Action::Call;

/// What the assembly is to do with a call. Either part may be 0, for none.
#[repr(C)]
pub struct Route {
    thunk: usize,
    /// The high half of the event's word.
    what: u32,
}

/// The open calls that the limits depend on. Only the trace suffers if they are wrong. Valid as all zeros.
#[repr(C)]
pub struct Scope {
    pub len: Cell<u32>,
    /// The outermost call is not recorded, and so is no level of the graph.
    hidden_root: Cell<bool>,
    calls: [Cell<OpenCall>; MAX_DEPTH as usize + 1],
}

/// Whether entries and exits have to keep a [`Scope`].
pub fn is_limited(settings: &Settings) -> bool {
    settings.scoped || settings.max_graph_depth != 0
}

fn what(action: Action, site: u32) -> u32 {
    (action.at(site) >> 32) as u32
}

impl Scope {
    pub fn clear(&self) {
        self.len.set(0);
    }

    fn open(&self) -> &[Cell<OpenCall>] {
        self.calls.get(..self.len.get() as usize).unwrap_or_default()
    }

    /// Whether the call is within the limits. If so, and its exit will be seen, it is now open.
    fn admit(&self, settings: &Settings, site: Site, call: OpenCall, is_tail: bool) -> bool {
        // A tail call counts as inside the function that made it. One back into the same chain takes its old level.
        let ended = |open: &&Cell<OpenCall>| {
            let height = call.stack().wrapping_sub(open.get().stack());
            height < OTHER_STACK && (height > 0 || !is_tail)
        };
        let mut len = self.open().len() - self.open().iter().rev().take_while(ended).count();
        let chain = self.open()[..len].iter().rev().take_while(|open| open.get().stack() == call.stack());
        len -= chain.into_iter().position(|open| open.get() == call).map_or(0, |inside| inside + 1);
        self.len.set(len as u32);

        let levels = len - usize::from(len > 0 && self.hidden_root.get());
        let too_deep = settings.max_graph_depth != 0 && levels >= settings.max_graph_depth as usize;
        if too_deep || len == 0 && settings.scoped && !site.marks.opens_scope() || len > 0 && !site.marks.traced() {
            return false;
        }
        // With no depth to count, only the outermost call matters.
        if let Some(place) = self.calls.get(len).filter(|_| len == 0 || settings.max_graph_depth != 0) {
            // A signal handler may use the place until `len` covers it, and looks at it from then on.
            for _ in 0..2 {
                place.set(call);
                self.hidden_root.set(if len == 0 { !site.marks.traced() } else { self.hidden_root.get() });
                compiler_fence(SeqCst);
                self.len.set(len as u32 + 1);
                compiler_fence(SeqCst);
            }
        }
        true
    }

    fn leave(&self, stack: u64) {
        let open = self.open();
        let inner = open.iter().rev().take_while(|open| open.get().stack() != stack).count();
        let chain = open.iter().rev().skip(inner).take_while(|open| open.get().stack() == stack).count();
        if chain > 0 {
            self.len.set((open.len() - inner - chain) as u32);
        }
    }
}

/// Decides a call of site `number`, whose return address is at `stack`.
pub extern "C" fn route(number: u32, stack: usize, return_address: usize) -> Route {
    let session = session();
    // SAFETY: the assembly passes on what the stub gave it.
    let site = unsafe { sites::site(number) };
    // SAFETY: the program is about to return to it.
    let is_tail = unsafe { arch::is_thunk_return(return_address) };
    if is_limited(&session.settings) {
        let call = OpenCall::new(stack as u64, number);
        if thread::current().is_some_and(|thread| !thread.scope.admit(&session.settings, site, call, is_tail)) {
            return Route { thunk: 0, what: 0 };
        }
    }
    let mut thunk = None;
    if !is_tail && !site.entry_only {
        let exit = what(if site.marks.traced() { Action::Exit } else { UNRECORDED_EXIT }, number);
        thunk = thunks::find(Call { return_address, stack, site: number, body: site.body, exit }, site.unwinders);
        if thunk.is_none() {
            session.store.header.untimed.fetch_add(1, Relaxed);
        }
    }
    let action = if is_tail { Action::TailEntry } else { Action::Entry };
    Route { thunk: thunk.unwrap_or(0), what: if site.marks.traced() { what(action, number) } else { 0 } }
}

/// Closes a call under limits, and returns what to record, or 0.
pub extern "C" fn leave(exit: u32, stack: usize) -> u32 {
    thread::current().inspect(|thread| thread.scope.leave(stack as u64 & !7));
    if Event::from_word(u64::from(exit) << 32).action == UNRECORDED_EXIT { 0 } else { exit }
}
