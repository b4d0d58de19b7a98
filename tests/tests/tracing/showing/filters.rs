//! The filters. The oracle is the unfiltered text, read into a tree and cut down there.

use super::{body, served};
use crate::{ALONE, Sample};
use elftrace_tests::Graph;
use std::collections::HashMap;

/// No ring fills, so no thread waits.
const ROOMY: &str = "buffer_size_kb = 16384";

/// A call or a marker, in the whole graph.
struct Node<'a> {
    name: &'a str,
    parent: Option<usize>,
    ns: Option<u64>,
    /// The columns of the line that has its duration.
    last_columns: &'a str,
}

/// The nodes in the order of their first lines, and each line's node, columns and text.
fn tree(text: &str) -> (Vec<Node<'_>>, Vec<(usize, &str, &str)>) {
    let (mut nodes, mut lines, mut threads) = (Vec::<Node>::new(), Vec::new(), HashMap::<_, Vec<usize>>::new());
    for line in body(text) {
        let (columns, rest) = line.split_once("|  ").unwrap();
        let (open, rest) = (threads.entry(&columns[..8]).or_default(), rest.trim_start());
        let us = columns[11..].trim().strip_suffix(" us");
        let ns = us.map(|us| (us.parse::<f64>().unwrap() * 1000.0).round() as u64);
        let index = if rest.starts_with('}') { open.pop().unwrap() } else { nodes.len() };
        if index == nodes.len() {
            let name = rest.split('(').next().unwrap();
            nodes.push(Node { name, parent: open.last().copied(), ns, last_columns: columns });
            open.extend(rest.ends_with('{').then_some(index));
        }
        (nodes[index].ns, nodes[index].last_columns) = (ns, columns);
        lines.push((index, columns, rest));
    }
    (nodes, lines)
}

/// What the manual says that `options` leave of `text`.
fn expected(text: &str, options: &str) -> Vec<String> {
    let words: Vec<_> = options.split_whitespace().collect();
    let values = |flag: &'static str| words.windows(2).filter(move |pair| pair[0] == flag).map(|pair| pair[1]);
    let (names, callers, alone) =
        (values("-F").collect::<Vec<_>>(), words.contains(&"--callers"), words.contains(&"--alone"));
    let callees = words.contains(&"--callees") || !callers && !alone;
    let depth = values("--depth").next().map_or(usize::MAX, |depth| depth.parse().unwrap());
    let least = values("--min-duration").next().map_or(0, |ns| ns.trim_end_matches("ns").parse().unwrap());

    let (nodes, lines) = tree(text);
    let (mut levels, mut shown) = (Vec::<usize>::new(), Vec::<bool>::new());
    for node in &nodes {
        let outer = node.parent.map_or(0, |parent| levels[parent]);
        let matches = names.is_empty() || names.contains(&node.name);
        let level = outer + usize::from(matches || outer > 0 && !alone);
        let is_long = node.ns.map_or_else(|| node.parent.is_some_and(|parent| shown[parent]), |ns| ns >= least);
        levels.push(level);
        shown.push((matches || outer > 0 && callees) && level <= depth && is_long);
    }
    let mut has_inside = vec![false; nodes.len()];
    for (index, node) in nodes.iter().enumerate().rev() {
        shown[index] |= has_inside[index] && callers;
        node.parent.into_iter().for_each(|parent| has_inside[parent] |= shown[index] || has_inside[index]);
    }
    let line = |(index, columns, rest): (usize, &str, &str)| {
        let around = std::iter::successors(nodes[index].parent, |&parent| nodes[parent].parent);
        let (indent, node) = ("  ".repeat(around.filter(|&parent| shown[parent]).count()), &nodes[index]);
        match has_inside[index] || node.ns.is_none() {
            true => Some(format!("{columns}|  {indent}{rest}")),
            false => (!rest.starts_with('}')).then(|| format!("{}|  {indent}{}();", node.last_columns, node.name)),
        }
    };
    lines.into_iter().filter(|&(index, ..)| shown[index]).filter_map(line).collect()
}

#[track_caller]
fn assert_filtered(sample: &Sample, whole: &str, options: &str) {
    let (text, expected) = (sample.ok(&format!("elftrace show {options}")), expected(whole, options));
    assert!(!expected.is_empty(), "{options}");
    for (number, (found, expected)) in body(&text).zip(&expected).enumerate() {
        assert_eq!(found, expected, "line {number} of {options}");
    }
    assert_eq!(body(&text).count(), expected.len(), "{options}");
}

fn outline(sample: &Sample, options: &str) -> String {
    Graph::parse(&sample.ok(&format!("elftrace show {options}"))).outline
}

#[test]
fn filters_combine_as_the_manual_says() {
    let sample = served(ROOMY, 9);
    let whole = sample.ok("elftrace show");
    let mut durations: Vec<_> = tree(&whole).0.iter().filter_map(|node| node.ns).collect();
    durations.sort_unstable();
    let median = format!("--min-duration {}ns", durations[durations.len() / 2].min(1_000_000));
    let relatives = ["", "--alone", "--callers", "--callees", "--callers --callees"];
    let named =
        ["-F parse", "-F handle -F scan", "-F nap -F work"].map(|names| relatives.map(|it| format!("{names} {it}")));
    for functions in named.iter().flatten().map(String::as_str).chain([""]) {
        for depth in ["", "--depth 1", "--depth 3"] {
            for least in ["", &median] {
                // With no filter at all, a call that `longjmp` skipped does not fold.
                let options = format!("{functions} {depth} {least}");
                assert_filtered(&sample, &whole, if options.trim().is_empty() { "--depth 99" } else { &options });
            }
        }
    }
    assert_filtered(&sample, &whole, "--min-duration 3000000ns");
    let slow = "main{ handle{ nap } handle{ nap } }";
    assert_eq!(outline(&sample, "--function 'n?p' --callers --min-duration 3ms"), slow);
    assert_eq!(outline(&sample, "-F nap --callers --last 4"), "nap } /* handle */ } /* main */");
}

