//! The filter file.

use crate::{ALONE, RECORD, Sample, calls};

pub const WHOLE_TREE: &str = "main{ handle{ parse{ read_a read_b } take_lock{ spin } reply } read_a }";

#[test]
fn each_rule_selects_what_it_says() {
    let rows = [
        ("", WHOLE_TREE),
        ("# nothing but a comment\nbuffer_size_kb = 64", WHOLE_TREE),
        ("parse # why", "parse"),
        ("re*", "read_a read_b reply read_a"),
        ("read_?", "read_a read_b read_a"),
        ("read_[b-z]", "read_b"),
        ("re*\n!read_a", "read_b reply"),
        ("!read_a\nread_*", "read_a read_b read_a"),
        ("!re*", "main{ handle{ parse take_lock{ spin } } }"),
        ("set_ftrace_filter = main spin", "main{ spin }"),
        ("s*:mod:traced", "spin"),
        ("set_ftrace_notrace = *_lock re*\n*", "main{ handle{ parse spin } }"),
        ("set_graph_function = parse take_lock", "parse{ read_a read_b } take_lock{ spin }"),
        ("set_graph_function = parse\nread_a", "read_a"),
        ("max_graph_depth = 1", "main"),
        ("max_graph_depth = 2", "main{ handle read_a }"),
        ("max_graph_depth = 2\n!main\n!handle", "parse{ read_a read_b } take_lock{ spin } reply read_a"),
        ("max_graph_depth = 2\nset_graph_function = handle", "handle{ parse take_lock reply }"),
        ("tracing_on = 0", ""),
    ];
    let sample = Sample::build("tree.c");
    for (filter, expected) in rows {
        for way in [ALONE, RECORD] {
            sample.trace_unchanged(way, filter, "");
            assert_eq!(sample.graph().outline, expected, "{filter:?}, {way}");
        }
    }
}

#[test]
fn the_selection_holds_for_every_tracer() {
    let sample = Sample::build("tree.c");
    for (tracer, events) in [("function_graph", 6), ("function", 3), ("profile", 0), ("nop", 0)] {
        let expected = if tracer == "nop" { "" } else { "read_a=2 reply=1" };
        sample.trace_unchanged(ALONE, &format!("current_tracer = {tracer}\nre*\nset_ftrace_notrace = *_b"), "");
        assert_eq!((sample.calls(), sample.info(["events"])), (calls(expected), [events]), "{tracer}");
        assert_eq!(sample.ok("elftrace show | sed -n 1p"), format!("# tracer: {tracer}\n"));
    }
}

#[test]
fn files_as_editors_save_them_read_like_the_clean_one() {
    let sample = Sample::build("tree.c");
    let saved = [
        "max_graph_depth = 1\nre*\nparse\n!reply\n",
        "max_graph_depth = 1\r\nre*\r\nparse\r\n!reply\r\n",
        "\u{feff}max_graph_depth = 1\nre*\nparse\n!reply",
        "\n\n  max_graph_depth=1 \n\n\tre*\t\n \nparse\u{a0}\n !reply  \n\n",
    ];
    for filter in saved {
        for way in [ALONE, RECORD] {
            sample.trace_unchanged(way, filter, "");
            assert_eq!(sample.graph().outline, "parse read_a", "{filter:?}, {way}");
        }
    }
}

#[test]
fn a_typo_is_warned_of_and_traces_nothing() {
    let sample = Sample::build("tree.c");
    for way in [ALONE, RECORD] {
        let outcome = sample.trace(way, "\nhandel", "");
        assert_eq!((outcome.status, outcome.stderr.lines().count()), (0, 1), "{outcome:?}");
        for part in ["elftrace: filter: ", "line 2", "warning", "handel", "handle"] {
            assert!(outcome.stderr.contains(part), "{part} in {outcome:?}");
        }
        assert_eq!(sample.info(["events"]), [0]);
    }
}

#[test]
fn a_bad_filter_runs_untraced_but_record_refuses_first() {
    let rows = [
        ("printf 'main\\r\\ncurent_tracer = nop' > filter", "line 2: unknown setting 'curent_tracer'"),
        ("printf '\\n\\ncurrent_tracer = fast' > filter", "line 3: current_tracer cannot be 'fast'"),
        ("echo 'buffer_size_kb = lots' > filter", "line 1: buffer_size_kb cannot be 'lots'"),
        ("echo main:bogus > filter", "line 1: unknown command ':bogus'"),
        ("printf '\\377\\376m\\0a\\0' > filter", "line 1: this is not plain text"),
        ("rm filter", "No such file or directory"),
        ("mkdir filter", "Is a directory"),
    ];
    let sample = Sample::build("tree.c");
    let untraced = sample.ok("./plain");
    for (make, cause) in rows {
        sample.ok(make);
        let (alone, recorded) = (sample.run(ALONE), sample.run(RECORD));
        assert_eq!((alone.status, &alone.stdout), (0, &untraced), "{make}");
        assert_eq!((recorded.status, recorded.stdout.as_str()), (1, ""), "{make}");
        for stderr in [alone.stderr, recorded.stderr] {
            assert!(stderr.starts_with(&format!("elftrace: filter: {cause}")), "{make}: {stderr}");
            assert_eq!(stderr.lines().count(), 1, "{make}: {stderr}");
        }
        assert!(!sample.path("elftrace.data").exists(), "{make}");
    }
}

#[test]
fn lines_on_the_command_line_follow_the_file() {
    let sample = Sample::build("tree.c");
    sample.ok("printf 're*' > filter; elftrace record -f filter -F '!read_a' -F spin -- ./traced");
    assert_eq!(sample.graph().outline, "read_b spin reply");
    let refused = sample.run("elftrace record -F 'overwrite = 2' -- ./traced");
    assert_eq!((refused.status, refused.stdout.as_str()), (1, ""));
    assert!(refused.stderr.starts_with("elftrace: -F \"overwrite = 2\": "), "{refused:?}");
}
