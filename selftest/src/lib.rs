//! Checks that tracing works on this machine, by rewriting a small built-in program and tracing it.
//!
//! ```no_run
//! let workload = elftrace_selftest::Workload::new()?;
//! for check in elftrace_selftest::CHECKS {
//!     println!("{}: {:?}", check.name, (check.run)(&workload));
//! }
//! # Ok::<(), String>(())
//! ```

mod clocks;
mod tracers;
mod workload;

pub use workload::Workload;

/// What a check saw if it passed, or else why it failed. Each is one line.
pub type Verdict = Result<String, String>;

pub struct Check {
    pub name: &'static str,
    pub run: fn(&Workload) -> Verdict,
}

const fn check(name: &'static str, run: fn(&Workload) -> Verdict) -> Check {
    Check { name, run }
}

/// The runtime's own choice of clock is the one that has to be right.
const DEFAULT: &str = "";
const MONO: &str = "trace_clock = mono";

pub const CHECKS: &[Check] = &[
    check("tracer function_graph", tracers::function_graph),
    check("tracer function", tracers::function),
    check("tracer profile", tracers::profile),
    check("tracer nop", tracers::nop),
    check("filter by name", tracers::filter_by_name),
    check("filter by graph", tracers::filter_by_graph),
    check("command traceoff", tracers::command),
    check("recursion: signals", tracers::signals),
    check("recursion: own code", tracers::own_code),
    check("default clock: rate", |workload| clocks::rate(workload, DEFAULT)),
    check("default clock: order", |workload| clocks::order(workload, DEFAULT)),
    check("default clock: CPUs", |workload| clocks::cpus(workload, DEFAULT)),
    check("mono clock: rate", |workload| clocks::rate(workload, MONO)),
    check("mono clock: order", |workload| clocks::order(workload, MONO)),
    check("mono clock: CPUs", |workload| clocks::cpus(workload, MONO)),
    check("counter clock", clocks::counter),
];

fn expect<T: PartialEq + std::fmt::Debug>(what: &str, found: T, expected: T) -> Result<(), String> {
    if found == expected { Ok(()) } else { Err(format!("{what}: expected {expected:?}, found {found:?}")) }
}
