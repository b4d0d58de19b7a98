//! One pass over a trace's calls, which every view is made from.
//!
//! Most events are an entry or an exit on the stack that their thread is on. Those go from the ring's words to the
//! visitor in one tight loop. Any other event is decoded whole, and takes its turn among those of all rings.

use crate::Error;
use crate::Trace;
use crate::decode::{Task, TaskId, Tasks, What};
use crate::merge::{Merged, Turn};
use crate::nesting::{Nesting, Visitor};
use elftrace_format::filter::glob;
use rustc_hash::FxHashSet;
use std::io;
use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::sync::atomic::Ordering::Relaxed;

/// A moment, as a user names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    /// Nanoseconds from the start of the trace.
    After(u64),
    /// Nanoseconds of `CLOCK_MONOTONIC`, which is what timestamps show.
    At(u64),
}

/// Reads `1.5s`, `200ms`, `30us`, `40ns`, `2m` or `1h` as nanoseconds.
pub fn parse_duration(text: &str) -> Option<u64> {
    let (number, unit) = text.trim().split_at(text.trim().find(char::is_alphabetic)?);
    let units = [
        ("ns", 1),
        ("us", 1_000),
        ("µs", 1_000),
        ("ms", 1_000_000),
        ("s", SECOND),
        ("m", 60 * SECOND),
        ("min", 60 * SECOND),
        ("h", 3600 * SECOND),
    ];
    scaled(number.trim_end(), units.iter().find(|(name, _)| unit.eq_ignore_ascii_case(name))?.1)
}

const SECOND: u64 = 1_000_000_000;

/// A decimal number times `unit`, with none of the rounding of a float.
fn scaled(number: &str, unit: u64) -> Option<u64> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok().filter(|_| !number.starts_with('+'))?;
    (digits.checked_mul(unit.into())? / 10u128.checked_pow(fraction.len() as u32)?).try_into().ok()
}

impl FromStr for When {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let moment = parse_duration(text).map(Self::After).or_else(|| scaled(text.trim(), SECOND).map(Self::At));
        moment.ok_or("give a time from the start, such as 1.5s or 200ms, or a timestamp, such as 812.104511")
    }
}

/// Which threads and which time to look at. The default is all.
#[derive(Clone, Debug, Default)]
pub struct Window {
    /// Thread IDs, or globs of names.
    pub threads: Vec<String>,
    pub from: Option<When>,
    pub to: Option<When>,
}

/// A [`Window`] in the terms of one trace.
#[derive(Clone, Debug)]
pub struct Bounds {
    /// By process ID and thread ID. `None` for all.
    pub threads: Option<FxHashSet<(u32, u32)>>,
    pub ticks: RangeInclusive<u64>,
}

impl Bounds {
    pub const ALL: Self = Self { threads: None, ticks: 0..=u64::MAX };

    fn has(&self, task: &Task) -> bool {
        self.threads.as_ref().is_none_or(|threads| threads.contains(&(task.pid, task.tid)))
    }
}

/// What a pass has seen, within its bounds.
pub struct Walked {
    /// Also those outside the bounds. Each has its last name.
    pub tasks: Tasks,
    pub events: u64,
    pub lost: u64,
    /// From the first event to the last. Empty if there were none.
    pub ticks: RangeInclusive<u64>,
}

/// Hears nothing, so that the pass only counts.
pub struct Counting;

impl Visitor for Counting {
    type Data = ();
}

/// Stands in for a `V` outside the bounds.
struct Deaf<V>(PhantomData<V>);

impl<V: Visitor> Visitor for Deaf<V> {
    type Data = V::Data;
}

/// Gives `visitor` the event whose turn it is, and those that plainly follow it up to the time `end`.
/// Returns how many events that was, the time of the last, and how many were lost instead.
fn take_turn<V: Visitor>(
    (merged, nesting): (&mut Merged, &mut Nesting<V::Data>),
    turn: &Turn,
    (end, in_order): (u64, bool),
    visitor: &mut V,
) -> io::Result<(u64, u64, u64)> {
    let ahead = if in_order || merged.shares_threads { turn.until } else { u64::MAX };
    if !(V::FINDS_LEAVES && merged.shares_threads)
        && let Some(lane) = nesting.lane(turn.task, &merged.tasks.all[turn.task.0], ahead.min(end), turn.until.min(end))
        && let (count @ 1.., ticks) = merged.run(&mut (lane, &mut *visitor))?
    {
        return Ok((count, ticks, 0));
    }
    let Some(event) = merged.next()? else { return Ok((0, 0, 0)) };
    nesting.apply(&event, merged, visitor);
    if event.what.is_event() {
        visitor.passed();
    }
    Ok((event.what.is_event().into(), event.ticks, if let What::Lost(count) = event.what { count } else { 0 }))
}

