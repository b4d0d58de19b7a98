//! Rebuilds calls from entries and exits, by their stack pointers.
//!
//! - A call has ended once its thread is as high on the stack again. That closes the calls which an exception or a
//!   `longjmp` skipped.
//! - A tail call is shown inside the function that made it. One that comes back to a function of the same chain
//!   starts again at that function's level, so a loop of them stays flat.
//! - Calls far from the thread's own stack are on a fiber's or a signal's. They are shown inside the thread's open
//!   calls, and wait when the thread goes elsewhere, until any thread of the process takes them up again.

use crate::decode::{Event, Next, Step, Task, TaskId, Tasks, What};
use crate::merge::Merged;
use crate::symbols::{Function, Site};
use elftrace_format::ring::Action;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// A call this close to the open calls of a stack is on that stack.
const NEAR: u64 = 8 << 10;
/// How far below its top a thread's own stack is taken to reach, when no open call shows that it goes further.
const OWN_STACK: u64 = 8 << 20;
/// The same for a main thread. The kernel maps nothing else this close.
const MAIN_STACK: u64 = 128 << 20;

/// `D` is the visitor's own data.
pub struct Call<D> {
    pub function: Function,
    /// `None` if the entry was lost, or if its exit is not traced.
    pub start: Option<u64>,
    /// The ticks in which it was its thread's innermost call.
    pub own_ticks: u64,
    /// Tells apart the stacks on which calls may be open at the same time.
    pub stack_id: u64,
    pub data: D,
    /// The thread has been on another stack since the entry.
    pub resumed: bool,
    pub entry_only: bool,
    stack: u64,
}

/// Where and when something happens.
#[derive(Clone, Copy)]
pub struct Place {
    pub ticks: u64,
    /// The calls around it.
    pub depth: usize,
    pub task: TaskId,
    /// At an entry, for a visitor that [finds leaves](Visitor::FINDS_LEAVES): when the call ends, if its thread does
    /// nothing else first.
    pub leaf_until: Option<u64>,
}

/// Hears of each thread's calls, in their order. `parent` is the call around `call`.
///
/// A call comes by `enter` or `resume`. If it has a `start`, exactly one of `exit` and `lose_track` sees that, and inner
/// calls end first. A call that was lost track of may still exit, with no `start`.
#[expect(unused_variables)]
pub trait Visitor {
    type Data: Default;
    /// Whether the threads have to be merged by time, which is slower.
    const IN_ORDER: bool = false;
    const FINDS_LEAVES: bool = false;

    /// The thread is new, or has a new name. This comes before its events, and also for threads that are left out.
    fn thread(&mut self, id: TaskId, task: &Task) {}
    fn enter(&mut self, place: Place, call: &mut Call<Self::Data>, parent: Option<&mut Call<Self::Data>>) {}
    /// The call is found open. If its entry came before the time that is looked at, its `start` is the start of that.
    fn resume(&mut self, place: Place, call: &mut Call<Self::Data>, parent: Option<&mut Call<Self::Data>>) {}
    /// The call has returned, or is found to have been skipped.
    fn exit(&mut self, place: Place, call: &mut Call<Self::Data>, parent: Option<&mut Call<Self::Data>>) {}
    /// The call was open at this place, and nothing more is known of its time.
    fn lose_track(&mut self, place: Place, call: &mut Call<Self::Data>, parent: Option<&mut Call<Self::Data>>) {}
    /// Anything but an entry or an exit.
    fn event(&mut self, place: Place, what: &What, inside: Option<&mut Call<Self::Data>>) {}
    /// Asked every few thousand events at the latest. False ends the pass.
    fn goes_on(&mut self) -> bool {
        true
    }
}

/// Open calls, outermost first.
#[derive(Default)]
struct Stack<D> {
    id: u64,
    calls: Vec<Call<D>>,
    /// When a thread was last on it, and which.
    last_ticks: u64,
    task: TaskId,
}

impl<D: Default> Stack<D> {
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

    #[inline(always)]
    fn pass_time(&mut self, elapsed: u64) {
        if let Some(inner) = self.calls.last_mut() {
            inner.own_ticks = inner.own_ticks.wrapping_add(elapsed);
        }
    }

    /// Tells of each call in turn, from the innermost if `inward` is false.
    fn each(
        &mut self,
        mut outer: Outer<D>,
        ticks: u64,
        inward: bool,
        mut tell: impl FnMut(Place, &mut Call<D>, Option<&mut Call<D>>),
    ) {
        let len = self.calls.len();
        for index in (0..len).map(|index| if inward { index } else { len - 1 - index }) {
            let (around, rest) = self.calls.split_at_mut(index);
            let place = Place { ticks, depth: outer.depth + index, task: self.task, leaf_until: None };
            tell(place, &mut rest[0], around.last_mut().or(outer.call.as_deref_mut()));
        }
    }

