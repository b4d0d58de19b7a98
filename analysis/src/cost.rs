//! What tracing adds to the times in a trace.

use crate::Trace;
use std::sync::atomic::Ordering::Relaxed;

/// The ticks that tracing adds to one call, as measured on the machine that made the trace.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cost {
    /// The part between the call's entry and its exit, and the part that falls to its caller.
    pub inside: f64,
    pub outside: f64,
}

impl Trace {
    /// `None` if it was not measured.
    pub fn cost(&self) -> Option<Cost> {
        let [inside, outside] = self.header.call_cost.each_ref().map(|part| f64::from(part.load(Relaxed)) / 256.0);
        (inside + outside > 0.0 && self.has_time()).then_some(Cost { inside, outside })
    }
}
