//! Whole commands on SQLite: `record`, `report` and `show` beside uftrace's, and what a trace ten times as long takes.

use crate::programs::Workload;
use crate::shell::Shell;
use crate::{median, verdict};
use anyhow::{Result, ensure};

const ROUNDS: usize = 5;
const MOST_BYTES: f64 = 1.2;
const MOST_MIB: f64 = 64.0;

/// Each of ours, and uftrace's on its own recording of the same run.
const PAIRS: [[&str; 2]; 3] = [
    [
        "elftrace record -o t -- ./$NAME-elftrace $SIZE 1",
        "uftrace record --no-libcall --no-event -d u ./$NAME-fentry $SIZE 1",
    ],
    ["elftrace report t", "uftrace report -d u"],
    ["elftrace show t", "uftrace replay -d u"],
];

pub fn print(shell: &Shell, workload: &Workload) -> Result<()> {
    eprintln!("recording and reading");
    let time = |line: &str| shell.time(&workload.line(line));
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        shell.run("rm -rf t u; sync")?;
        let untraced = time("./$NAME-gcc $SIZE 1")?;
        let pairs = PAIRS.iter().map(|[ours, theirs]| Ok([time(ours)?, time(theirs)?])).collect::<Result<Vec<_>>>()?;
        let [record, report, show] = pairs[..] else { unreachable!() };
        rounds.push([
            record.map(|it| it.wall - untraced.wall),
            record.map(|it| it.cpu - untraced.cpu),
            record.map(|it| it.cpu),
            report.map(|it| it.wall),
            show.map(|it| it.wall),
        ]);
    }
    let events = shell.info("t", "events")?;
    ensure!(shell.info("t", "lost")? == 0.0, "record lost events");
    println!(
        "\n### Recording and reading\n\n{} with every function traced: {:.1} million events.\n",
        workload.title,
        events / 1e6
    );
    println!("| Case | elftrace | uftrace | Ratio | Target |\n|---|--:|--:|--:|---|");
    let rows = [
        ("`record`, added wall time", 4.0),
        ("`record`, added CPU time", 3.0),
        ("`record`, CPU time with the program's own", 3.0),
        ("`report`", 20.0),
        ("`show`, and `replay`", 10.0),
    ];
    for (index, (title, least)) in rows.into_iter().enumerate() {
        let [ours, theirs] = [0, 1].map(|side| median(rounds.iter().map(|round| round[index][side] * 1e3)));
        let ratio = median(rounds.iter().map(|round| round[index][1] / round[index][0]));
        println!("| {title} | {ours:.0} ms | {theirs:.0} ms | {ratio:.1} | {least} ×: {} |", verdict(least, ratio));
    }
    let [ours, theirs] =
        ["t", "u"].map(|path| shell.number(&format!("du -sb {path} | cut -f1")).map(|bytes| bytes / events));
    let (ours, theirs) = (ours?, theirs?);
    println!(
        "| Bytes an event | {ours:.2} | {theirs:.2} | {:.1} | {MOST_BYTES} bytes: {} |",
        theirs / ours,
        verdict(ours, MOST_BYTES)
    );
    shell.run("rm -r u")?;
    print_growth(shell, workload)
}

/// `$T` is the trace, and `$RUNS` how often the workload runs in it.
const GROWTH: [(&str, &str); 8] = [
    ("`record`", "elftrace record -o $T -- ./$NAME-elftrace $SIZE $RUNS"),
    ("`report`", "elftrace report $T"),
    ("`report --tree`", "elftrace report $T --tree"),
    ("`report --slowest`", "elftrace report $T --slowest sqlite3BtreeInsert"),
    ("`show`", "elftrace show $T"),
    ("`show` of 1 ms near the end", "elftrace show $T --from ${LATE}ms --to $((LATE + 1))ms"),
    ("`export` to Perfetto", "elftrace export $T --format perfetto -o -"),
    ("`export` to Parquet", "elftrace export $T --format parquet -o -"),
];

fn print_growth(shell: &Shell, workload: &Workload) -> Result<()> {
    let mut sizes = Vec::new();
    for (trace, runs) in [("t", 1), ("long", 10)] {
        let (mut usages, mut late) = (Vec::new(), 0.0);
        for (_, line) in GROWTH {
            usages.push(shell.time(&format!("T={trace} RUNS={runs} LATE={late:.0}; {}", workload.line(line)))?);
            late = if late == 0.0 { shell.info(trace, "duration_ns")? * 0.9e-6 } else { late };
        }
        sizes.push((shell.info(trace, "events")? / 1e6, usages));
    }
    let [(few, short), (many, long)] = &sizes[..] else { unreachable!() };
    println!(
        "\n| Command | {few:.0} million events | Memory | {many:.0} million events | Memory | Target |\n|---|--:|--:|--:|--:|---|"
    );
    for (((title, _), short), long) in GROWTH.iter().zip(short).zip(long) {
        let target = format!("{MOST_MIB} MiB: {}", verdict(short.mib.max(long.mib), MOST_MIB));
        println!(
            "| {title} | {:.2} s | {:.0} MiB | {:.2} s | {:.0} MiB | {target} |",
            short.wall, short.mib, long.wall, long.mib
        );
    }
    crate::viewer::print(shell)?;
    shell.run("rm t long").map(drop)
}
