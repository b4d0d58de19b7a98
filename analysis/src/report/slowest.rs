//! A function's slowest calls, each with where its time went compared with a typical call.
//!
//! Calls are compared twice. The totals of their callees show which step was slow, however thinly the time is spread
//! within it. The self times of all functions inside them show where it was spent.

use super::calls::{Found, Survey};
use super::keyed::{By, Keyed, ROOM, Under};
use super::table::{Cell, Or, TimeChange, change};
use super::tally::Tallies;
use super::{Scope, Table, Time, threads};
use crate::{Bounds, Error, Function, Trace};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use std::fmt;
use std::io::{self, Write};

/// The most slow calls that one pass takes apart. Each may need a tally for every function.
const AT_ONCE: usize = 8;
/// The callees and the parts that are listed for a call, before the rest are summed.
const CALLEES: usize = 5;
const PARTS: usize = 8;
/// The callers of a part that the text shows.
const SHOWN_CALLERS: usize = 4;

#[derive(Serialize)]
pub struct Slowest {
    pub function: String,
    /// Less those inside another of them.
    pub calls: u64,
    pub p50_ns: u64,
    pub p99_ns: u64,
    /// The mean of `typical_calls` calls around the median. 0 if none ended.
    pub typical_ns: u64,
    pub typical_calls: usize,
    pub slowest: Vec<SlowCall>,
    pub lost: u64,
    /// The words that name the trace in a command.
    #[serde(skip)]
    pub trace_arguments: String,
}

#[derive(Serialize)]
pub struct SlowCall {
    pub name: String,
    pub pid: u32,
    pub tid: u32,
    pub thread: String,
    /// Among its thread's calls, from 1.
    pub number: u64,
    /// `CLOCK_MONOTONIC` at its entry, and the time from the start of the trace.
    pub start_ns: u64,
    pub after_ns: u64,
    pub duration_ns: u64,
    pub corrected_duration_ns: Option<u64>,
    /// If not, its duration is as far as it was followed.
    pub ended: bool,
    /// The arguments that narrow another command to it.
    pub zoom: String,
    /// The functions that it called, with their totals. The largest excess is first.
    pub callees: Vec<Part>,
    /// Likewise all functions inside it, with their self times. Their excesses add up to that of the call.
    pub parts: Vec<Part>,
}

/// A function inside a call, or another use of its time.
#[derive(Default, Serialize)]
pub struct Part {
    pub name: String,
    pub excess_ns: i64,
    pub time_ns: u64,
    pub typical_ns: u64,
    pub calls: u64,
    pub typical_calls: f64,
    /// The calls that led to most of the excess, innermost first.
    pub callers: Vec<String>,
}

#[derive(Clone, Copy, Default)]
struct Use {
    calls: u64,
    own: u64,
    total: u64,
}

/// Where the ticks of some calls went.
#[derive(Default)]
struct Profile {
    count: u64,
    length: u64,
    waited: u64,
    corrected_ns: Option<u64>,
    /// By function, and then by caller. `None` is the way in.
    uses: FxHashMap<Function, FxHashMap<Option<Function>, Use>>,
}

impl Profile {
    fn of(trace: &Trace, tallies: &Tallies<Keyed>, group: u16, calls: &[Found]) -> Self {
        let length = calls.iter().fold(0, |sum: u64, call| sum.saturating_add(call.length));
        let mut profile = Self { count: calls.len() as u64, length, ..Self::default() };
        for (key, tally) in tallies.entries().filter(|(key, _)| key.group == group) {
            let caller = if let Under::Function(caller) = key.under { Some(caller) } else { None };
            if caller.is_none() {
                profile.corrected_ns = tally.row(trace, key.function).corrected_total_ns;
            }
            let waited = tally.waited.min(tally.own);
            profile.waited = profile.waited.saturating_add(waited);
            let used = Use { calls: tally.calls, own: tally.own - waited, total: tally.total };
            profile.uses.entry(key.function).or_default().insert(caller, used);
        }
        profile
    }