    fn lose_track(&mut self, outer: Outer<D>, visitor: &mut impl Visitor<Data = D>) {
        self.each(outer, self.last_ticks, false, |place, call, parent| {
            visitor.lose_track(place, call, parent);
            call.start = None;
        });
    }

    fn begin_at(&mut self, outer: Outer<D>, ticks: u64, visitor: &mut impl Visitor<Data = D>) {
        self.last_ticks = ticks;
        self.each(outer, ticks, true, |place, call, parent| {
            (call.start, call.own_ticks) = ((!call.entry_only).then_some(ticks), 0);
            visitor.resume(place, call, parent);
        });
    }
}

/// What a stack's first call is inside.
struct Outer<'a, D> {
    call: Option<&'a mut Call<D>>,
    depth: usize,
}

impl<D> Outer<'_, D> {
    const NONE: Self = Self { call: None, depth: 0 };
}

/// The stack that a thread is on.
struct Current<'a, D> {
    stack: &'a mut Stack<D>,
    outer: Outer<'a, D>,
}

impl<D: Default> Current<'_, D> {
    #[inline(always)]
    fn place(&self, ticks: u64) -> Place {
        Place { ticks, depth: self.outer.depth + self.stack.calls.len(), task: self.stack.task, leaf_until: None }
    }

    #[inline(always)]
    fn inner(&mut self) -> Option<&mut Call<D>> {
        self.stack.calls.last_mut().or(self.outer.call.as_deref_mut())
    }

    /// Ends the innermost calls for as long as `ended` holds.
    #[inline(always)]
    fn close(&mut self, ticks: u64, visitor: &mut impl Visitor<Data = D>, mut ended: impl FnMut(&Call<D>) -> bool) {
        while let Some(mut call) = self.stack.calls.pop_if(|call| ended(call)) {
            if call.entry_only {
                self.stack.pass_time(call.own_ticks);
            }
            visitor.exit(self.place(ticks), &mut call, self.inner());
        }
    }

    #[inline(always)]
    fn call(&self, site: Site, stack: u64, start: Option<u64>) -> Call<D> {
        let (Site { function, entry_only }, stack_id) = (site, self.stack.id);
        let start = start.filter(|_| !entry_only);
        Call { function, start, own_ticks: 0, stack_id, data: D::default(), resumed: false, entry_only, stack }
    }

    /// `next` is what the thread does next, if that is an entry or an exit.
    #[inline(always)]
    fn enter(&mut self, ticks: u64, site: Site, stack: u64, next: Option<Next>, visitor: &mut impl Visitor<Data = D>) {
        let ends = |next: &Next| match next.action {
            Action::Exit => next.stack == stack || site.entry_only && next.stack > stack,
            action => site.entry_only && next.stack >= stack && action == Action::Entry,
        };
        let place = Place { leaf_until: next.filter(ends).map(|next| next.ticks), ..self.place(ticks) };
        let mut call = self.call(site, stack, Some(ticks));
        visitor.enter(place, &mut call, self.inner());
        self.stack.calls.push(call);
    }

    /// Adds a call whose entry is missing.
    fn resume(&mut self, ticks: u64, site: Site, stack: u64, visitor: &mut impl Visitor<Data = D>) {
        let mut call = self.call(site, stack, None);
        visitor.resume(self.place(ticks), &mut call, self.inner());
        self.stack.calls.push(call);
    }

    /// How many of the calls that share `stack` a tail call to `function` ends.
    #[inline(always)]
    fn ended_by_tail_call(&self, function: Function, stack: u64) -> usize {
        let mut chain = self.stack.calls.iter().rev().take_while(|call| call.stack == stack);
        chain.position(|call| call.function == function).map_or(0, |inside| inside + 1)
    }
}

/// Takes a thread's events for as long as they are plainly on the stack that it is on.
pub struct Lane<'a, D> {
    current: Current<'a, D>,
    /// When the thread had its last event. A fiber's stack has that too, once the lane ends.
    last_ticks: u64,
    thread_ticks: Option<&'a mut u64>,
    /// Any call this far below `stack_top` is on this stack.
    stack_top: u64,
    reach: u64,
    until: u64,
}

