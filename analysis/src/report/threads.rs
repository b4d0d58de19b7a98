//! A report for each thread. Threads times functions can be more than memory should hold, so the reports are handed
//! over one by one, and a pass that runs out of room is made again for fewer threads.

use super::keyed::{By, Keyed, Under};
use super::table::{CSV_HEADING, Cell};
use super::tally::{Grouping, Tally};
use super::{Columns, Order, Row, Scope, ThreadId};
use crate::{Error, Function, Tasks, Trace};
use elftrace_format::filter::{Text, Tracer};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::fmt;
use std::io::{self, Write};

/// A call belongs to the thread that entered it.
#[derive(Serialize)]
pub struct ThreadReport {
    pub pid: u32,
    pub tid: u32,
    /// Empty for the `profile` tracer.
    pub name: String,
    pub functions: Vec<Row>,
    #[serde(skip)]
    columns: Columns,
}

/// The name that each thread had last, safe to print.
pub fn names(tasks: &Tasks) -> FxHashMap<ThreadId, String> {
    tasks.all.iter().map(|task| ((task.pid, task.tid), Text(task.name()).to_string())).collect()
}

impl ThreadReport {
    /// Gives `take` the threads that made calls, by their IDs. Returns how many events were lost.
    pub fn each(
        trace: &Trace,
        scope: &Scope,
        order: &Order,
        take: &mut dyn FnMut(Self) -> io::Result<()>,
    ) -> Result<u64, Error> {
        let mut give = |(pid, tid), name, mut functions| {
            order.apply(&mut functions);
            take(Self { pid, tid, name, functions, columns: Columns::of(trace) }).map_err(Error::Output)
        };
        if trace.tracer() == Tracer::Profile {
            let mut counts: Vec<_> = trace.counted(&scope.bounds)?.collect();
            counts.sort_unstable_by_key(|&(thread, function, _)| (thread, function.0));
            let row = |sites: &[(ThreadId, Function, u64)]| {
                let calls = sites.iter().fold(0, |sum: u64, site| sum.saturating_add(site.2));
                Row { calls, ..Tally::default().row(trace, sites[0].1) }
            };
            for thread in counts.chunk_by(|a, b| a.0 == b.0) {
                give(thread[0].0, String::new(), thread.chunk_by(|a, b| a.1 == b.1).map(row).collect())?;
            }
            return Ok(0);
        }

        let (mut ranges, mut lost) = (vec![((0, 0), (u32::MAX, u32::MAX))], 0);
        while let Some((first, last)) = ranges.pop() {
            let (all, walked) = Keyed::new(By::Thread(first..=last), scope).tally(trace, Vec::new())?;
            let keys = all.grouping.keys.iter().zip(&all.all);
            let mut tallies: Vec<_> = keys
                .filter_map(
                    |(key, tally)| {
                        if let Under::Thread(it) = key.under { Some((it, key.function, tally)) } else { None }
                    },
                )
                .collect();
            tallies.sort_unstable_by_key(|&(thread, ..)| thread);
            if !all.grouping.goes_on() {
                let highest = tallies[tallies.len() - 1].0;
                let cut =
                    tallies[..tallies.len() * 3 / 4].iter().map(|it| it.0).rfind(|&it| it < highest).unwrap_or(first);
                ranges.extend([
                    (cut.1.checked_add(1).map_or((cut.0.saturating_add(1), 0), |tid| (cut.0, tid)), last),
                    (first, cut),
                ]);
                continue;
            }
            tallies.retain(|(.., tally)| !tally.is_empty());
            let mut names = names(&walked.tasks);
            for thread in tallies.chunk_by(|a, b| a.0 == b.0) {
                let rows = thread.iter().map(|&(_, function, tally)| tally.row(trace, function)).collect();
                give(thread[0].0, names.remove(&thread[0].0).unwrap_or_default(), rows)?;
            }
            lost = walked.lost;
        }
        Ok(lost)
    }

    pub fn write_csv_heading(out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "pid,tid,thread,{CSV_HEADING}")
    }

    pub fn write_csv_rows(&self, out: &mut dyn Write) -> io::Result<()> {
        self.functions.iter().try_for_each(|row| {
            write!(out, "{},{},{},", self.pid, self.tid, Cell(&self.name))?;
            row.write_csv(out)
        })
    }
}

impl fmt::Display for ThreadReport {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = if self.name.is_empty() { String::new() } else { format!(" ({})", self.name) };
        writeln!(out, "# thread {}{name} of process {}", self.tid, self.pid)?;
        self.columns.heading(out, "Function")?;
        self.functions.iter().try_for_each(|row| self.columns.line(out, row, 0))
    }
}