/// There are more lines than can wait, behind calls that stay, that fold, and that go.
#[test]
fn entries_keep_their_places_behind_a_call_that_takes_the_whole_run() {
    let sample = served(ROOMY, 60_000);
    let whole = sample.ok("elftrace show");
    assert!(body(&whole).count() > 400_000);
    for options in ["-F scan --callers", "--depth 4", "-F work -F handle --min-duration 1ns"] {
        assert_filtered(&sample, &whole, options);
    }
}

#[test]
fn threads_and_times_are_chosen() {
    let sample = served(ROOMY, 9);
    assert_eq!(outline(&sample, "--thread late"), "work{ block parse{ scan } }");
    assert_eq!(outline(&sample, "-t 'i*' --depth 1"), "work");
    let timed = sample.ok("elftrace show -O funcgraph-abstime");
    let naps: Vec<_> = timed.lines().filter(|line| line.ends_with("nap();")).collect();
    let within = |line: &str| line.split_whitespace().next().unwrap().parse::<f64>().unwrap() + 0.001;
    let range = format!("--from {:.6} --to {:.6}", within(naps[0]), within(naps[1]));
    let rows = [
        ("-t late", "work() { /* entered earlier */,  block() { /* entered earlier */"),
        (
            "-t traced -F nap --callers",
            "main() { /* entered earlier */,  handle() { /* entered earlier */,    nap() { /* entered earlier */,    \
             } /* nap */,  } /* handle */,  handle() {,    nap() {",
        ),
        ("-t traced -F nap --min-duration 500us", "nap() { /* entered earlier */,} /* nap */,nap() {"),
    ];
    for (options, expected) in rows {
        let text = sample.ok(&format!("elftrace show {range} {options}"));
        let lines: Vec<_> = body(&text).map(|line| line.split_once(")               |  ").unwrap().1).collect();
        assert_eq!(lines.join(","), expected, "{options}");
    }

    let part = sample.ok(&format!("elftrace show -O funcgraph-abstime {range}"));
    let inside: Vec<_> = body(&part).skip_while(|line| !line.ends_with("} /* handle */")).skip(1).collect();
    assert!(inside.len() > 10 && timed.contains(&inside.join("\n")), "{part}");
    assert!(part.ends_with(&format!("{}\n", naps[1])), "{part}");
    let last = sample.ok(&format!("elftrace show {range} -t traced --last 1"));
    let open: Vec<_> = last.lines().filter_map(|line| line.strip_prefix("#   ")?.split(" before").next()).collect();
    assert!(matches!(open[2..], ["main", handle, "nap, entered 0.000 us"] if handle.starts_with("handle, ")), "{last}");
}

#[test]
fn the_function_tracer_is_filtered_where_that_makes_sense() {
    let sample = served("current_tracer = function", 4);
    let rows = [
        ("-t late -F 'p*' -F scan", "parse <-work,scan <-parse"),
        ("-F nap", "nap <-handle"),
        ("-F handle --callees --last 3", "handle <-main,parse <-handle,nap <-handle"),
        ("-t late --last 1", "scan <-parse"),
    ];
    for (options, expected) in rows {
        let text = sample.ok(&format!("elftrace show {options}"));
        let calls: Vec<_> = body(&text).map(|line| line.split_once(": ").unwrap().1).collect();
        assert_eq!(calls.join(","), expected, "{options}");
    }
    assert!(sample.ok("elftrace show -t late").contains("entries-written: 4/4   #P:1\n"));
}

#[test]
fn a_loss_is_shown_and_the_calls_around_it_still_select() {
    let sample = served("", 0);
    sample.trace_unchanged(ALONE, "buffer_size_kb = 16", "5000");
    let text = sample.ok("elftrace show -F main --depth 2");
    let lines: Vec<_> = body(&text).collect();
    assert!(lines[0].contains("[LOST ") && lines[lines.len() - 1].ends_with("|  } /* main */"), "{text}");
    assert!(lines.len() > 20 && lines[2..lines.len() - 1].iter().all(|it| it.ends_with("|    handle();")), "{text}");
}

#[test]
fn a_filter_that_cannot_apply_is_refused() {
    let sample = Sample::build("tree.c");
    let rows = [
        ("", "-F hadnle", 1, "has no function 'hadnle'; nearest: handle"),
        ("", "-t nobody", 1, "has no thread 'nobody'"),
        ("", "--callers", 2, "--function"),
        ("", "--depth 0", 2, "invalid value '0'"),
        ("", "--min-duration 100", 2, "such as 100us"),
        ("", "--follow --depth 1", 2, "cannot be used with"),
        ("", "--follow --snapshot", 2, "cannot be used with"),
        ("", "--stack --last 1", 2, "cannot be used with"),
        ("trace_clock = counter", "--min-duration 1us", 1, "its clock is a counter"),
        ("current_tracer = function", "--depth 1", 1, "--depth needs the ends of calls"),
        ("current_tracer = function", "--min-duration 1us", 1, "--min-duration needs"),
        ("current_tracer = function", "-F main --callers", 1, "--callers needs"),
        ("current_tracer = profile", "-F main", 1, "use elftrace report"),
    ];
    for (filter, options, status, said) in rows {
        sample.trace_unchanged(ALONE, filter, "");
        let outcome = sample.run(&format!("elftrace show {options}"));
        assert!((outcome.status, &*outcome.stdout) == (status, "") && outcome.stderr.contains(said), "{outcome:?}");
    }
}