    fn sum(&self, function: Function, figure: fn(&Use) -> u64) -> u64 {
        self.uses.get(&function).into_iter().flat_map(|uses| uses.values()).map(figure).fold(0, u64::saturating_add)
    }

    /// The ticks in which a fiber was away, or other fibers ran.
    fn elsewhere(&self) -> u64 {
        let own = self.uses.keys().map(|&function| self.sum(function, |it| it.own));
        own.fold(self.length.saturating_sub(self.waited), u64::saturating_sub)
    }

    fn mean(&self, ticks: u64) -> u64 {
        ticks / self.count.max(1)
    }

    /// The way from `function` out to the call itself, by the callers that have the most excess over `typical`.
    fn callers(&self, typical: &Self, function: Function) -> Vec<Function> {
        let choices = |callee: Function, figure: fn(&Use) -> u64| {
            let usual = |caller| typical.uses.get(&callee).and_then(|uses| uses.get(caller)).map_or(0, figure);
            let uses = self.uses.get(&callee).into_iter().flatten();
            let mut all: Vec<_> =
                uses.map(|(caller, it)| (change(typical.mean(usual(caller)), figure(it)), *caller)).collect();
            all.sort_unstable_by_key(|&(excess, caller)| (excess, caller.map(|it| it.0)));
            (callee, all)
        };
        // Recursion can lead back to a function on the way, and then the next best caller is tried.
        let (mut way, mut seen) = (vec![choices(function, |it| it.own)], FxHashSet::from_iter([function]));
        while let Some((_, left)) = way.last_mut() {
            match left.pop() {
                Some((_, None)) => break,
                Some((_, Some(caller))) => way.extend(seen.insert(caller).then(|| choices(caller, |it| it.total))),
                None => drop(way.pop()),
            }
        }
        way.into_iter().skip(1).map(|(caller, _)| caller).collect()
    }

    /// Whether the calls are of `function`.
    fn is_of(&self, function: Function) -> bool {
        self.uses.get(&function).is_some_and(|uses| uses.contains_key(&None))
    }

    /// The calls of `function` that the calls made themselves, and their ticks. For their own function, its self time.
    fn as_callee(&self, function: Function) -> (u64, u64) {
        if self.is_of(function) {
            return self.as_part(function);
        }
        let direct =
            self.uses.get(&function).into_iter().flatten().filter(|(by, _)| by.is_some_and(|by| self.is_of(by)));
        direct.fold((0, 0), |(calls, ticks), (_, it)| (calls + it.calls, it.total.saturating_add(ticks)))
    }

    fn as_part(&self, function: Function) -> (u64, u64) {
        (self.sum(function, |it| it.calls), self.sum(function, |it| it.own))
    }

    /// `figures` gives calls and ticks. `None` if both profiles have neither.
    fn compare(
        &self,
        typical: &Self,
        trace: &Trace,
        name: &str,
        figures: impl Fn(&Self) -> (u64, u64),
    ) -> Option<Part> {
        let (here, usual) = (figures(self), figures(typical));
        let (time_ns, typical_ns) = (trace.duration(here.1), trace.duration(typical.mean(usual.1)));
        (here.max(usual) > (0, 0)).then(|| Part {
            name: name.into(),
            excess_ns: change(typical_ns, time_ns),
            time_ns,
            typical_ns,
            calls: here.0,
            typical_calls: usual.0 as f64 / typical.count.max(1) as f64,
            callers: Vec::new(),
        })
    }

