//! Rebuilds calls from entries and exits, by their stack pointers.
//!
//! - A call has ended once its thread is as high on the stack again. That closes the calls which an exception or a
//!   `longjmp` skipped.
//! - A tail call is shown inside the function that made it. One that comes back to a function of the same chain
//!   starts again at that function's level, so a loop of them stays flat.
//! - Calls far from the thread's own stack are on a fiber's or a signal's. They are shown inside the thread's open
//!   calls, and wait when the thread goes elsewhere, until any thread of the process takes them up again.

use crate::decode::{Event, Task, TaskId, Tasks, What};
use crate::symbols::{Function, Site};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// A call this close to the open calls of a stack is on that stack.
const NEAR: u64 = 8 << 10;
/// How far below its top a thread's own stack is taken to reach, when no open call shows that it goes further.
const OWN_STACK: u64 = 8 << 20;
/// The same for a main thread. The kernel maps nothing else this close.
const MAIN_STACK: u64 = 128 << 20;

pub struct Call {
    pub function: Function,
    /// `None` if the entry was lost, or if its exit is not traced.
    pub start: Option<u64>,
    /// The ticks in which it was its thread's innermost call.
    pub own_ticks: u64,
    /// Tells apart the stacks on which calls may be open at the same time.
    pub stack_id: u64,
    /// For the visitor to set and read.
    pub mark: u8,
    /// The thread has been on another stack since the entry.
    pub resumed: bool,
    pub entry_only: bool,
    stack: u64,
}

/// Where and when something happens. `depth` counts the calls around it.
#[derive(Clone, Copy)]
pub struct Place {
    pub ticks: u64,
    pub depth: usize,
}

pub trait Visitor {
    fn enter(&mut self, place: Place, call: &mut Call);
    /// The call has returned, or is found to have been skipped.
    fn exit(&mut self, place: Place, call: &Call);
    /// The call was open at `ticks`, and nothing more is known of its time.
    fn lose_track(&mut self, _ticks: u64, _call: &Call) {}
}

/// Open calls, outermost first.
#[derive(Default)]
struct Stack {
    id: u64,
    calls: Vec<Call>,
    /// When a thread was last on it.
    last_ticks: u64,
}

impl Stack {
    fn is_near(&self, stack: u64) -> bool {
        let (Some(outer), Some(inner)) = (self.calls.first(), self.calls.last()) else { return false };
        (inner.stack.saturating_sub(NEAR)..=outer.stack.saturating_add(NEAR / 2)).contains(&stack)
    }

    /// Whether `stack` is high inside the frame of an open call, as a fiber's stack is if it is a local variable.
    fn has_fiber_at(&self, stack: u64) -> bool {
        self.calls.last().is_some_and(|inner| inner.stack < stack) && {
            let above = self.calls.partition_point(|call| call.stack > stack);
            above > 0 && self.calls.get(above).is_some_and(|below| stack.saturating_sub(below.stack) > NEAR)
        }
    }

    /// Ends the innermost calls for as long as `ended` holds. `outer` is the depth of the first call.
    #[inline]
    fn close(&mut self, mut place: Place, visitor: &mut impl Visitor, mut ended: impl FnMut(&Call) -> bool) {
        let outer = place.depth;
        while let Some(call) = self.calls.pop_if(|call| ended(call)) {
            place.depth = outer + self.calls.len();
            if let Some(parent) = self.calls.last_mut().filter(|_| call.entry_only) {
                parent.own_ticks = parent.own_ticks.saturating_add(call.own_ticks);
            }
            visitor.exit(place, &call);
        }
    }

    fn push(&mut self, site: Site, stack: u64, start: Option<u64>) -> &mut Call {
        let (Site { function, entry_only }, stack_id) = (site, self.id);
        let start = start.filter(|_| !entry_only);
        self.calls.push(Call { function, start, own_ticks: 0, stack_id, mark: 0, resumed: false, entry_only, stack });
        self.calls.last_mut().unwrap()
    }

    fn lose_track(&mut self, visitor: &mut impl Visitor) {
        for call in self.calls.iter_mut().rev() {
            visitor.lose_track(self.last_ticks, call);
            call.start = None;
        }
    }
}

#[derive(Default)]
struct Thread {
    own: Stack,
    /// The fiber's or signal's stack that it is on.
    guest: Option<Stack>,
}

impl Thread {
    /// Whether `stack` is likely on the thread's own stack. One that is deep already may well go deeper.
    fn owns(&self, about: &Task, stack: u64) -> bool {
        let used = self.own.calls.last().map_or(0, |inner| about.stack_top.saturating_sub(inner.stack));
        let least = if about.pid == about.tid { MAIN_STACK } else { OWN_STACK };
        let is_within =
            self.own.is_near(stack) || about.stack_top.wrapping_sub(stack) < least.max(used.saturating_mul(3));
        is_within && !self.own.has_fiber_at(stack)
    }

    /// The stack that it is on, and the depth of that stack's first call.
    fn current(&mut self) -> (&mut Stack, usize) {
        match &mut self.guest {
            Some(guest) => (guest, self.own.calls.len()),
            None => (&mut self.own, 0),
        }
    }
}

#[derive(Default)]
pub struct Nesting {
    threads: Vec<Thread>,
    /// The stacks that no thread is on, by process and by the address of their outermost call.
    waiting: FxHashMap<(u32, u64), BTreeMap<u64, Stack>>,
    stacks_made: u64,
}

