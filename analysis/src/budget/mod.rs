//! Keeps the cost of tracing within a share of a program's running time, by dropping its tiny, hot functions.
//!
//! A [`load`] says what each function costs, and chooses those to drop. [`Suggestion`] does so once, for a whole trace.
//! [`Watch`] does so again and again, for samples of the rings that `record` drains.

mod load;
mod pattern;
mod suggestion;
mod watch;

pub use suggestion::Suggestion;
pub use watch::{Excess, Watch, tracing_time};

use crate::Trace;
use std::fmt;
use std::str::FromStr;

/// Ends the filter line of a function that was turned off in the middle of a recording.
const TURNED_OFF: &str = "  # turned off by record --overhead";

/// The time that tracing may add, as a share of the untraced running time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget(f64);

impl FromStr for Budget {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let percent = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
        let percent = percent.filter(|percent| *percent > 0.0 && percent.is_finite());
        percent.map(|percent| Self(percent / 100.0)).ok_or("give a percentage above 0, such as 5% or 0.5%")
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}%", (self.0 * 100.0) as f32)
    }
}

impl Trace {
    /// How many functions `record --overhead` turned off. Their later calls are not in the trace.
    pub fn turned_off(&self) -> usize {
        let lines = self.filter.split(|&byte| byte == b'\n');
        lines.filter(|line| self.instance == 0 && line.ends_with(TURNED_OFF.as_bytes())).count()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn budgets_read_as_people_write_them() {
        let rows = [("5%", Some("5%")), ("7", Some("7%")), (" 0.5 %", Some("0.5%")), ("200%", Some("200%"))];
        let refused = ["", "%", "0%", "-1%", "inf", "nan", "5s"].map(|text| (text, None));
        for (text, expected) in rows.into_iter().chain(refused) {
            assert_eq!(text.parse().ok().map(|it: super::Budget| it.to_string()).as_deref(), expected, "{text}");
        }
    }
}
