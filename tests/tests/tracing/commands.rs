//! Commands and attributes that work the switch, or limit a function's calls.

use crate::{ALONE, RECORD, Sample, calls};

/// What `race` runs: 8 threads, each with 20,000 rounds of `begin work commit`.
const RACED: u64 = 160_000;

#[test]
fn each_command_does_what_it_says() {
    let rows = [
        // filter, steps, graph
        ("commit:traceoff", "work commit work", "work{ leaf } commit"),
        ("commit:traceoff", "quits leaf", "quits{ commit }"),
        ("commit:traceoff:0", "commit leaf", "commit leaf"),
        ("begin:traceon", "leaf begin leaf", "leaf begin leaf"),
        ("tracing_on = 0\nbegin:traceon", "leaf begin leaf", "begin leaf"),
        ("leaf\ncommit:traceoff\nbegin:traceon", "leaf commit leaf begin leaf", "leaf leaf"),
        ("set_ftrace_notrace = commit\ncommit:traceoff", "leaf commit leaf", "leaf"),
        // A count is used only when the switch changes.
        (
            "commit:traceoff:2\nbegin:traceon",
            "commit commit begin commit begin commit leaf",
            "commit begin commit begin commit leaf",
        ),
        ("begin:traceon:1\ncommit:traceoff", "begin commit begin commit begin", "begin commit begin commit"),
        ("begin:traceon\nbegin:traceoff\ntracing_on = 0", "leaf begin leaf begin", "begin begin"),
        // Each function has its own count, and the last one given holds.
        (
            "[bc]???*:traceoff:1\nleaf:traceon",
            "begin leaf commit leaf begin commit",
            "begin leaf commit leaf begin commit",
        ),
        ("commit:traceoff:0\ncommit:traceoff", "commit leaf", "commit"),
        ("commit:traceoff:3\n!commit:traceoff", "commit leaf", "commit leaf"),
        ("commit:traceoff\n!commit:traceoff:0", "commit leaf", "commit leaf"),
        ("commit:traceoff\n!commit:traceon", "commit leaf", "commit"),
        ("work:#2", "work work work", "work{ leaf } work{ leaf } leaf"),
        ("work:#0", "work", "leaf"),
        ("begin\nwork:#1", "work begin work", "work begin"),
        ("work:#1\ntracing_on = 0\nbegin:traceon", "work begin work work", "begin work{ leaf } leaf"),
        (
            "work:#1\nset_graph_function = quits",
            "work quits quits",
            "quits{ commit work{ leaf } } quits{ commit leaf }",
        ),
        ("work:#1\n!work:#5", "work work", "work{ leaf } work{ leaf }"),
        ("begin:+\ncommit:-", "leaf begin leaf commit leaf begin", "begin leaf commit begin"),
        ("begin:+\ntracing_on = 1", "leaf begin", "leaf begin"),
        ("begin:+#1\ncommit:-#1", "commit begin work commit begin work", "begin work{ leaf } commit"),
        ("begin:+*#3", "leaf begin work work begin leaf", "begin work{ leaf } work"),
        ("begin:+*#0", "leaf begin leaf", "begin"),
        ("leaf\nbegin:+*#2", "work begin work work work", "leaf leaf"),
        ("begin:+*#3", "begin first", "begin first{ middle{ work } }"),
        // A child gets a copy of the counts and of the switch.
        ("work:#2\n!leaf", "work fork work work . work work", "work work work"),
        ("commit:traceoff", "fork commit leaf . begin", "commit begin"),
    ];
    let sample = Sample::build("steps.c");
    for (filter, steps, expected) in rows {
        for way in [ALONE, RECORD] {
            sample.trace_unchanged(way, filter, steps);
            assert_eq!(sample.graph().outline, expected, "{filter:?} on {steps}, {way}");
        }
    }
}

#[test]
fn commands_work_under_every_tracer() {
    let rows = [
        ("begin:+#1\ncommit:-#1", "begin=1 work=2 leaf=2 commit=1"),
        ("begin:+*#3", "begin=1 work=2 leaf=1"),
        ("work\nleaf:#2", "work=4 leaf=2"),
    ];
    let sample = Sample::build("steps.c");
    for tracer in ["function_graph", "function", "profile"] {
        for (filter, expected) in rows {
            let filter = format!("current_tracer = {tracer}\n{filter}");
            sample.trace_unchanged(ALONE, &filter, "work begin work work commit begin work");
            assert_eq!(sample.calls(), calls(expected), "{filter:?}");
        }
    }
}

#[test]
fn counts_are_used_up_exactly_by_racing_threads() {
    let sample = Sample::build("steps.c");
    for tracer in ["function_graph", "function", "profile"] {
        let traced = |filter: &str| {
            sample.trace_unchanged(RECORD, &format!("current_tracer = {tracer}\n{filter}"), "race");
            sample.calls()
        };
        let expected = format!("begin=1 work=100000 leaf={RACED} commit=77777");
        assert_eq!(traced("begin:#1\nwork:#100000\ncommit:#77777"), calls(&expected), "{tracer}");
        assert_eq!(traced("!begin\nbegin:+*#300000").values().sum::<u64>(), 300_000, "{tracer}");
    }
}
