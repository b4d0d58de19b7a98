//! The time that each way of tracing adds to a call.

use crate::programs::Workload;
use crate::shell::Shell;
use crate::verdict;
use anyhow::Result;

/// A machine's speed drifts, so each run is compared with a baseline and a clock loop that ran just before it.
const ROUNDS: usize = 15;
const PROFILE_TARGET: f64 = 0.2;

#[derive(Clone, Copy)]
enum Target {
    None,
    Graph,
    Profile,
}

/// A title, the compiler's form that it is compared with, a target, and a line that runs `$NAME-FORM $SIZE`.
/// `alone OUT FILTER_LINE` runs a rewritten program as a flight recorder.
const CASES: [(&str, &str, Target, &str); 11] = [
    ("elftrace, off", "gcc", Target::None, "./$NAME-elftrace $SIZE 1"),
    ("elftrace `profile`", "gcc", Target::Profile, "alone $MEMORY/t current_tracer=profile 1"),
    ("elftrace `function`", "gcc", Target::None, "alone $MEMORY/t current_tracer=function 1"),
    ("elftrace graph, warm ring", "gcc", Target::Graph, "alone $MEMORY/t '' 2"),
    ("elftrace graph, defaults (4 MiB on disk, from cold)", "gcc", Target::Graph, "alone t '' 1"),
    ("elftrace graph, every page cold, tmpfs", "gcc", Target::Graph, "alone $MEMORY/t buffer_size_kb=1000000 1"),
    ("elftrace graph, every page cold, disk", "gcc", Target::Graph, "alone t buffer_size_kb=1000000 1"),
    ("elftrace graph, `record` to disk", "gcc", Target::Graph, "elftrace record -o t -- ./$NAME-elftrace $SIZE 1"),
    ("elftrace graph, outside `set_graph_function`", "gcc", Target::None, "alone $MEMORY/t set_graph_function=none 1"),
    (
        "uftrace `record` to disk",
        "gcc",
        Target::None,
        "uftrace record --no-libcall --no-event -d t ./$NAME-fentry $SIZE 1",
    ),
    ("XRay, FDR mode", "clang", Target::None, "./$NAME-xray $SIZE 1"),
];

/// The nanoseconds that one run of a workload takes.
fn time(shell: &Shell, workload: &Workload, line: &str) -> Result<f64> {
    shell.number(&format!(
        r#"NAME={} SIZE={}
           alone() {{ echo "$2" > filter; ELFTRACE_FILTER=filter ELFTRACE_OUT=$1 ./$NAME-elftrace $SIZE $3; }}
           {line}
           rm -rf t t.old $MEMORY/t"#,
        workload.name, workload.size
    ))
}

/// The lower quartile, the median and the upper quartile.
fn quartiles(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[values.len() * quarter / 4])
}

struct Sample {
    clock: f64,
    added: f64,
}

pub fn print(shell: &Shell, workloads: &[Workload]) -> Result<()> {
    for workload in workloads {
        eprintln!("timing: {}", workload.title);
        let calls = |form| shell.calls(&format!("./{}-{form} {} 1", workload.name, workload.size));
        let (gcc_calls, clang_calls) = (calls("elftrace")?, calls("clang")?);
        let mut samples = CASES.map(|_| Vec::new());
        for _ in 0..ROUNDS {
            for (samples, (_, compiler, _, line)) in samples.iter_mut().zip(CASES) {
                let clock = shell.number("./clock")?;
                let untraced = time(shell, workload, &format!("./$NAME-{compiler} $SIZE 1"))?;
                let calls = if compiler == "gcc" { gcc_calls } else { clang_calls };
                samples.push(Sample { clock, added: (time(shell, workload, line)? - untraced) / calls });
            }
        }

        let [_, clock, _] = quartiles(samples.iter().flatten().map(|sample| sample.clock));
        println!("\n### {}\n", workload.title);
        println!("{:.1} million calls. Two bare `rdtsc` take {clock:.1} ns.\n", gcc_calls / 1e6);
        println!("| {:52} | Added ns a call | × two `rdtsc` | Quartiles     | Target      |", "Case");
        println!("|{:-<54}|----------------:|--------------:|---------------|-------------|", "");
        for (samples, (title, _, target, _)) in samples.iter().zip(CASES) {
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
    }
    Ok(())
}
