//! The figures of a function, and the orders that they can be put in.

use crate::Function;
use serde::Serialize;
use std::cmp::Ordering;

/// Times are 0 for a tracer that takes none.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    #[serde(skip)]
    pub function: Function,
    pub name: String,
    /// Entries, also those that never returned.
    pub calls: u64,
    /// The time in which a call was open. A recursive call adds nothing to that of the call around it.
    pub total_ns: u64,
    pub self_ns: u64,
    /// These four are over the calls that began and ended. The percentiles are within 1%, and exact up to 32 calls.
    pub min_ns: u64,
    pub max_ns: u64,
    pub p50_ns: u64,
    pub p99_ns: u64,
    /// Less what tracing added. `None` if the trace does not say what that is.
    pub corrected_total_ns: Option<u64>,
    pub corrected_self_ns: Option<u64>,
    #[serde(skip)]
    pub any_ended: bool,
}

/// One of a row's figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Total,
    Own,
    Calls,
    /// The total, divided by the calls.
    PerCall,
    Min,
    Max,
    P50,
    P99,
    CorrectedTotal,
    CorrectedOwn,
}

impl Measure {
    pub const ALL: [Self; 10] = {
        use Measure::*;
        [Total, Own, Calls, PerCall, Min, Max, P50, P99, CorrectedTotal, CorrectedOwn]
    };

    pub fn name(self) -> &'static str {
        match self {
            Self::Total => "total",
            Self::Own => "self",
            Self::Calls => "calls",
            Self::PerCall => "per-call",
            Self::Min => "min",
            Self::Max => "max",
            Self::P50 => "p50",
            Self::P99 => "p99",
            Self::CorrectedTotal => "corrected-total",
            Self::CorrectedOwn => "corrected-self",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|measure| measure.name() == name)
    }

    /// `None` if the row does not have it.
    pub fn of(self, row: &Row) -> Option<u64> {
        match self {
            Self::Total => Some(row.total_ns),
            Self::Own => Some(row.self_ns),
            Self::Calls => Some(row.calls),
            Self::PerCall => row.total_ns.checked_div(row.calls),
            Self::Min => row.any_ended.then_some(row.min_ns),
            Self::Max => row.any_ended.then_some(row.max_ns),
            Self::P50 => row.any_ended.then_some(row.p50_ns),
            Self::P99 => row.any_ended.then_some(row.p99_ns),
            Self::CorrectedTotal => row.corrected_total_ns,
            Self::CorrectedOwn => row.corrected_self_ns,
        }
    }
}

/// Which rows come first, and how many are kept.
#[derive(Clone, Copy, Debug)]
pub struct Order {
    /// The largest first. `None` goes by name.
    pub by: Option<Measure>,
    pub limit: Option<usize>,
}

impl Default for Order {
    fn default() -> Self {
        Self { by: Some(Measure::Total), limit: None }
    }
}

impl Order {
    pub fn compare(&self, a: &Row, b: &Row) -> Ordering {
        let key = |row: &Row| self.by.map(|measure| (measure.of(row), row.total_ns, row.calls));
        key(b).cmp(&key(a)).then_with(|| a.name.cmp(&b.name))
    }

    pub fn apply(&self, rows: &mut Vec<Row>) {
        rows.sort_unstable_by(|a, b| self.compare(a, b));
        rows.truncate(self.limit.unwrap_or(usize::MAX));
    }
}
