//! The time and memory that `rewrite --all` takes, on installed files of growing size.

use crate::shell::Shell;
use crate::verdict;
use anyhow::{Context, Result};

/// The last is the one with a target.
const FILES: [&str; 4] =
    ["/usr/bin/bash", "/usr/bin/python3", "/usr/bin/gdb", "/usr/lib/x86_64-linux-gnu/libLLVM-14.so.1"];
const MOST_SECONDS: f64 = 3.0;
const MOST_MEMORY: f64 = 3.0;

pub fn print(shell: &Shell) -> Result<()> {
    eprintln!("rewriting");
    println!(
        "\n### `rewrite --all`\n\n| File | MB | Seconds | Peak memory, × its size | Target |\n|---|--:|--:|--:|---|"
    );
    for file in FILES {
        let size = std::fs::metadata(file).context(file)?.len() as f64;
        let mut runs = Vec::new();
        for _ in 0..5 {
            let usage = shell.time(&format!("rm -f t; elftrace rewrite --all {file} -o t"))?;
            runs.push((usage.wall, usage.mib * 1024.0 * 1024.0 / size));
        }
        runs.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (seconds, memory) = runs[runs.len() / 2];
        let target = match file == FILES[FILES.len() - 1] {
            true => format!(
                "{MOST_SECONDS} s: {}; {MOST_MEMORY} ×: {}",
                verdict(seconds, MOST_SECONDS),
                verdict(memory, MOST_MEMORY)
            ),
            false => String::new(),
        };
        println!(
            "| {} | {:.1} | {seconds:.2} | {memory:.1} | {target} |",
            file.rsplit('/').next().unwrap_or(file),
            size / 1e6
        );
    }
    shell.run("rm t").map(drop)
}
