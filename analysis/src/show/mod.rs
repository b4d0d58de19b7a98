//! `show`: the trace as ftrace's text.

mod function;
mod graph;

use crate::decode::{Event, Task, TaskId, What};
use crate::merge::Merged;
use crate::nesting::Nesting;
use crate::report::Time;
use crate::{Error, Report, Summary, Trace};
use elftrace_format::filter::{Setting, Settings, Text, Tracer};
use std::fmt;
use std::io::Write;

/// Text is handed on in pieces of about this size.
const FLUSH_AT: usize = 64 << 10;

/// How to show a trace.
#[derive(Clone, Default)]
pub struct Display {
    /// Only this many events from the end, and then each thread's open calls.
    pub last: Option<u64>,
    /// `funcgraph-` options, in the place of those that the trace holds.
    pub options: Vec<(Setting, bool)>,
}

/// Seconds and rounded microseconds, or the count of the `counter` clock.
struct Timestamp<'a>(&'a Trace, u64);

impl fmt::Display for Timestamp<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let us = self.0.time(self.1).saturating_add(500) / 1000;
        if self.0.has_time() {
            write!(out, "{:5}.{:06}", us / 1_000_000, us % 1_000_000)
        } else {
            write!(out, "{:12}", self.1)
        }
    }
}

impl Display {
    fn options(&self, trace: &Trace) -> Settings {
        let mut options = trace.settings();
        self.options.iter().for_each(|&(option, on)| options.set(option, on.into()));
        options
    }
}

/// Turns events into lines.
pub(crate) struct Printer {
    pub text: String,
    is_graph: bool,
    options: Settings,
    nesting: Nesting<u8>,
}

impl Printer {
    pub fn new(trace: &Trace, display: &Display) -> Self {
        let (is_graph, options) = (trace.tracer() == Tracer::FunctionGraph, display.options(trace));
        Self { text: String::new(), is_graph, options, nesting: Nesting::default() }
    }

    /// For a trace whose settings may have changed.
    pub fn update(&mut self, trace: &Trace, display: &Display) {
        (self.is_graph, self.options) = (trace.tracer() == Tracer::FunctionGraph, display.options(trace));
    }

    /// `event` is the last of `merged`, and `task` its thread. One that is not `shown` still counts for the nesting.
    #[inline]
    pub fn print(&mut self, trace: &Trace, merged: &Merged, (event, task): (&Event, &Task), shown: bool) {
        let Self { text, options, nesting, is_graph } = self;
        if *is_graph {
            nesting.apply(event, merged, &mut graph::Lines { text, trace, options, task, shown, event });
        } else if shown {
            function::line(text, trace, task, event);
        }
        if let (What::Lost(count), true) = (&event.what, shown) {
            self.lost(task.tid, *count);
        }
    }

    pub fn lost(&mut self, tid: u32, count: u64) {
        self.text += &format!("TID:{tid} [LOST {count} EVENTS]\n");
    }

    pub fn flush(&mut self, out: &mut dyn Write) -> Result<(), Error> {
        out.write_all(self.text.as_bytes()).map(|()| self.text.clear()).map_err(Error::Output)
    }
}

pub fn show(trace: &Trace, display: &Display, out: &mut dyn Write) -> Result<(), Error> {
    let (tracer, last, mut printer) = (trace.tracer(), display.last, Printer::new(trace, display));
    printer.text = format!("# tracer: {}\n#\n", tracer.name());
    if tracer == Tracer::Profile {
        printer.text += &Report::of(trace)?.to_string();
        // Commands still record stack traces, which follow the counts.
        if Summary::of(trace)?.events == 0 {
            return printer.flush(out);
        }
        printer.text += "#\n";
    }
    let is_graph = printer.is_graph;
    // The graph needs no first pass, so its first lines come at once.
    let summary = (!is_graph || last.is_some()).then(|| Summary::of(trace)).transpose()?;
    match &summary {
        Some(summary) if !is_graph => function::header(&mut printer.text, summary),
        _ => graph::header(&mut printer.text, &printer.options),
    }

    let mut hidden = summary.as_ref().zip(last).map_or(0, |(summary, last)| summary.events.saturating_sub(last));
    let mut merged = Merged::new(trace)?;
    while let Some(event) = merged.next()? {
        let (mut task, shown) = (&merged.tasks.all[event.task.0], hidden == 0);
        hidden -= u64::from(!shown && event.what.is_event());
        if let Some(summary) = summary.as_ref().filter(|_| !is_graph && shown) {
            // A thread goes by its last name throughout, as in the kernel.
            task = &summary.tasks.all[summary.tasks.find(task).0];
        }
        printer.print(trace, &merged, (&event, task), shown);
        if printer.text.len() >= FLUSH_AT {
            printer.flush(out)?;
        }
    }
    if let Some(summary) = summary.filter(|_| is_graph && last.is_some()) {
        for (index, task) in merged.tasks.all.iter().enumerate() {
            open_calls(&mut printer.text, trace, &printer.nesting, TaskId(index), task, summary.last_ticks);
        }
    }
    printer.flush(out)
}

fn open_calls(text: &mut String, trace: &Trace, nesting: &Nesting<u8>, id: TaskId, task: &Task, last_ticks: u64) {
    for (index, call) in nesting.open_calls(id).enumerate() {
        if index == 0 {
            *text +=
                &format!("#\n# open calls of {}-{} [{:07}], outermost first:\n", thread_name(task), task.pid, task.tid);
        }
        *text += &format!("#   {}", trace.symbols.name(call.function));
        if let Some(start) = call.start {
            *text +=
                &format!(", entered {} before the last event", Time(trace.duration(last_ticks.saturating_sub(start))));
        }
        text.push('\n');
    }
}

fn thread_name(task: &Task) -> String {
    Text(task.name()).to_string()
}

/// A marker's text, without the newline that users of `trace_marker` are used to ending it with.
fn marker(text: &[u8]) -> Text<'_> {
    Text(text.strip_suffix(b"\n").unwrap_or(text))
}
