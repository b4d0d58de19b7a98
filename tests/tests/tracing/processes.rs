//! Which processes share a trace.

use crate::{ALONE, AWAIT, RECORD, Sample, calls};

#[test]
fn one_trace_holds_the_whole_tree_and_a_rerun_replaces_it() {
    let sample = Sample::build("family.c");
    let expected = calls("main=3 in_parent=2 in_fork=1 in_exec=2 in_daemon=1");
    for tracer in ["function_graph", "function", "profile"] {
        sample.write("filter", format!("current_tracer = {tracer}"));
        for way in [ALONE, ALONE, RECORD, RECORD] {
            assert_eq!(sample.ok(way), "done\n");
            assert_eq!((sample.calls(), sample.info(["processes"])), (expected.clone(), [5]), "{tracer}, {way}");
        }
    }
}

#[test]
fn the_trace_goes_where_it_is_told() {
    let sample = Sample::build("family.c");
    sample
        .ok(&format!("mkdir 'a b' && ELFTRACE_OUT='a b/alone' {ALONE} && elftrace record -o 'a b/recorded' ./traced"));
    assert_eq!(sample.ok("ls -A . 'a b'"), ".:\na b\nfilter\nplain\ntraced\n\na b:\nalone\nrecorded\n");
    for name in ["alone", "recorded"] {
        assert_eq!(sample.json(&format!("elftrace info 'a b/{name}' --json"))["processes"], 5, "{name}");
    }
}

#[test]
fn programs_that_run_side_by_side_share_a_trace() {
    let sample = Sample::build("load.c");
    sample.ok(&format!(
        "{AWAIT}; {ALONE} tick=100 ready wait & await 'test -e ready'; first=$!; \
         for _ in 1 2 3 4; do {ALONE} tock=100 & others+=\" $!\"; done; wait $others; touch go; wait $first"
    ));
    sample.assert_calls("main=5 tick=100 tock=400", "side by side");
    assert_eq!(sample.info(["processes", "lost"]), [5, 0]);
}

#[test]
fn record_follows_a_script_into_traceable_programs() {
    let sample = Sample::build("load.c");
    sample.write("script", "#!/bin/sh\n./traced tick=3\n./plain tick=5\n./traced tock=4\n");
    sample.ok("chmod +x script && elftrace record -F 't?ck' ./script");
    assert_eq!(sample.calls(), calls("tick=3 tock=4"));
}

#[test]
fn a_file_that_is_no_trace_is_never_overwritten() {
    let sample = Sample::build("tree.c");
    sample.write("elftrace.data", "a week of notes");
    for (way, status) in [(ALONE, 0), (RECORD, 1)] {
        let outcome = sample.run(way);
        assert_eq!(outcome.status, status, "{outcome:?}");
        assert!(outcome.stderr.starts_with("elftrace: elftrace.data: exists and is not a trace"), "{outcome:?}");
        assert_eq!(sample.read("elftrace.data"), b"a week of notes");
    }
}