impl<D: Default> Lane<'_, D> {
    /// Does what [`Nesting::apply`] would, or else nothing, and returns false.
    #[inline(always)]
    pub fn take<V: Visitor<Data = D>>(&mut self, step: Step, visitor: &mut V) -> bool {
        let (ticks, current) = (step.ticks, &mut self.current);
        let inner = current.stack.calls.last().map_or(u64::MAX, |inner| inner.stack);
        let elapsed = ticks.saturating_sub(self.last_ticks);
        match *step.what {
            _ if ticks > self.until => return false,
            What::Exit { stack, .. } if stack == inner => {
                current.stack.pass_time(elapsed);
                current.close(ticks, visitor, |call| call.stack == stack);
            }
            What::Entry { site, stack, is_tail } => {
                let is_inside = match is_tail {
                    true => stack == inner && current.ended_by_tail_call(site.function, stack) == 0,
                    false => {
                        stack < inner && (inner - stack <= NEAR / 8 || self.stack_top.wrapping_sub(stack) < self.reach)
                    }
                };
                if !is_inside || V::FINDS_LEAVES && step.next.is_none() {
                    return false;
                }
                current.stack.pass_time(elapsed);
                current.enter(ticks, site, stack, step.next.filter(|_| V::FINDS_LEAVES), visitor);
            }
            What::Call { .. } => {
                visitor.event(current.place(ticks), &step.what, current.inner());
                return true;
            }
            _ => return false,
        }
        self.last_ticks = ticks;
        true
    }
}

impl<D> Drop for Lane<'_, D> {
    fn drop(&mut self) {
        self.current.stack.last_ticks = self.last_ticks;
        self.thread_ticks.iter_mut().for_each(|ticks| **ticks = self.last_ticks);
    }
}

#[derive(Default)]
struct Thread<D> {
    own: Stack<D>,
    /// The fiber's or signal's stack that it is on.
    guest: Option<Stack<D>>,
}

/// How far below its top a thread's own stack surely reaches.
fn least_reach(about: &Task) -> u64 {
    if about.pid == about.tid { MAIN_STACK } else { OWN_STACK }
}

impl<D: Default> Thread<D> {
    /// Whether `stack` is likely on the thread's own stack. One that is deep already may well go deeper.
    fn owns(&self, about: &Task, stack: u64) -> bool {
        let used = self.own.calls.last().map_or(0, |inner| about.stack_top.saturating_sub(inner.stack));
        let is_within = self.own.is_near(stack)
            || about.stack_top.wrapping_sub(stack) < least_reach(about).max(used.saturating_mul(3));
        is_within && !self.own.has_fiber_at(stack)
    }

    #[inline]
    fn current(&mut self) -> Current<'_, D> {
        match &mut self.guest {
            Some(guest) => {
                Current { stack: guest, outer: Outer { depth: self.own.calls.len(), call: self.own.calls.last_mut() } }
            }
            None => Current { stack: &mut self.own, outer: Outer::NONE },
        }
    }

    /// Gives the time up to `ticks` to the innermost call.
    fn pass_time(&mut self, ticks: u64) {
        let elapsed = ticks.saturating_sub(std::mem::replace(&mut self.own.last_ticks, ticks));
        let current = self.current().stack;
        current.last_ticks = ticks;
        current.pass_time(elapsed);
    }

    fn lose_track(&mut self, visitor: &mut impl Visitor<Data = D>) {
        if self.guest.is_some() {
            let Current { stack, outer } = self.current();
            stack.lose_track(outer, visitor);
        }
        self.own.lose_track(Outer::NONE, visitor);
    }
}

#[derive(Default)]
pub struct Nesting<D> {
    threads: Vec<Thread<D>>,
    /// The stacks that no thread is on, by process and by the address of their outermost call.
    waiting: FxHashMap<(u32, u64), BTreeMap<u64, Stack<D>>>,
    stacks_made: u64,
}

