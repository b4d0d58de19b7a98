//! `make bench`: measures elftrace beside uftrace, XRay and the bare clock, and prints Markdown tables.
//!
//! `docs/performance.md` gives the method. Progress goes to stderr.

mod footprint;
mod overhead;
mod programs;
mod rewriting;
mod shell;

use anyhow::Result;
use shell::Shell;

fn main() -> Result<()> {
    let shell = Shell::new()?;
    let workloads = programs::build(&shell)?;
    println!(
        "{}",
        shell
            .run("grep -m1 'model name' /proc/cpuinfo | cut -d: -f2 | xargs; uname -r")?
            .trim()
            .replace('\n', ", Linux ")
    );
    println!(
        "{}",
        shell
            .run("gcc --version | sed 1q; clang --version | sed 1q; uftrace --version | cut -d'(' -f1")?
            .trim()
            .replace('\n', ", ")
    );
    workloads.iter().try_for_each(|workload| overhead::print(&shell, workload))?;
    footprint::print(&shell, &workloads)?;
    rewriting::print(&shell)
}

/// The last column of a row that has a target.
fn verdict(measured: f64, most: f64) -> &'static str {
    if measured <= most { "met" } else { "MISSED" }
}
