//! The time that each way of tracing adds to a call.

use crate::programs::Workload;
use crate::shell::Shell;
use crate::{quartiles, verdict};
use anyhow::Result;

/// A machine's speed drifts, so each run is compared with a baseline and a clock loop that ran just before it.
const ROUNDS: usize = 9;
const PROFILE_TARGET: f64 = 0.2;
/// The most that a `prologue` site may cost, as a multiple of an `fentry` site.
const PROLOGUE_TARGET: f64 = 1.1;

#[derive(Clone, Copy)]
enum Target {
    None,
    Graph,
    Profile,
}

/// Which calls a case traces.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Calls {
    Fentry,
    Prologue,
    Clang,
    PatchedByUftrace,
}

impl Calls {
    const ALL: [Self; 4] = [Self::Fentry, Self::Prologue, Self::Clang, Self::PatchedByUftrace];

    fn baseline(self) -> &'static str {
        if self == Self::Clang { "./$NAME-clang $SIZE 1" } else { "./$NAME-gcc $SIZE 1" }
    }

    fn count(self, shell: &Shell, workload: &Workload) -> Result<f64> {
        let of = |form| shell.calls(&format!("./{}-{form} {} 1", workload.name, workload.size));
        match self {
            Self::Fentry => of("elftrace"),
            Self::Prologue => of("all"),
            Self::Clang => of("clang"),
            Self::PatchedByUftrace => {
                let sum = "uftrace report -d t -f call | awk '$1 ~ /^[0-9]+$/ { sum += $1 } END { print sum + 0 }'";
                measure(shell, workload, &format!("{UFTRACE_PATCHING} > /dev/null; {sum}"))
            }
        }
    }
}

const UFTRACE_PATCHING: &str = "uftrace record --no-libcall --no-event -P . -d t ./$NAME-gcc $SIZE 1";
const WARM: usize = 3;
const WARM_PROLOGUE: usize = 4;

/// `alone FORM OUT FILTER_LINE RUNS` runs a rewritten program as a flight recorder.
#[rustfmt::skip]
const CASES: [(&str, Calls, Target, &str); 20] = [
    ("elftrace, off", Calls::Fentry, Target::None, "./$NAME-elftrace $SIZE 1"),
    ("elftrace `profile`", Calls::Fentry, Target::Profile, "alone elftrace $MEMORY/t current_tracer=profile 1"),
    ("elftrace `function`", Calls::Fentry, Target::None, "alone elftrace $MEMORY/t current_tracer=function 1"),
    ("elftrace graph, warm ring", Calls::Fentry, Target::Graph, "alone elftrace $MEMORY/t '' 2"),
    ("elftrace graph, warm ring, `--all`", Calls::Prologue, Target::Graph, "alone all $MEMORY/t '' 2"),
    ("elftrace graph, defaults (4 MiB on disk, from cold)", Calls::Fentry, Target::Graph, "alone elftrace t '' 1"),
    ("elftrace graph, every page cold, tmpfs", Calls::Fentry, Target::Graph, "alone elftrace $MEMORY/t buffer_size_kb=1000000 1"),
    ("elftrace graph, every page cold, disk", Calls::Fentry, Target::Graph, "alone elftrace t buffer_size_kb=1000000 1"),
    ("elftrace graph, `record` to disk", Calls::Fentry, Target::Graph, "elftrace record -o t -- ./$NAME-elftrace $SIZE 1"),
    ("elftrace graph, outside `set_graph_function`", Calls::Fentry, Target::None, "alone elftrace $MEMORY/t set_graph_function=none 1"),
    ("elftrace graph, a command on every function", Calls::Fentry, Target::None, "alone elftrace $MEMORY/t '*:traceon' 2"),
    ("elftrace graph, in an instance", Calls::Fentry, Target::None, "alone elftrace $MEMORY/t $'current_tracer=nop\\n[instance a]\\n!*@plt' 2"),
    ("elftrace graph, `tracing_thresh = 100`", Calls::Fentry, Target::None, "alone elftrace $MEMORY/t tracing_thresh=100 2"),
    ("elftrace graph, `trace_clock = mono`", Calls::Fentry, Target::None, "alone elftrace $MEMORY/t trace_clock=mono 2"),
    ("elftrace graph, `trace_clock = counter`", Calls::Fentry, Target::None, "alone elftrace $MEMORY/t trace_clock=counter 2"),
    ("elftrace static mode, off", Calls::Fentry, Target::None, "./$NAME-kept $SIZE 1"),
    ("elftrace static mode, graph", Calls::Fentry, Target::None, "alone kept $MEMORY/t '' 2"),
    ("uftrace `record` to disk", Calls::Fentry, Target::None, "uftrace record --no-libcall --no-event -d t ./$NAME-fentry $SIZE 1"),
    ("uftrace `record -P .` to disk", Calls::PatchedByUftrace, Target::None, UFTRACE_PATCHING),
    ("XRay, FDR mode", Calls::Clang, Target::None, "./$NAME-xray $SIZE 1"),
];

