//! Whether `suggest` and `record --overhead` keep real programs to a budget.

use crate::programs::Workload;
use crate::shell::Shell;
use crate::{quartiles, verdict};
use anyhow::Result;

const ROUNDS: usize = 5;
const PERCENT: f64 = 5.0;
/// Takes the number of runs last.
const PYTHON: &str = "-c 'import json, re, sys
for _ in range(int(sys.argv[1]) * 60):
    text = json.dumps([{\"name\": f\"item {n}\", \"sizes\": sorted([n % 7, n % 5])} for n in range(500)])
    re.findall(r\"\\d+\", str(json.loads(text)))'";

pub fn print(shell: &Shell, sqlite: &Workload) -> Result<()> {
    eprintln!("keeping to a budget");
    shell.run("elftrace rewrite --all /usr/bin/python3 -o python3-all; cp /usr/bin/python3 python3-plain")?;
    let Workload { name, size, .. } = sqlite;
    let programs = [
        (sqlite.title, format!("./{name}-gcc {size}"), format!("./{name}-elftrace {size}")),
        ("Python, `--all`", format!("./python3-plain {PYTHON}"), format!("./python3-all {PYTHON}")),
    ];
    println!("\n### A budget of {PERCENT}%\n");
    println!("| Program | Way | Functions on | Added wall time | Quartiles | Target |\n|---|---|--:|--:|---|---|");
    for (title, plain, traced) in programs {
        shell
            .run(&format!("elftrace record -o t -- {traced} 2; elftrace suggest t --overhead {PERCENT}% -o filter"))?;
        let ways = [("`suggest`", "-f filter".into()), ("`record --overhead`", format!("--overhead {PERCENT}%"))];
        for (way, options) in ways {
            let mut added = Vec::new();
            for _ in 0..ROUNDS {
                let untraced = shell.time(&format!("{plain} 20"))?.wall;
                let wall = shell.time(&format!("elftrace record -o t {options} -- {traced} 20"))?.wall;
                added.push(100.0 * (wall / untraced - 1.0));
            }
            let count = "(.modules[0].sites as $all | .filter | map(select(startswith(\"set_ftrace_notrace\"))) | length \
                         | \"all but \\(.) of \\($all)\")";
            let on = shell.run(&format!("elftrace info t --json | jq -r '{count}'"))?;
            let [low, middle, high] = quartiles(added.into_iter());
            let target = verdict(middle, PERCENT);
            println!("| {title} | {way} | {} | {middle:.1}% | {low:.1} to {high:.1} | {target} |", on.trim());
        }
    }
    shell.run("rm t python3-all python3-plain").map(drop)
}
