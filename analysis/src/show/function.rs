//! The layout of the `function` tracer.

use super::Timestamp;
use crate::decode::{Event, Task, What};
use crate::image::Caller;
use crate::{Summary, Trace};
use std::fmt::Write;

pub fn header(text: &mut String, summary: &Summary) {
    let (kept, written) = (summary.events, summary.events.saturating_add(summary.lost));
    *text += &format!("# entries-in-buffer/entries-written: {kept}/{written}   #P:{}\n#\n", summary.threads);
    *text += "#           TASK-PID        TID        TIMESTAMP  FUNCTION\n";
    *text += "#              | |           |            |         |\n";
}

pub fn line(text: &mut String, trace: &Trace, task: &Task, event: &Event) {
    let mut start = || {
        write!(
            text,
            "{:>16}-{:<7} [{:07}]  {}: ",
            super::thread_name(task),
            task.pid,
            task.tid,
            Timestamp(trace, event.ticks)
        )
    };
    // Writing to a string cannot fail.
    let _ = match event.what {
        What::Call { function, caller } => start().and_then(|()| {
            let name = trace.symbols.name(function);
            match caller {
                Caller::Named(caller) => writeln!(text, "{name} <-{}", trace.symbols.name(caller)),
                Caller::Address(address) => writeln!(text, "{name} <-{address:#x}"),
            }
        }),
        What::Marker { text: ref marker, .. } => {
            start().and_then(|()| writeln!(text, "tracing_mark_write: {}", super::marker(marker)))
        }
        What::Stack { function, ref callers } => start().and_then(|()| {
            writeln!(text, "<stack trace>\n => {}", trace.symbols.name(function))?;
            callers.iter().try_for_each(|caller| match *caller {
                Caller::Named(caller) => writeln!(text, " => {}", trace.symbols.name(caller)),
                Caller::Address(address) => writeln!(text, " => {address:#x}"),
            })
        }),
        _ => Ok(()),
    };
}
