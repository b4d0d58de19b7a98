//! The callers of a function, or its callees.

use super::keyed::{By, Key, Keyed, Under};
use super::tally::Tally;
use super::{Columns, Order, Report, Row, Scope, Table};
use crate::{Error, Trace};
use elftrace_format::filter::Tracer;
use serde::ser::{Serialize, SerializeStruct, Serializer};
use std::fmt;
use std::io::{self, Write};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Callers,
    Callees,
}

/// Each row has the calls between the function and one neighbour, under the neighbour's name.
pub struct Neighbours {
    pattern: String,
    side: Side,
    pub report: Report,
}

impl Neighbours {
    pub fn of(trace: &Trace, scope: &Scope, pattern: &str, side: Side, order: &Order) -> Result<Self, Error> {
        if trace.tracer() == Tracer::Profile {
            let cause = "the profile tracer keeps no callers; trace with current_tracer = function_graph or function";
            return Err(Error::Unanswerable(cause.into()));
        }
        let is_meant = trace.meant_by(pattern)?;
        let by = if side == Side::Callers { By::CallerOf(is_meant) } else { By::CalleeOf(is_meant) };
        let (all, walked) = Keyed::new(by, scope).tally(trace, Vec::new())?;
        let row = |(key, tally): (&Key, &Tally)| match (side, key.under) {
            (Side::Callees, _) => tally.row(trace, key.function),
            (_, Under::Function(caller)) => tally.row(trace, caller),
            _ => Row { name: "(no traced caller)".into(), ..tally.row(trace, key.function) },
        };
        let mut functions = all.entries().map(row).collect();
        order.apply(&mut functions);
        let report = Report { functions, lost: walked.lost, columns: Columns::of(trace) };
        Ok(Self { pattern: pattern.into(), side, report })
    }
}

impl Serialize for Neighbours {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut out = out.serialize_struct("Neighbours", 3)?;
        out.serialize_field("function", &self.pattern)?;
        out.serialize_field(if self.side == Side::Callers { "callers" } else { "callees" }, &self.report.functions)?;
        out.serialize_field("lost", &self.report.lost)?;
        out.end()
    }
}

impl fmt::Display for Neighbours {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.report.write_text(out, if self.side == Side::Callers { "Caller" } else { "Callee" })
    }
}

impl Table for Neighbours {
    fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        self.report.write_csv(out)
    }
}
