//! Moved instructions do their work, and each call counts once.

use elftrace_tests::Scratch;

use crate::{SOURCES, calls, kinds};

const FUNCTIONS: [&str; 23] = [
    "plain",
    "after_endbr",
    "rip_load",
    "rip_with_immediate",
    "rip_lea",
    "rip_vector",
    "short_branch",
    "near_branch",
    "hinted_branch",
    "short_jump",
    "loop_instruction",
    "jrcxz_instruction",
    "tail_call",
    "tail_call_through_pointer",
    "direct_call",
    "rip_call",
    "register_call",
    "memory_call",
    "call_that_returns_early",
    "loop_at_entry",
    "loop_at_second_instruction",
    "hops_forward",
    "hops_back",
];

#[test]
fn each_kind_of_instruction_moves() {
    let scratch = Scratch::default();
    for flags in ["-pie", "-no-pie", "-static"] {
        let list = FUNCTIONS.join(",");
        scratch.ok(&format!("gcc -O2 {flags} -DFUNCTIONS={list} -I {SOURCES} {SOURCES}/moved.[cs] -o program"));
        let calls = calls(&scratch, "program");
        for (name, count) in
            FUNCTIONS.map(|name| (name, 100)).into_iter().chain([("twice", 300), ("checked_twice", 400)])
        {
            assert_eq!(calls.get(name), Some(&count), "{name} {flags}");
        }
    }
}

#[test]
fn exceptions_pass_through_moved_calls() {
    let scratch = Scratch::default();
    for compiler in ["g++ -O2", "clang++ -O2", "g++ -O2 -static", "g++ -Os -fnon-call-exceptions"] {
        scratch.ok(&format!("{compiler} {SOURCES}/throws.cc -o program"));
        let calls = calls(&scratch, "program");
        assert_eq!([calls["catcher"], calls["cleaner"], calls["thrower"]], [100, 100, 200], "{compiler}");
    }
}

#[test]
fn compilers_sites_come_first() {
    let cases = [
        ("gcc -pg -mfentry", "fentry"),
        ("gcc -pg", "mcount"),
        ("gcc -fpatchable-function-entry=7,5", "patchable"),
        ("clang -fxray-instrument -fxray-instruction-threshold=1", "xray"),
        ("clang -fxray-instrument -fxray-instruction-threshold=1 -fcf-protection", "xray"),
    ];
    let scratch = Scratch::default();
    for (compiler, kind) in cases {
        scratch.ok(&format!("{compiler} -O2 {SOURCES}/imports.c -o program"));
        let (plain, all) = (kinds(&scratch, "program"), kinds(&scratch, "--all program"));
        assert_eq!([&plain["by_tail_call"], &all["by_tail_call"]], [kind; 2], "{compiler}");
        assert_eq!((plain.get("_init"), all["_init"].as_str()), (None, "prologue"), "{compiler}");
        assert_eq!(calls(&scratch, "program")["by_tail_call"], 75, "{compiler}");
    }
}
