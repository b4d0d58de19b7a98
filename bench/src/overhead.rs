//! The time that each way of tracing adds to a call.

use crate::programs::Workload;
use crate::shell::Shell;
use crate::verdict;
use anyhow::Result;

/// Every case runs once a round, so that a slow spell of the machine hits all alike. The fastest round counts.
const ROUNDS: usize = 7;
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

pub fn print(shell: &Shell, workloads: &[Workload]) -> Result<()> {
    for workload in workloads {
        eprintln!("timing: {}", workload.title);
        let (mut clock, mut gcc, mut clang, mut times) = (f64::MAX, f64::MAX, f64::MAX, [f64::MAX; CASES.len()]);
        for _ in 0..ROUNDS {
            clock = clock.min(shell.number("./clock")?);
            gcc = gcc.min(time(shell, workload, "./$NAME-gcc $SIZE 1")?);
            clang = clang.min(time(shell, workload, "./$NAME-clang $SIZE 1")?);
            for (best, (.., line)) in times.iter_mut().zip(CASES) {
                *best = best.min(time(shell, workload, line)?);
            }
        }
        let calls = |form| shell.calls(&format!("./{}-{form} {} 1", workload.name, workload.size));
        let (gcc_calls, clang_calls) = (calls("elftrace")?, calls("clang")?);

        println!("\n### {}\n", workload.title);
        println!(
            "{:.1} million calls in {:.1} ms untraced. Two bare `rdtsc` take {clock:.1} ns.\n",
            gcc_calls / 1e6,
            gcc / 1e6
        );
        println!("| {:52} | Added ns a call | × two `rdtsc` | Target      |", "Case");
        println!("|{:-<54}|----------------:|--------------:|-------------|", "");
        for (time, (title, compiler, target, _)) in times.into_iter().zip(CASES) {
            let added = if compiler == "gcc" { (time - gcc) / gcc_calls } else { (time - clang) / clang_calls };
            let most = match target {
                Target::None => None,
                Target::Graph => Some(workload.graph_target),
                Target::Profile => Some(PROFILE_TARGET),
            };
            let target = most.map(|most| format!("{most}: {}", verdict(added / clock, most))).unwrap_or_default();
            println!("| {title:52} | {added:15.1} | {:13.2} | {target:11} |", added / clock);
        }
    }
    Ok(())
}