    fn functions<'a>(&'a self, typical: &'a Self) -> impl Iterator<Item = Function> {
        self.uses.keys().chain(typical.uses.keys().filter(|it| !self.uses.contains_key(it))).copied()
    }

    fn callees(&self, trace: &Trace, typical: &Self) -> Vec<Part> {
        let callee = |function| {
            let name = if self.is_of(function) { "(self)" } else { trace.name(function) };
            Some((None, self.compare(typical, trace, name, |it| it.as_callee(function))?))
        };
        largest(self.functions(typical).filter_map(callee).collect(), CALLEES).map(|(_, part)| part).collect()
    }

    fn parts(&self, trace: &Trace, typical: &Self) -> Vec<Part> {
        let part = |function| {
            Some((Some(function), self.compare(typical, trace, trace.name(function), |it| it.as_part(function))?))
        };
        let waits = self.compare(typical, trace, "(waiting for record)", |it| (0, it.waited));
        let elsewhere = self.compare(typical, trace, "(on other stacks)", |it| (0, it.elsewhere()));
        let others = waits.into_iter().chain(elsewhere).map(|part| (None, part));
        let listed =
            largest(self.functions(typical).filter_map(part).chain(others).collect(), PARTS).map(|(function, part)| {
                let callers = function.into_iter().flat_map(|function| self.callers(typical, function));
                Part { callers: callers.map(|caller| trace.name(caller).into()).collect(), ..part }
            });
        listed.collect()
    }
}

/// The `count` parts with the largest excess, and then the sum of the rest.
fn largest(mut all: Vec<(Option<Function>, Part)>, count: usize) -> impl Iterator<Item = (Option<Function>, Part)> {
    all.sort_unstable_by(|(_, a), (_, b)| b.excess_ns.cmp(&a.excess_ns).then_with(|| a.name.cmp(&b.name)));
    let rest = if all.len() > count + 1 { all.split_off(count) } else { Vec::new() };
    let name = format!("({} others)", rest.len());
    let rest = rest.into_iter().map(|(_, part)| part).reduce(|sum, part| Part {
        excess_ns: sum.excess_ns.saturating_add(part.excess_ns),
        time_ns: sum.time_ns.saturating_add(part.time_ns),
        typical_ns: sum.typical_ns.saturating_add(part.typical_ns),
        calls: sum.calls.saturating_add(part.calls),
        typical_calls: sum.typical_calls + part.typical_calls,
        ..sum
    });
    all.into_iter().chain(rest.map(|rest| (None, Part { name, ..rest })))
}

/// Nanoseconds, as the seconds of a timestamp.
struct Stamp(u64);

impl fmt::Display for Stamp {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{:09}", self.0 / 1_000_000_000, self.0 % 1_000_000_000)
    }
}

impl Slowest {
    /// The `count` slowest calls of the functions that `pattern` means, among those entered within `bounds`.
    pub fn of(trace: &Trace, bounds: &Bounds, pattern: &str, count: usize) -> Result<Self, Error> {
        trace.need_nesting("--slowest")?;
        let survey = Survey::of(trace, bounds, pattern, count)?;
        let scope = Scope::of_calls(survey.typical.iter().map(|&call| (call, 1)).collect());
        let typical = match scope.names_calls() {
            true => Profile::of(trace, &Keyed::new(By::Edge, &scope).tally(trace, Vec::new())?.0, 1, &survey.typical),
            false => Profile::default(),
        };
        let (names, mut slowest) = (threads::names(&survey.walked.tasks), Vec::new());
        for calls in survey.slowest.chunks((ROOM / trace.function_count()).clamp(1, AT_ONCE)) {
            let scope = Scope::of_calls(calls.iter().copied().zip(1..).collect());
            let (tallies, _) = Keyed::new(By::Edge, &scope).tally(trace, Vec::new())?;
            for &(call, group) in &scope.calls {
                let (profile, (pid, tid)) = (Profile::of(trace, &tallies, group, &[call]), call.thread);
                // Times are rounded down, so the end needs one more to be inside.
                let (start_ns, end_ns) = (trace.time(call.start), trace.time(call.end()).saturating_add(1));
                slowest.push(SlowCall {
                    name: trace.name(call.function()).into(),
                    pid,
                    tid,
                    thread: names.get(&call.thread).cloned().unwrap_or_default(),
                    number: call.number,
                    start_ns,
                    after_ns: start_ns.saturating_sub(trace.time(0)),
                    duration_ns: trace.duration(call.length),
                    corrected_duration_ns: profile.corrected_ns,
                    ended: call.has_ended,
                    zoom: format!("--thread {tid} --from {} --to {}", Stamp(start_ns), Stamp(end_ns)),
                    callees: profile.callees(trace, &typical),
                    parts: profile.parts(trace, &typical),
                });
            }
        }
        let all = survey.tally.row(trace, Function::UNKNOWN);
        Ok(Self {
            function: pattern.into(),
            calls: all.calls,
            p50_ns: all.p50_ns,
            p99_ns: all.p99_ns,
            typical_ns: trace.duration(typical.mean(typical.length)),
            typical_calls: survey.typical.len(),
            slowest,
            lost: survey.walked.lost,
            trace_arguments: "TRACE".into(),
        })
    }
}

