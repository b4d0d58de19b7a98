//! Rows as text and as CSV.

use super::Row;
use crate::Trace;
use serde::Serialize;
use std::fmt::{self, Display};
use std::io::{self, Write};

/// An answer as text, JSON and CSV.
pub trait Table: Display + Serialize {
    fn write_csv(&self, out: &mut dyn Write) -> io::Result<()>;
}

/// Nanoseconds, shown to three decimals of a unit that suits them.
pub(crate) struct Time(pub u64);

impl Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (thousandths, unit) = match self.0 {
            ns @ ..1_000_000 => (ns, "us"),
            ns @ ..1_000_000_000 => (ns / 1000, "ms"),
            ns => (ns / 1_000_000, "s"),
        };
        out.pad(&format!("{}.{:03} {unit}", thousandths / 1000, thousandths % 1000))
    }
}

/// A difference of times, with its sign.
pub struct TimeChange(pub i64);

impl Display for TimeChange {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&format!("{}{}", if self.0 < 0 { '-' } else { '+' }, Time(self.0.unsigned_abs())))
    }
}

/// `after` less `before`.
pub fn change(before: u64, after: u64) -> i64 {
    (i128::from(after) - i128::from(before)).clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// `text` as one word of a shell's command line.
pub fn shell_word(text: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-./+:@".contains(letter);
    if !text.is_empty() && text.chars().all(is_plain) {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', "'\\''"))
    }
}

/// A figure, or the text that stands for a missing one.
pub struct Or<T>(pub Option<T>, pub &'static str);

impl<T: Display> Display for Or<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.0 {
            Some(figure) => figure.fmt(out),
            None => out.pad(self.1),
        }
    }
}

/// Text as a cell of CSV, which a spreadsheet does not take for a formula.
pub struct Cell<'a>(pub &'a str);

impl Display for Cell<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let guard = if self.0.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
        // Some spreadsheets part cells at a semicolon.
        if self.0.contains([',', ';', '"', '\t', '\r', '\n']) {
            write!(out, "\"{guard}{}\"", self.0.replace('"', "\"\""))
        } else {
            write!(out, "{guard}{}", self.0)
        }
    }
}

pub const CSV_HEADING: &str =
    "name,calls,total_ns,self_ns,min_ns,max_ns,p50_ns,p99_ns,corrected_total_ns,corrected_self_ns";

impl Row {
    /// Ends a line.
    pub(super) fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self { calls, total_ns, self_ns, min_ns, max_ns, p50_ns, p99_ns, .. } = self;
        let [total, own] = [self.corrected_total_ns, self.corrected_self_ns].map(|ns| Or(ns, ""));
        let name = Cell(&self.name);
        writeln!(out, "{name},{calls},{total_ns},{self_ns},{min_ns},{max_ns},{p50_ns},{p99_ns},{total},{own}")
    }
}

/// The columns that a trace has figures for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Columns {
    Counts,
    Times,
    CorrectedTimes,
}

impl Columns {
    pub fn of(trace: &Trace) -> Self {
        match trace.cost() {
            _ if !trace.is_timed() => Self::Counts,
            Some(_) => Self::CorrectedTimes,
            None => Self::Times,
        }
    }

    pub(super) fn heading(self, out: &mut fmt::Formatter, name: &str) -> fmt::Result {
        if self == Self::Counts {
            // The kernel's function profile, with no times.
            return writeln!(out, "  {name:<30}  {:>10}\n  {:<30}  {:>10}", "Hit", "-".repeat(name.len()), "---");
        }
        ["Calls", "Total", "Self", "Min", "Max"].iter().try_for_each(|title| write!(out, "{title:>12} "))?;
        let added = ["P50", "P99", "Corr.Total", "Corr.Self"];
        let added = &added[..if self == Self::CorrectedTimes { 4 } else { 2 }];
        added.iter().try_for_each(|title| write!(out, "{title:>11} "))?;
        writeln!(out, " {name}")
    }

    pub(super) fn line(self, out: &mut fmt::Formatter, row: &Row, depth: usize) -> fmt::Result {
        let name = "  ".repeat(depth) + &row.name;
        if self == Self::Counts {
            return writeln!(out, "  {name:<30}  {:>10}", row.calls);
        }
        let [total, own] = [row.total_ns, row.self_ns].map(Time);
        let [min, max, p50, p99] =
            [row.min_ns, row.max_ns, row.p50_ns, row.p99_ns].map(|ns| Or(row.any_ended.then_some(Time(ns)), "-"));
        write!(out, "{:>12} {total:>12} {own:>12} {min:>12} {max:>12} {p50:>11} {p99:>11} ", row.calls)?;
        let corrected = [row.corrected_total_ns, row.corrected_self_ns];
        corrected.into_iter().flatten().try_for_each(|ns| write!(out, "{:>11} ", Time(ns)))?;
        writeln!(out, " {name}")
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn cells_are_quoted_and_never_formulas() {
        let rows = [
            ("main", "main"),
            ("operator+", "operator+"),
            ("pair<a, b>", "\"pair<a, b>\""),
            ("=f(\"x\")", "\"'=f(\"\"x\"\")\""),
            ("-[Cell draw]", "'-[Cell draw]"),
            ("+1", "'+1"),
            (" @x", "' @x"),
            ("a;=b", "\"a;=b\""),
        ];
        rows.into_iter().for_each(|(text, expected)| assert_eq!(super::Cell(text).to_string(), expected));
    }
}
