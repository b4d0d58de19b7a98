//! Between a trace's ticks and the page's times.
//!
//! The page counts nanoseconds from the start of the trace, as `--from` does. With the counter clock it counts ticks.

use elftrace_analysis::{Trace, When, Window};

#[derive(Clone, Copy)]
pub struct Clock<'a> {
    trace: &'a Trace,
    origin: u64,
}

impl<'a> Clock<'a> {
    /// `first` is the time of the first event.
    pub fn new(trace: &'a Trace, first: u64) -> Self {
        let from_start = trace.bounds(&Window { from: Some(When::After(0)), ..Window::default() });
        Self { trace, origin: from_start.map_or(first, |bounds| first.min(*bounds.ticks.start())) }
    }

    pub fn length(self, ticks: u64) -> u64 {
        if self.trace.has_time() { self.trace.duration(ticks) } else { ticks }
    }

    pub fn time(self, ticks: u64) -> u64 {
        self.length(ticks.saturating_sub(self.origin))
    }

    pub fn ticks(self, time: u64) -> u64 {
        self.origin.saturating_add(if self.trace.has_time() { self.trace.ticks_in(time) } else { time })
    }
}
