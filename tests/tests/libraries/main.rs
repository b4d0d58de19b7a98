//! Shared libraries, calls into them, and the copies that `record` runs. The untraced run is the oracle.

mod copies;
#[allow(dead_code)]
#[path = "../tracing/graph.rs"]
mod graph;
mod imports;
mod loading;
mod nesting;
mod search;

use elftrace_tests::{Outcome, Scratch};
use graph::Graph;
use std::ops::Deref;

/// Flags for the compiler and for `rewrite`: with the compiler's sites, and with none.
const SITES: [(&str, &str); 2] = [("-fpatchable-function-entry=5", ""), ("", "--all")];

struct Folder(Scratch);

impl Deref for Folder {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl Folder {
    /// `command` finds the sources in `$S`.
    #[track_caller]
    fn build(command: &str) -> Self {
        let scratch = Scratch::default();
        scratch.ok(&format!("set -e; S=$ROOT/testdata/libraries; {command}"));
        Self(scratch)
    }

    /// Runs `command` by itself, with this filter.
    fn alone(&self, filter: &str, command: &str) -> Outcome {
        self.write("filter", filter);
        self.run(&format!("rm -f elftrace.data; ELFTRACE_FILTER=filter {command}"))
    }

    /// Runs a line that has `elftrace record` in it. The closing line is left out.
    #[track_caller]
    fn recording(&self, line: &str) -> Outcome {
        let mut outcome = self.run(line);
        let closing = outcome.stderr.rfind("elftrace: ").unwrap_or_else(|| panic!("{line}: {outcome:?}"));
        assert!(outcome.stderr.split_off(closing).ends_with(" 0 lost; wrote elftrace.data\n"), "{line}: {outcome:?}");
        outcome
    }

    /// `name=count` for each function that was called, by name.
    #[track_caller]
    fn calls(&self) -> String {
        let report = self.json("elftrace report --json");
        let rows = report["functions"].as_array().unwrap().iter();
        let mut calls: Vec<_> = rows.map(|row| format!("{}={}", row["name"].as_str().unwrap(), row["calls"])).collect();
        calls.sort();
        calls.join(" ")
    }

    #[track_caller]
    fn outline(&self) -> String {
        Graph::parse(&self.ok("elftrace show")).outline
    }

    /// `callee<caller` for each line of the `function` tracer. A caller with no name is `?`.
    #[track_caller]
    fn callers(&self) -> String {
        self.ok(r"elftrace show | sed -n 's/<-0x.*/<-?/; s/.*: \(.*\) <-/\1</p' | xargs").trim().to_owned()
    }
}