impl Nesting {
    /// Tells `visitor` of the calls that `event` starts and ends. Returns the event's place.
    #[inline]
    pub fn apply(&mut self, event: &Event, tasks: &Tasks, visitor: &mut impl Visitor) -> Place {
        let Event { task, ticks, .. } = *event;
        while self.threads.len() <= task.0 {
            let own = self.new_stack();
            self.threads.push(Thread { own, guest: None });
        }
        let thread = &mut self.threads[task.0];
        if let What::Entry { stack, .. } | What::Exit { stack, .. } | What::Marker { stack, .. } = event.what {
            let elapsed = ticks.saturating_sub(std::mem::replace(&mut thread.own.last_ticks, ticks));
            let (current, _) = thread.current();
            current.last_ticks = ticks;
            let inner = current.calls.last_mut().map(|inner| {
                inner.own_ticks = inner.own_ticks.saturating_add(elapsed);
                inner.stack
            });
            if inner.is_none_or(|inner| inner.wrapping_sub(stack) > NEAR / 8) {
                self.find_stack(task, tasks, stack, ticks, matches!(event.what, What::Exit { .. }));
            }
        }

        let thread = &mut self.threads[task.0];
        let (current, outer) = thread.current();
        let place = Place { ticks, depth: outer };
        match event.what {
            What::Entry { site, stack, is_tail } => {
                current.close(place, visitor, |call| call.stack < stack || call.stack == stack && !is_tail);
                let mut chain = current.calls.iter().rev().take_while(|call| call.stack == stack);
                if let Some(inside) = chain.position(|call| call.function == site.function) {
                    let mut ending = 0..=inside;
                    current.close(place, visitor, |_| ending.next().is_some());
                }
                let depth = outer + current.calls.len();
                visitor.enter(Place { depth, ..place }, current.push(site, stack, Some(ticks)));
            }
            What::Exit { function, stack } => {
                current.close(place, visitor, |call| call.stack < stack);
                if current.calls.last().is_none_or(|call| call.stack != stack) {
                    current.push(Site { function, entry_only: false }, stack, None);
                }
                current.close(place, visitor, |call| call.stack == stack);
            }
            What::Marker { stack, .. } => current.close(place, visitor, |call| call.stack < stack),
            What::Lost(_) => {
                thread.guest.iter_mut().chain([&mut thread.own]).for_each(|stack| stack.lose_track(visitor))
            }
            What::Open(ref calls) => {
                thread.guest.iter_mut().chain([&mut thread.own]).for_each(|stack| stack.lose_track(visitor));
                (thread.guest, thread.own.calls) = (None, Vec::new());
                for &(site, stack) in calls {
                    self.find_stack(task, tasks, stack, ticks, false);
                    self.threads[task.0].current().0.push(site, stack, None);
                }
            }
            What::Call { .. } | What::Stack { .. } | What::Unknown => {}
        }
        let (current, outer) = self.threads[task.0].current();
        Place { depth: outer + current.calls.len(), ..place }
    }

    fn new_stack(&mut self) -> Stack {
        self.stacks_made += 1;
        Stack { id: self.stacks_made, ..Stack::default() }
    }

    /// Puts the thread on the stack that the address `stack` is in.
    fn find_stack(&mut self, task: TaskId, tasks: &Tasks, stack: u64, ticks: u64, returns: bool) {
        let process = |task: &Task| (task.pid, task.exec);
        let (about, thread) = (&tasks.all[task.0], &mut self.threads[task.0]);
        if thread.guest.as_ref().is_some_and(|guest| guest.is_near(stack)) {
            return;
        }
        let waiting = self.waiting.entry(process(about)).or_default();
        let candidate = waiting.range(stack.saturating_sub(NEAR / 2)..).next();
        let found = candidate.filter(|(_, waiting)| waiting.is_near(stack)).map(|(&address, _)| address);
        let mut next = found.and_then(|address| waiting.remove(&address));
        if let Some(left) = thread.guest.take().filter(|left| !left.calls.is_empty()) {
            waiting.insert(left.calls[0].stack, left);
        }
        if next.is_none() && thread.owns(about, stack) {
            return;
        }
        if next.is_none() && returns {
            // A thread can leave a fiber with no event to show it.
            let others = self.threads.iter_mut().zip(&tasks.all).filter(|(_, other)| process(other) == process(about));
            next = others.into_iter().find_map(|(other, _)| other.guest.take_if(|guest| guest.is_near(stack)));
        }
        let mut next = next.unwrap_or_else(|| self.new_stack());
        next.calls.iter_mut().rev().take_while(|call| !call.resumed).for_each(|call| call.resumed = true);
        next.last_ticks = ticks;
        self.threads[task.0].guest = Some(next);
    }

    /// The calls that `task` is in, outermost first.
    pub fn open_calls(&self, task: TaskId) -> impl Iterator<Item = &Call> {
        let stacks =
            self.threads.get(task.0).into_iter().flat_map(|thread| [&thread.own].into_iter().chain(&thread.guest));
        stacks.flat_map(|stack| &stack.calls)
    }

    /// Tells `visitor` of the calls that never ended.
    pub fn finish(self, visitor: &mut impl Visitor) {
        let in_use = self.threads.into_iter().flat_map(|thread| thread.guest.into_iter().chain([thread.own]));
        in_use
            .chain(self.waiting.into_values().flat_map(BTreeMap::into_values))
            .for_each(|mut stack| stack.lose_track(visitor));
    }
}
