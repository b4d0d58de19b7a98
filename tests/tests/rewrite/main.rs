//! `elftrace rewrite`. The program as it was linked is the oracle.

mod layout;
mod libraries;
mod moved;
mod profiler;
mod refusals;
mod sizes;
mod tables;
mod tools;

use std::ops::Deref;

use elftrace_tests::{Outcome, Scratch};
use goblin::elf::{Elf, SectionHeader};

/// One of each way in which the start of the file is laid out anew.
const LAYOUTS: [&str; 5] = [
    "gcc -pg -mfentry",
    "gcc -pg -mfentry -no-pie -fno-pie -fuse-ld=lld",
    "gcc -pg -mfentry -static",
    "gcc -pg -mfentry -static-pie",
    "musl-gcc -fpatchable-function-entry=5 -static",
];

/// A folder with a program, `old`, and its rewritten copy, `new`.
struct Pair {
    scratch: Scratch,
    /// What made `old`, to name the case in a failure.
    command: String,
}

impl Deref for Pair {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.scratch
    }
}

impl Pair {
    /// `command` makes `old`, and finds the samples in `$S`.
    fn from_command(command: &str) -> Self {
        Self::with_options(command, "")
    }

    fn with_options(command: &str, options: &str) -> Self {
        let scratch = Scratch::default();
        scratch.ok(&format!("S=$ROOT/testdata/rewrite; {command} && elftrace rewrite {options} old -o new"));
        Self { scratch, command: command.to_owned() }
    }

    fn build(compiler: &str, source: &str) -> Self {
        Self::from_command(&format!("{compiler} -O1 $S/{source} -o old"))
    }

    fn traced(&self, program: &str) -> Outcome {
        self.run(&format!("rm -rf elftrace.data; : > filter; ELFTRACE_FILTER=filter ./{program} argument"))
    }

    /// `program` acts as `old` does, with tracing off and on, and its trace has this many calls of `function`.
    #[track_caller]
    fn assert_traces(&self, program: &str, function: &str, calls: u64) {
        let case = format!("{program} from {}", self.command);
        let expected = self.run("./old argument");
        assert!(expected.status < 126 && !expected.stdout.is_empty(), "{case}: {expected:?}");
        assert_eq!(self.run(&format!("./{program} argument")), expected, "{case}");
        assert_eq!(self.traced(program), expected, "{case}");
        assert_eq!(self.calls(function), Some(calls), "{case}");
    }

    /// How often the last trace has `function` called.
    fn calls(&self, function: &str) -> Option<u64> {
        self.calls_in("elftrace.data").get(function).copied()
    }
}

fn sections<'a>(elf: &'a Elf, name: &str) -> Vec<&'a SectionHeader> {
    elf.section_headers.iter().filter(|section| elf.shdr_strtab.get_at(section.sh_name) == Some(name)).collect()
}
