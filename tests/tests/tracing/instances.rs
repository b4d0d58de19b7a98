//! Instances.

use crate::{ALONE, RECORD, Sample, calls};
use elftrace_tests::Graph;

impl Sample {
    /// The graphs of the top instance, of `a` and of `b`.
    fn outlines(&self) -> [String; 3] {
        ["", "--instance a", "--instance b"]
            .map(|which| Graph::parse(&self.ok(&format!("elftrace show {which}"))).outline)
    }
}

#[test]
fn each_instance_has_its_own_filter_and_switch() {
    let rows = [
        // the lines of the top instance, of a and of b; steps; their graphs
        (["work", "leaf", "work leaf"], "work", ["work", "leaf", "work{ leaf }"]),
        (
            ["", "commit:traceoff", "commit:+"],
            "begin commit leaf",
            ["begin commit leaf", "begin commit", "commit leaf"],
        ),
        (
            ["work:#1\nbegin", "work:#2\nbegin", "begin:+*#1"],
            "begin work work work",
            ["begin work", "begin work work", "begin work"],
        ),
        (
            ["max_graph_depth = 1", "set_graph_function = work", "set_graph_notrace = work"],
            "quits",
            ["quits", "work{ leaf }", "quits{ commit }"],
        ),
        (["leaf", "tracing_thresh = 200000", "nap"], "slow", ["leaf leaf leaf", "slow{ nap }", "nap"]),
        (
            ["catches work", "jumps leaf", "leaf"],
            "catches leaf",
            ["catches{ work }", "jumps{ leaf } leaf", "leaf leaf"],
        ),
        (
            ["leaf", "set_ftrace_pid = other", "begin"],
            "begin thread =other leaf . fork begin .",
            ["leaf", "leaf", "begin begin"],
        ),
        // Tail calls from a function of one instance to one of another.
        (
            ["first leaf", "middle leaf", "middle work"],
            "first leaf",
            ["first{ leaf } leaf", "middle{ leaf } leaf", "middle{ work }"],
        ),
        (
            ["middle", "first", "first work"],
            "first first",
            ["middle middle", "first first", "first{ work } first{ work }"],
        ),
        (["first", "set_graph_notrace = middle\nleaf", "leaf"], "first work", ["first", "leaf", "leaf leaf"]),
    ];
    let sample = Sample::build("steps.c");
    for ([top, a, b], steps, expected) in rows {
        let filter = format!("{top}\n[instance a]\n{a}\n[instance b]\n{b}");
        for way in [ALONE, RECORD] {
            sample.trace_unchanged(way, &filter, steps);
            assert_eq!(sample.outlines(), expected, "{filter:?} on {steps}, {way}");
        }
    }
}

#[test]
fn one_function_is_in_every_tracer_at_once_and_each_has_its_own_rings() {
    let filter = "work\n[instance calls]\ncurrent_tracer = function\nwork\nbuffer_size_kb = 16\n\
                  [instance counts]\ncurrent_tracer = profile\nwork leaf\n[instance none]\ncurrent_tracer = nop";
    let sample = Sample::build("steps.c");
    for way in [ALONE, RECORD] {
        sample.trace_unchanged(way, filter, "race");
        let info = |name: &str| sample.json(&format!("elftrace info --json --instance {name}"));
        let numbers = |name| ["events", "lost"].map(|key| info(name)[key].as_u64().unwrap());
        assert_eq!((sample.calls(), sample.info(["events", "lost"])), (calls("work=160000"), [320_000, 0]));
        assert_eq!(sample.calls_in("--instance counts"), calls("work=160000 leaf=160000"));
        let [events, lost] = numbers("calls");
        assert_eq!((events + lost, lost > 0), (160_000, way == ALONE));
        assert_eq!(numbers("none"), [0, 0]);
        assert_eq!(info("calls")["tracer"], "function");
        assert_eq!(info("calls")["instances"], serde_json::json!(["calls", "counts", "none"]));
    }
    let unknown = sample.run("elftrace report --instance cals");
    let message = "elftrace: elftrace.data: has no instance 'cals'; it has calls, counts, none\n";
    assert_eq!((unknown.status, unknown.stderr.as_str()), (1, message));
}

#[test]
fn lines_on_the_command_line_start_in_the_top_instance() {
    let sample = Sample::build("steps.c");
    sample.write("filter", "[instance a]\nleaf");
    sample.ok("elftrace record -f filter -F work -F '[instance b]' -F begin -- ./traced begin work");
    assert_eq!(sample.outlines(), ["work", "leaf", "begin"]);
}