impl fmt::Display for Slowest {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {} call{}", self.function, self.calls, if self.calls == 1 { "" } else { "s" })?;
        match self.typical_calls {
            0 => writeln!(out, ", and none ended"),
            _ => writeln!(
                out,
                ", typically {}; p50 {}, p99 {}",
                Time(self.typical_ns),
                Time(self.p50_ns),
                Time(self.p99_ns)
            ),
        }?;
        for (rank, call) in (1..).zip(&self.slowest) {
            let SlowCall { name, tid, thread, number, zoom, .. } = call;
            write!(
                out,
                "\n#{rank}  {name}  {}{}",
                Time(call.duration_ns),
                if call.ended { "" } else { " with no end seen" }
            )?;
            if self.typical_ns > 0 {
                write!(out, ", {:.1} times a typical call", call.duration_ns as f64 / self.typical_ns as f64)?;
            }
            call.corrected_duration_ns.into_iter().try_for_each(|ns| write!(out, "; {} corrected", Time(ns)))?;
            let (stamp, after) = (Stamp(call.start_ns), Time(call.after_ns));
            writeln!(out, "\n    call {number} in thread {tid} ({thread}), at {stamp}, {after} after the start")?;
            writeln!(out, "    elftrace show {} {zoom}", self.trace_arguments)?;
            writeln!(out, "    elftrace report {} {zoom} --tree", self.trace_arguments)?;
            for (time, title, parts) in [("Total", "Callee", &call.callees), ("Self", "Function", &call.parts)] {
                writeln!(
                    out,
                    "\n{:>15} {time:>12} {:>12} {:>10} {:>10}  {title}",
                    "Excess", "Typical", "Calls", "Typical"
                )?;
                parts.iter().try_for_each(|part| writeln!(out, "{part}"))?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Part {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (excess, own, usual) = (TimeChange(self.excess_ns), Time(self.time_ns), Time(self.typical_ns));
        write!(
            out,
            "{excess:>15} {own:>12} {usual:>12} {:>10} {:>10.1}  {}",
            self.calls, self.typical_calls, self.name
        )?;
        self.callers.iter().take(SHOWN_CALLERS).try_for_each(|caller| write!(out, " <- {caller}"))?;
        out.write_str(if self.callers.len() > SHOWN_CALLERS { " <- ..." } else { "" })
    }
}

impl Table for Slowest {
    fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        write!(out, "rank,function,pid,tid,thread,number,start_ns,duration_ns,corrected_duration_ns,ended,")?;
        writeln!(out, "kind,name,excess_ns,time_ns,typical_ns,calls,typical_calls,callers")?;
        for (rank, call) in (1..).zip(&self.slowest) {
            let SlowCall { pid, tid, number, start_ns, duration_ns, ended, .. } = call;
            let (function, thread, corrected) =
                (Cell(&call.name), Cell(&call.thread), Or(call.corrected_duration_ns, ""));
            let callees = call.callees.iter().map(|part| ("callee", part));
            for (kind, part) in callees.chain(call.parts.iter().map(|part| ("part", part))) {
                let Part { name, excess_ns, time_ns, typical_ns, calls, typical_calls, callers } = part;
                write!(
                    out,
                    "{rank},{function},{pid},{tid},{thread},{number},{start_ns},{duration_ns},{corrected},{ended},"
                )?;
                let (name, callers) = (Cell(name), Cell(&callers.join(" <- ")));
                writeln!(out, "{kind},{name},{excess_ns},{time_ns},{typical_ns},{calls},{typical_calls},{callers}")?;
            }
        }
        Ok(())
    }
}
