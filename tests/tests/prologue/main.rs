//! `--all`, end to end: sites that no compiler made.

mod files;
mod imports;
mod moved;

use std::collections::BTreeMap;

use elftrace_tests::Scratch;

const SOURCES: &str = "$ROOT/testdata/prologue";

/// Rewrites `program` and runs it with every site on. It must behave as it did. Returns the calls of each function.
#[track_caller]
fn calls(scratch: &Scratch, program: &str) -> BTreeMap<String, u64> {
    scratch.ok(&format!("elftrace rewrite --all {program} -o traced && echo '*' > filter"));
    let expected = scratch.run(&format!("./{program}"));
    assert_eq!(expected.status, 0, "{expected:?}");
    assert_eq!(scratch.run("ELFTRACE_FILTER=filter ELFTRACE_OUT=trace ./traced"), expected);
    scratch.calls_in("trace")
}

/// The kind of each site that `elftrace sites` lists with these arguments.
#[track_caller]
fn kinds(scratch: &Scratch, arguments: &str) -> BTreeMap<String, String> {
    let listing = scratch.json(&format!("elftrace sites --json {arguments}"));
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    listing["sites"].as_array().unwrap().iter().map(|site| (text(&site["function"]), text(&site["kind"]))).collect()
}
