//! The examples of the filter reference run as they are written there.

use crate::{ALONE, Sample};
use elftrace_format::filter::{List, NAMED, THREAD_LIST};

fn reference() -> String {
    std::fs::read_to_string(elftrace_tests::root().join("docs/filter.md")).unwrap()
}

/// What `show` prints, without its header and the columns that vary.
const CALLS_ONLY: &str = r"sed -E '/^#/d; s/^ +[0-9]+\) .{14}\|  //; s/^.*\] +[0-9.]+: //; /^ => (0x|_|$)/d'";

#[test]
fn each_example_gives_the_output_beside_it() {
    let sample = Sample::from_command("gcc -O1 -g -fno-inline -pg -mfentry $ROOT/examples/shop.c -o plain");
    sample.ok("elftrace rewrite plain -o traced");
    let text = reference();
    let examples: Vec<_> = text.split("```example\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert!(examples.len() >= 10);
    for example in examples {
        let sides = example.lines().map(|line| line.split_once('│').unwrap_or((line, "")));
        let (filter, shown): (Vec<_>, Vec<_>) =
            sides.map(|(left, right)| (left, right.strip_prefix(' ').unwrap_or(""))).unzip();
        let outcome = sample.trace(ALONE, &filter.join("\n"), "");
        assert_eq!((outcome.status, outcome.stderr.as_str()), (0, ""), "{example}");
        let instance = filter.iter().find_map(|line| line.trim().strip_prefix("[instance ")?.strip_suffix(']'));
        let which = instance.map(|name| format!("--instance {name}")).unwrap_or_default();
        let found = sample.ok(&format!("elftrace show {which} | {CALLS_ONLY}"));
        assert_eq!(found.trim_end(), shown.join("\n").trim_end(), "{example}");
    }
}

#[test]
fn every_setting_is_described_and_has_its_place_among_the_tracefs_files() {
    let text = reference();
    let (manual, files) = text.split_once("## From tracefs").unwrap();
    for name in NAMED.iter().map(|named| named.name).chain(List::ALL.map(List::name)).chain([THREAD_LIST]) {
        assert!(manual.contains(&format!("| `{name}` |")), "{name}");
        assert!(files.contains(name) || name.starts_with("funcgraph-"), "{name}");
    }
}