/// The number that `line` prints. For a workload, that is the nanoseconds of its last run.
fn measure(shell: &Shell, workload: &Workload, line: &str) -> Result<f64> {
    shell.number(&workload.line(&format!(
        r#"alone() {{ printf '!*@plt\n%s\n' "$3" > filter; ELFTRACE_FILTER=filter ELFTRACE_OUT=$2 ./$NAME-$1 $SIZE $4; }}
           {line}
           rm -rf t t.old $MEMORY/t"#
    )))
}

struct Sample {
    clock: f64,
    added: f64,
}

pub fn print(shell: &Shell, workload: &Workload) -> Result<()> {
    eprintln!("timing: {}", workload.title);
    let counts = Calls::ALL.iter().map(|calls| calls.count(shell, workload)).collect::<Result<Vec<_>>>()?;
    let mut samples = CASES.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for (samples, (_, calls, _, line)) in samples.iter_mut().zip(CASES) {
            let (clock, untraced) = (shell.number("./clock")?, measure(shell, workload, calls.baseline())?);
            samples
                .push(Sample { clock, added: (measure(shell, workload, line)? - untraced) / counts[calls as usize] });
        }
    }

    let [_, clock, _] = quartiles(samples.iter().flatten().map(|sample| sample.clock));
    let millions = |calls: Calls| counts[calls as usize] / 1e6;
    println!("\n### {}\n", workload.title);
    println!(
        "Two bare `rdtsc` take {clock:.1} ns. With no compiler sites, elftrace traces {:.1} million calls and uftrace {:.1} million.\n",
        millions(Calls::Prologue),
        millions(Calls::PatchedByUftrace)
    );
    println!("| {:52} | Added ns a call | × two `rdtsc` | Quartiles     | Target      |", "Case");
    println!("|{:-<54}|----------------:|--------------:|---------------|-------------|", "");
    for (samples, (title, calls, target, _)) in samples.iter().zip(CASES) {
        if millions(calls) < 0.01 {
            println!("| {title:52} | {:>15} | {:13} | {:13} | {:11} |", "too few traced", "", "", "");
            continue;
        }
        let [_, added, _] = quartiles(samples.iter().map(|sample| sample.added));
        let [low, ratio, high] = quartiles(samples.iter().map(|sample| sample.added / sample.clock));
        let most = match target {
            Target::None => None,
            Target::Graph => Some(workload.graph_target),
            Target::Profile => Some(PROFILE_TARGET),
        };
        let target = most.map(|most| format!("{most}: {}", verdict(ratio, most))).unwrap_or_default();
        println!(
            "| {title:52} | {added:15.1} | {ratio:13.2} | {:13} | {target:11} |",
            format!("{low:.2} to {high:.2}")
        );
    }
    let pairs = samples[WARM_PROLOGUE].iter().zip(&samples[WARM]);
    let [low, ratio, high] = quartiles(pairs.map(|(prologue, fentry)| prologue.added / fentry.added));
    println!(
        "\nA `prologue` site costs {ratio:.2} × an `fentry` site (quartiles {low:.2} to {high:.2}). Target {PROLOGUE_TARGET}: {}.",
        verdict(ratio, PROLOGUE_TARGET)
    );
    Ok(())
}
