//! `report`: calls and times for each function.

mod histogram;
mod row;
mod table;
mod tally;

pub use row::{Measure, Order, Row};
pub(crate) use table::Time;
pub use table::{Columns, Table};

use crate::image::Image;
use crate::{Bounds, Error, Function, Trace};
use elftrace_format::filter::Tracer;
use serde::Serialize;
use std::fmt;
use std::io::{self, Write};
use tally::{ByFunction, Tallies};

#[derive(Serialize)]
pub struct Report {
    /// The largest total first, then the most calls.
    pub functions: Vec<Row>,
    /// Events that are not in the figures.
    pub lost: u64,
    #[serde(skip)]
    pub columns: Columns,
}

impl Trace {
    /// Whether its calls have lengths.
    pub fn is_timed(&self) -> bool {
        self.tracer() == Tracer::FunctionGraph && self.has_time()
    }

    /// What `profile` counted in the threads of `bounds`: process ID and thread ID, function, calls.
    pub fn counted(&self, bounds: &Bounds) -> Result<impl Iterator<Item = ((u32, u32), Function, u64)>, Error> {
        if self.tracer() == Tracer::Profile && bounds.ticks != Bounds::ALL.ticks {
            return Err(Error::Unanswerable("the profile tracer keeps no times; leave out --from and --to".into()));
        }
        let threads = self.counters.iter().map(|(it, counts)| ((it.pid, it.tid), it.image, counts));
        let wanted = threads.filter(|(thread, ..)| bounds.threads.as_ref().is_none_or(|all| all.contains(thread)));
        Ok(wanted.flat_map(|(thread, image, counts)| {
            let (image, called) = (self.symbols.images.get(&image), (0..).zip(counts).filter(|(_, count)| **count > 0));
            called.map(move |(site, &count)| (thread, Image::site(image, site).function, count))
        }))
    }
}

impl Report {
    pub fn of(trace: &Trace) -> Result<Self, Error> {
        Self::within(trace, &Bounds::ALL)
    }

    /// A call that was entered before `bounds` adds to the times, and not to the calls.
    pub fn within(trace: &Trace, bounds: &Bounds) -> Result<Self, Error> {
        let (Tallies { mut all, .. }, walked) = Tallies::of(trace, bounds, ByFunction, trace.function_count())?;
        for (_, function, count) in trace.counted(bounds)? {
            let calls = &mut all[function.0 as usize].calls;
            *calls = calls.saturating_add(count);
        }
        let called = (0..).zip(all).filter(|(_, tally)| !tally.is_empty());
        let mut functions = called.map(|(function, tally)| tally.row(trace, Function(function))).collect();
        Order::default().apply(&mut functions);
        Ok(Self { functions, lost: walked.lost, columns: Columns::of(trace) })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.columns.heading(out, "Function")?;
        self.functions.iter().try_for_each(|row| self.columns.line(out, row, 0))
    }
}

impl Table for Report {
    fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}", table::CSV_HEADING)?;
        self.functions.iter().try_for_each(|row| row.write_csv(out))
    }
}