impl Trace {
    /// Naming threads takes a pass of its own, since a thread goes by the name that it had last.
    pub fn bounds(&self, window: &Window) -> Result<Bounds, Error> {
        if !self.has_time() && (window.from.is_some() || window.to.is_some()) {
            return Err(Error::NoTime);
        }
        let (from, to) = (window.from.map(|it| self.ticks_at(it)), window.to.map(|it| self.ticks_at(it)));
        let mut bounds = Bounds { threads: None, ticks: from.unwrap_or(0)..=to.unwrap_or(u64::MAX) };
        if bounds.ticks.is_empty() {
            return Err(Error::EmptyRange);
        }
        if !window.threads.is_empty() {
            let tasks = self.walk(&bounds, &mut Counting)?.tasks;
            let counted = self.counters.iter().map(|(it, _)| Task { pid: it.pid, tid: it.tid, ..Task::default() });
            let all: Vec<_> = tasks.all.into_iter().skip(1).chain(counted).collect();
            let threads = bounds.threads.insert(FxHashSet::default());
            for wanted in &window.threads {
                let is_meant = |task: &&Task| match wanted.parse::<u32>() {
                    Ok(tid) => task.tid == tid,
                    Err(_) => glob::matches(wanted.as_bytes(), task.name()),
                };
                all.iter().find(is_meant).ok_or_else(|| Error::NoThread(wanted.clone()))?;
                threads.extend(all.iter().filter(is_meant).map(|task| (task.pid, task.tid)));
            }
        }
        Ok(bounds)
    }

    fn ticks_at(&self, when: When) -> u64 {
        let start = self.header.start_ticks.load(Relaxed);
        match when {
            When::After(ns) => start.saturating_add(self.ticks_in(ns)),
            When::At(ns) => ns
                .checked_sub(self.header.start_ns.load(Relaxed))
                .map_or(0, |after| start.saturating_add(self.ticks_in(after))),
        }
    }

    /// Tells `visitor` of all calls and events within `bounds`. A call that reaches over an end of the time is cut there.
    pub fn walk<V: Visitor>(&self, bounds: &Bounds, visitor: &mut V) -> Result<Walked, Error> {
        let (from, to) = (*bounds.ticks.start(), *bounds.ticks.end());
        let (mut merged, mut nesting) = (Merged::starting_at(self, from)?, Nesting::default());
        let (mut events, mut lost, mut first, mut last) = (0, 0u64, u64::MAX, 0);
        let (mut has_begun, mut told) = (from == 0, 0);
        while let Some(turn) = merged.turn().filter(|turn| turn.ticks <= to) {
            for changed in &merged.tasks.changed[std::mem::replace(&mut told, merged.tasks.changed.len())..] {
                visitor.thread(*changed, &merged.tasks.all[changed.0]);
            }
            if !has_begun && turn.ticks >= from {
                has_begun = true;
                nesting.begin_at(from, &|task| bounds.has(&merged.tasks.all[task.0]), visitor);
            }
            let how = (if has_begun { to } else { from - 1 }, V::IN_ORDER);
            if has_begun && bounds.has(&merged.tasks.all[turn.task.0]) {
                let (count, ticks, missing) = take_turn((&mut merged, &mut nesting), &turn, how, visitor)?;
                (events, lost) = (events + count, lost.saturating_add(missing));
                (first, last) = if count > 0 { (first.min(turn.ticks), last.max(ticks)) } else { (first, last) };
            } else {
                take_turn((&mut merged, &mut nesting), &turn, (how.0, false), &mut Deaf::<V>(PhantomData))?;
            }
            if !visitor.goes_on() {
                break;
            }
        }
        let is_within = |task: TaskId| bounds.has(&merged.tasks.all[task.0]);
        let unfinished: Vec<_> = merged.unfinished().collect();
        if !has_begun && !unfinished.is_empty() {
            has_begun = true;
            nesting.begin_at(from, &is_within, visitor);
        }
        if has_begun {
            unfinished.into_iter().filter(|_| to != u64::MAX).for_each(|task| nesting.pass_time(task, to));
            for task in (0..merged.tasks.all.len()).map(TaskId).filter(|&task| is_within(task)) {
                nesting.open_calls(task).for_each(|call| visitor.still_open(task, call));
            }
            nesting.finish(&is_within, visitor);
        }
        Ok(Walked { tasks: merged.tasks, events, lost, ticks: first..=last })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moments_read_as_people_write_them() {
        let rows = [
            ("1.5s", Some(When::After(1_500_000_000))),
            (" 200 MS", Some(When::After(200_000_000))),
            (".5us", Some(When::After(500))),
            ("2m", Some(When::After(120 * SECOND))),
            ("98765432.104511", Some(When::At(98_765_432_104_511_000))),
        ];
        let refused = ["", "s", "-1s", "1,5s", "1.2.3", "5 parsecs", "99999999999999999999h"].map(|text| (text, None));
        for (text, expected) in rows.into_iter().chain(refused) {
            assert_eq!(text.parse().ok(), expected, "{text}");
        }
    }
}