impl<D: Default> Nesting<D> {
    /// For the events of `task` up to `ahead`. Other threads can take a fiber over, so there only up to `in_turn`.
    #[inline]
    pub fn lane(&mut self, task: TaskId, about: &Task, ahead: u64, in_turn: u64) -> Option<Lane<'_, D>> {
        let has_fibers = self.stacks_made > self.threads.len() as u64;
        let Thread { own, guest } = self.threads.get_mut(task.0)?;
        let (last_ticks, stack_top) = (own.last_ticks, about.stack_top);
        Some(match guest {
            Some(guest) => {
                let current =
                    Current { stack: guest, outer: Outer { depth: own.calls.len(), call: own.calls.last_mut() } };
                Lane {
                    current,
                    last_ticks,
                    thread_ticks: Some(&mut own.last_ticks),
                    stack_top,
                    reach: 0,
                    until: in_turn,
                }
            }
            None => {
                let (current, reach) =
                    (Current { stack: own, outer: Outer::NONE }, if has_fibers { 0 } else { least_reach(about) });
                Lane { current, last_ticks, thread_ticks: None, stack_top, reach, until: ahead }
            }
        })
    }

    /// Tells `visitor` of `event`, which is the last of `merged`, and of the calls that it starts and ends.
    pub fn apply<V: Visitor<Data = D>>(&mut self, event: &Event, merged: &Merged, visitor: &mut V) {
        let (task, ticks, tasks) = (event.task, event.ticks, &merged.tasks);
        while self.threads.len() <= task.0 {
            let own = Stack { task: TaskId(self.threads.len()), ..self.new_stack() };
            self.threads.push(Thread { own, guest: None });
        }
        if let What::Entry { stack, .. } | What::Exit { stack, .. } | What::Marker { stack, .. } = event.what {
            self.threads[task.0].pass_time(ticks);
            let inner = self.threads[task.0].current().stack.calls.last();
            if inner.is_none_or(|inner| inner.stack.wrapping_sub(stack) > NEAR / 8) {
                self.find_stack(task, tasks, stack, ticks, matches!(event.what, What::Exit { .. }));
            }
        }

        let thread = &mut self.threads[task.0];
        let mut current = thread.current();
        match event.what {
            What::Entry { site, stack, is_tail } => {
                current.close(ticks, visitor, |call| call.stack < stack || call.stack == stack && !is_tail);
                let mut ending = 0..current.ended_by_tail_call(site.function, stack);
                current.close(ticks, visitor, |_| ending.next().is_some());
                let next = V::FINDS_LEAVES.then(|| merged.following(task)?.as_next()).flatten();
                return current.enter(ticks, site, stack, next, visitor);
            }
            What::Exit { function, stack } => {
                current.close(ticks, visitor, |call| call.stack < stack);
                if current.stack.calls.last().is_none_or(|call| call.stack != stack) {
                    current.resume(ticks, Site { function, entry_only: false }, stack, visitor);
                }
                return current.close(ticks, visitor, |call| call.stack == stack);
            }
            What::Marker { stack, .. } => current.close(ticks, visitor, |call| call.stack < stack),
            What::Lost(_) => thread.lose_track(visitor),
            What::Open(ref calls) => {
                thread.lose_track(visitor);
                (thread.guest, thread.own.calls) = (None, Vec::new());
                for &(site, stack) in calls {
                    self.find_stack(task, tasks, stack, ticks, false);
                    self.threads[task.0].current().resume(ticks, site, stack, visitor);
                }
                return;
            }
            _ => {}
        }
        let mut current = self.threads[task.0].current();
        visitor.event(current.place(ticks), &event.what, current.inner());
    }

    fn new_stack(&mut self) -> Stack<D> {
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
        (next.last_ticks, next.task) = (ticks, task);
        self.threads[task.0].guest = Some(next);
    }

    /// Lets the open calls of the threads that are `wanted` start at `ticks`, and tells `visitor` of them.
    pub fn begin_at(&mut self, ticks: u64, wanted: &dyn Fn(TaskId) -> bool, visitor: &mut impl Visitor<Data = D>) {
        for thread in self.threads.iter_mut().filter(|thread| wanted(thread.own.task)) {
            thread.own.begin_at(Outer::NONE, ticks, visitor);
            if thread.guest.is_some() {
                let Current { stack, outer } = thread.current();
                stack.begin_at(outer, ticks, visitor);
            }
        }
        let waiting = self.waiting.values_mut().flat_map(BTreeMap::values_mut);
        waiting.filter(|stack| wanted(stack.task)).for_each(|stack| stack.begin_at(Outer::NONE, ticks, visitor));
    }

    /// For a thread that is known to go on after `ticks`, with no event before.
    pub fn pass_time(&mut self, task: TaskId, ticks: u64) {
        self.threads.get_mut(task.0).into_iter().for_each(|thread| thread.pass_time(ticks));
    }

    /// Tells `visitor` of the calls that never ended, in the threads that are `wanted`.
    pub fn finish(mut self, wanted: &dyn Fn(TaskId) -> bool, visitor: &mut impl Visitor<Data = D>) {
        self.threads.iter_mut().filter(|thread| wanted(thread.own.task)).for_each(|thread| thread.lose_track(visitor));
        let waiting = self.waiting.values_mut().flat_map(BTreeMap::values_mut);
        waiting.filter(|stack| wanted(stack.task)).for_each(|stack| stack.lose_track(Outer::NONE, visitor));
    }

    /// The calls that `task` is in, outermost first.
    pub fn open_calls(&self, task: TaskId) -> impl Iterator<Item = &Call<D>> {
        let stacks =
            self.threads.get(task.0).into_iter().flat_map(|thread| [&thread.own].into_iter().chain(&thread.guest));
        stacks.flat_map(|stack| &stack.calls)
    }
}
