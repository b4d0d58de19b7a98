//! Shared libraries, calls into them, and the copies that `record` runs. The untraced run is the oracle.

mod copies;
mod imports;
mod loading;
mod nesting;
mod search;

use elftrace_tests::{Graph, Outcome, Scratch};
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
        outcome.strip_closing_line(" 0 lost; wrote elftrace.data\n");
        outcome
    }

    /// `name=count` for each function that was called, by name.
    #[track_caller]
    fn calls(&self) -> String {
        let mut calls: Vec<_> =
            self.calls_in("elftrace.data").iter().map(|(name, calls)| format!("{name}={calls}")).collect();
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
