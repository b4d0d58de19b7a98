//! `report`: calls and times for each function.

use crate::decode::What;
use crate::image::Image;
use crate::nesting::{Place, Visitor};
use crate::symbols::Function;
use crate::walk::Bounds;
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
    /// A stack that has a timed call of it open, or 0.
    open_on: u64,
}

/// A call's data says whether it is in no other call of its function.
type Call = crate::nesting::Call<bool>;

struct Tallies {
    by_function: Vec<Tally>,
    /// The functions that have a timed call open on a stack other than their [`Tally::open_on`].
    open_elsewhere: FxHashSet<(u64, Function)>,
}

impl Tallies {
    #[inline(always)]
    fn open(&mut self, call: &mut Call) {
        let (tally, key) = (&mut self.by_function[call.function.0 as usize], (call.stack_id, call.function));
        call.data = match tally.open_on {
            _ if call.start.is_none() => false,
            0 if self.open_elsewhere.is_empty() || !self.open_elsewhere.contains(&key) => {
                tally.open_on = call.stack_id;
                true
            }
            stack => stack != call.stack_id && self.open_elsewhere.insert(key),
        };
    }

    /// Returns the call's length, if it is known.
    #[inline(always)]
    fn add_time(&mut self, end: u64, call: &Call) -> Option<u64> {
        let (tally, length) = (&mut self.by_function[call.function.0 as usize], end.saturating_sub(call.start?));
        tally.own = tally.own.saturating_add(call.own_ticks);
        if call.data {
            tally.total = tally.total.saturating_add(length);
            if tally.open_on == call.stack_id {
                tally.open_on = 0;
            } else {
                self.open_elsewhere.remove(&(call.stack_id, call.function));
            }
        }
        Some(length)
    }
}

impl Visitor for Tallies {
    type Data = bool;

    #[inline(always)]
    fn enter(&mut self, _: Place, call: &mut Call, _: Option<&mut Call>) {
        self.by_function[call.function.0 as usize].calls += 1;
        self.open(call);
    }

    fn resume(&mut self, _: Place, call: &mut Call, _: Option<&mut Call>) {
        self.open(call);
    }

    #[inline(always)]
    fn exit(&mut self, place: Place, call: &mut Call, _: Option<&mut Call>) {
        if let Some(length) = self.add_time(place.ticks, call) {
            let range = &mut self.by_function[call.function.0 as usize].range;
            *range = Some(range.map_or((length, length), |(min, max)| (min.min(length), max.max(length))));
        }
    }

    fn lose_track(&mut self, place: Place, call: &mut Call, _: Option<&mut Call>) {
        self.add_time(place.ticks, call);
    }

    #[inline(always)]
    fn event(&mut self, _: Place, what: &What, _: Option<&mut Call>) {
        if let What::Call { function, .. } = what {
            self.by_function[function.0 as usize].calls += 1;
        }
    }
}

impl Report {
    pub fn of(trace: &Trace) -> Result<Self, Error> {
        let by_function = vec![Tally::default(); trace.symbols.function_count()];
        let mut tallies = Tallies { by_function, open_elsewhere: FxHashSet::default() };
        let lost = trace.walk(&Bounds::ALL, &mut tallies)?.lost;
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
