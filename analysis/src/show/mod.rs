//! `show`: the trace as ftrace's text.

mod function;
mod graph;

use crate::decode::{Task, TaskId, What};
use crate::merge::Merged;
use crate::nesting::Nesting;
use crate::report::Time;
use crate::{Error, Report, Summary, Trace};
use elftrace_format::filter::{Setting, Text, Tracer};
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

pub fn show(trace: &Trace, display: &Display, out: &mut dyn Write) -> Result<(), Error> {
    let (tracer, last, mut options) = (trace.tracer(), display.last, trace.settings());
    display.options.iter().for_each(|&(option, on)| options.set(option, on.into()));
    let mut text = format!("# tracer: {}\n#\n", tracer.name());
    if tracer == Tracer::Profile {
        return write!(out, "{text}{}", Report::of(trace)?).map_err(Error::Output);
    }
    let is_graph = tracer == Tracer::FunctionGraph;
    // The graph needs no first pass, so its first lines come at once.
    let summary = (!is_graph || last.is_some()).then(|| Summary::of(trace)).transpose()?;
    match &summary {
        Some(summary) if !is_graph => function::header(&mut text, summary),
        _ => graph::header(&mut text, &options),
    }

    let mut hidden = summary.as_ref().zip(last).map_or(0, |(summary, last)| summary.events.saturating_sub(last));
    let (mut merged, mut nesting) = (Merged::new(trace)?, Nesting::default());
    while let Some(event) = merged.next()? {
        let (task, shown) = (&merged.tasks.all[event.task.0], hidden == 0);
        hidden -= u64::from(!shown && event.what.is_event());
        if let Some(summary) = summary.as_ref().filter(|_| !is_graph) {
            if shown {
                // A thread goes by its last name throughout, as in the kernel.
                function::line(&mut text, trace, &summary.tasks.all[summary.tasks.find(task).0], &event);
            }
        } else {
            let following = matches!(event.what, What::Entry { .. }).then(|| merged.following(event.task)).flatten();
            let mut lines =
                graph::Lines { text: &mut text, trace, options: &options, task, shown, event: &event, following };
            let place = nesting.apply(&event, &merged.tasks, &mut lines);
            lines.other(place);
        }
        if let (What::Lost(count), true) = (event.what, shown) {
            text += &format!("TID:{} [LOST {count} EVENTS]\n", task.tid);
        }
        if text.len() >= FLUSH_AT {
            out.write_all(text.as_bytes()).map_err(Error::Output)?;
            text.clear();
        }
    }
    if let Some(summary) = summary.filter(|_| is_graph && last.is_some()) {
        for (index, task) in merged.tasks.all.iter().enumerate() {
            open_calls(&mut text, trace, &nesting, TaskId(index), task, summary.last_ticks);
        }
    }
    out.write_all(text.as_bytes()).map_err(Error::Output)
}

fn open_calls(text: &mut String, trace: &Trace, nesting: &Nesting, id: TaskId, task: &Task, last_ticks: u64) {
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
    Text(task.name.split(|&byte| byte == 0).next().unwrap_or_default()).to_string()
}

/// A marker's text, without the newline that users of `trace_marker` are used to ending it with.
fn marker(text: &[u8]) -> Text<'_> {
    Text(text.strip_suffix(b"\n").unwrap_or(text))
}
