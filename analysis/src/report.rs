//! `report`: calls and times for each function.

use crate::decode::What;
use crate::image::Image;
use crate::merge::Merged;
use crate::nesting::{Call, Nesting, Place, Visitor};
use crate::symbols::Function;
use crate::{Error, Trace};
use elftrace_format::filter::Tracer;
use rustc_hash::FxHashSet;
use serde::Serialize;
use std::cmp::Reverse;
use std::fmt;

/// Times are 0 for a tracer that takes none.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub name: String,
    /// Entries, also those that never returned.
    pub calls: u64,
    /// The time in which a call was open. A recursive call adds nothing to that of the call around it.
    pub total_ns: u64,
    pub self_ns: u64,
    /// Over the calls that ended.
    pub min_ns: u64,
    pub max_ns: u64,
    #[serde(skip)]
    any_ended: bool,
}

#[derive(Serialize)]
pub struct Report {
    /// The largest total first, then the most calls.
    pub functions: Vec<Row>,
    /// Events that are not in the figures.
    pub lost: u64,
    #[serde(skip)]
    timed: bool,
}

/// In ticks.
#[derive(Clone, Default)]
struct Tally {
    calls: u64,
    total: u64,
    own: u64,
    range: Option<(u64, u64)>,
}

struct Tallies {
    by_function: Vec<Tally>,
    /// The functions that have a timed call open, for each stack.
    open: FxHashSet<(u64, Function)>,
}

/// The mark of a call that is in no other call of its function.
const OUTERMOST: u8 = 1;

impl Tallies {
    /// Returns the call's length, if it is known.
    fn add_time(&mut self, end: u64, call: &Call) -> Option<u64> {
        let (tally, length) = (&mut self.by_function[call.function.0 as usize], end.saturating_sub(call.start?));
        tally.own = tally.own.saturating_add(call.own_ticks);
        if call.mark == OUTERMOST {
            self.open.remove(&(call.stack_id, call.function));
            tally.total = tally.total.saturating_add(length);
        }
        Some(length)
    }
}

impl Visitor for Tallies {
    fn enter(&mut self, _: Place, call: &mut Call) {
        self.by_function[call.function.0 as usize].calls += 1;
        if call.start.is_some() && self.open.insert((call.stack_id, call.function)) {
            call.mark = OUTERMOST;
        }
    }

    fn exit(&mut self, place: Place, call: &Call) {
        if let Some(length) = self.add_time(place.ticks, call) {
            let range = &mut self.by_function[call.function.0 as usize].range;
            *range = Some(range.map_or((length, length), |(min, max)| (min.min(length), max.max(length))));
        }
    }

    fn lose_track(&mut self, ticks: u64, call: &Call) {
        self.add_time(ticks, call);
    }
}

impl Report {
    pub fn of(trace: &Trace) -> Result<Self, Error> {
        let by_function = vec![Tally::default(); trace.symbols.function_count()];
        let mut tallies = Tallies { by_function, open: FxHashSet::default() };
        let (mut merged, mut nesting, mut lost) = (Merged::new(trace)?, Nesting::default(), 0u64);
        while let Some(event) = merged.next()? {
            match event.what {
                What::Call { function, .. } => tallies.by_function[function.0 as usize].calls += 1,
                What::Lost(count) => lost = lost.saturating_add(count),
                _ => {}
            }
            nesting.apply(&event, &merged.tasks, &mut tallies);
        }
        nesting.finish(&mut tallies);
        for (counters, counts) in &trace.counters {
            for (site, &count) in (0..).zip(counts) {
                let function = Image::site(trace.symbols.images.get(&counters.image), site).function;
                let calls = &mut tallies.by_function[function.0 as usize].calls;
                *calls = calls.saturating_add(count);
            }
        }

        let row = |(function, tally): (u32, Tally)| {
            let (min, max) = tally.range.unwrap_or_default();
            let [total_ns, self_ns, min_ns, max_ns] =
                [tally.total, tally.own, min, max].map(|ticks| trace.duration(ticks));
            Row {
                name: trace.symbols.name(Function(function)).to_owned(),
                calls: tally.calls,
                total_ns,
                self_ns,
                min_ns,
                max_ns,
                any_ended: tally.range.is_some(),
            }
        };
        let mut functions: Vec<_> =
            (0..).zip(tallies.by_function).filter(|(_, tally)| tally.calls > 0).map(row).collect();
        functions
            .sort_by(|a, b| (Reverse((a.total_ns, a.calls)), &a.name).cmp(&(Reverse((b.total_ns, b.calls)), &b.name)));
        Ok(Self { functions, lost, timed: trace.tracer() == Tracer::FunctionGraph && trace.has_time() })
    }
}

/// Nanoseconds, shown to three decimals of a unit that suits them.
pub(crate) struct Time(pub u64);

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (thousandths, unit) = match self.0 {
            ns @ ..1_000_000 => (ns, "us"),
            ns @ ..1_000_000_000 => (ns / 1000, "ms"),
            ns => (ns / 1_000_000, "s"),
        };
        out.pad(&format!("{}.{:03} {unit}", thousandths / 1000, thousandths % 1000))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if !self.timed {
            // The kernel's function profile, with no times.
            writeln!(out, "  {:<30}  {:>10}\n  {:<30}  {:>10}", "Function", "Hit", "--------", "---")?;
            return self.functions.iter().try_for_each(|row| writeln!(out, "  {:<30}  {:>10}", row.name, row.calls));
        }
        writeln!(out, "{:>12} {:>12} {:>12} {:>12} {:>12}  Function", "Calls", "Total", "Self", "Min", "Max")?;
        self.functions.iter().try_for_each(|row| {
            let [total, own] = [row.total_ns, row.self_ns].map(Time);
            let [min, max] =
                [row.min_ns, row.max_ns].map(|ns| if row.any_ended { Time(ns).to_string() } else { "-".into() });
            writeln!(out, "{:>12} {total:>12} {own:>12} {min:>12} {max:>12}  {}", row.calls, row.name)
        })
    }
}
