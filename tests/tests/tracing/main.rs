//! Traces real programs and reads the traces back. The untraced run is the oracle.

mod api;
mod attach;
mod budget;
mod cases;
mod commands;
mod ctl;
mod damage;
mod diffs;
mod dumps;
mod exports;
mod filter;
mod follow;
mod instances;
mod kills;
mod languages;
mod layouts;
mod limits;
mod matrix;
mod processes;
mod reading;
mod record;
mod recordings;
mod reference;
mod reports;
mod rings;
mod selftest;
mod settings;
mod showing;
mod snapshots;
mod sources;
mod stack_traces;
mod stacks;
mod static_mode;
mod viewer;
mod windows;

use std::collections::BTreeMap;
use std::ops::Deref;

use elftrace_tests::{Graph, Outcome, Scratch};
use serde_json::Value;

/// The two ways to trace `./traced` by the file `filter`: alone, and under `record`.
const ALONE: &str = "env ELFTRACE_FILTER=filter ./traced";
const RECORD: &str = "elftrace record -f filter -- ./traced";
/// Installs the runtime in `rt`, and lets compilers find it.
const INSTALL: &str = "elftrace install-runtime rt && export CPATH=$PWD/rt/include LIBRARY_PATH=$PWD/rt/lib";
/// Defines `await LINE`, which waits until the line succeeds.
const AWAIT: &str = r#"await() { for _ in {1..3000}; do eval "$1" 2>/dev/null && return; sleep 0.01; done; false; }"#;

type Calls = BTreeMap<String, u64>;

/// Reads `name=count name=count`.
fn calls(text: &str) -> Calls {
    let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    pairs.map(|(name, count)| (name.to_owned(), count.parse().unwrap())).collect()
}

/// A folder with a program as the compiler made it, `plain`, and a traceable one, `traced`.
struct Sample(Scratch);

impl Deref for Sample {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl Sample {
    /// `command` finds the sources in `$S`. The filter starts empty.
    #[track_caller]
    fn from_command(command: &str) -> Self {
        let scratch = Scratch::default();
        scratch.ok(&format!("S=$ROOT/testdata/tracing; : > filter; {command}"));
        Self(scratch)
    }

    /// Each call in the source is a call in the program, unless `source` is followed by other flags.
    #[track_caller]
    fn build(source: &str) -> Self {
        let compiler = if source.contains(".cc") { "g++" } else { "gcc" };
        let compile = format!("{compiler} -O1 -fno-inline -pthread -fpatchable-function-entry=5 $S/{source} -o plain");
        Self::from_command(&format!("{compile} && elftrace rewrite plain -o traced"))
    }

    /// Runs the program in one of the two ways. What `record` says last is left out.
    #[track_caller]
    fn trace(&self, way: &str, filter: &str, arguments: &str) -> Outcome {
        self.write("filter", filter);
        let mut outcome = self.run(&format!("rm -f elftrace.data; exec {way} {arguments}"));
        if way == RECORD {
            outcome.strip_closing_line("; wrote elftrace.data\n");
        }
        outcome
    }

    /// Traces a run that must end as the untraced one does.
    #[track_caller]
    fn trace_unchanged(&self, way: &str, filter: &str, arguments: &str) {
        let expected = self.run(&format!("exec ./plain {arguments}"));
        assert_eq!(self.trace(way, filter, arguments), expected, "{way} {arguments} with {filter:?}");
    }

    #[track_caller]
    fn report(&self) -> BTreeMap<String, Value> {
        let report = self.json("elftrace report elftrace.data --json");
        let rows = report["functions"].as_array().unwrap().iter();
        rows.map(|row| (row["name"].as_str().unwrap().to_owned(), row.clone())).collect()
    }

    #[track_caller]
    fn calls(&self) -> Calls {
        self.calls_in("elftrace.data")
    }

    /// The trace has at least the functions of `expected`, with exactly those counts.
    #[track_caller]
    fn assert_calls(&self, expected: &str, case: &str) {
        let (expected, mut found) = (calls(expected), self.calls());
        found.retain(|name, _| expected.contains_key(name));
        assert_eq!(found, expected, "{case}");
    }

    #[track_caller]
    fn info<const N: usize>(&self, keys: [&str; N]) -> [u64; N] {
        let info = self.json("elftrace info elftrace.data --json");
        keys.map(|key| info[key].as_u64().unwrap())
    }

    #[track_caller]
    fn graph(&self) -> Graph {
        Graph::parse(&self.ok("elftrace show elftrace.data"))
    }

    #[track_caller]
    fn number(&self, line: &str) -> u64 {
        self.ok(line).trim().parse().unwrap()
    }
}
