//! Every view of the checked-in traces of each format, to the space. `INSTA_UPDATE=always cargo test` updates the text.

use elftrace_tests::{Scratch, root};

pub const TRACES: [&str; 10] = [
    "function_graph.rings",
    "function_graph.recording",
    "function.rings",
    "function.recording",
    "profile.rings",
    "profile.recording",
    "function_graph.frames",
    "function.frames",
    "profile.frames",
    "pages.frames",
];

/// Puts a checked-in trace at `elftrace.data`.
pub fn unpack(scratch: &Scratch, name: &str) {
    let version = if name.ends_with(".frames") { 2 } else { 1 };
    scratch.ok(&format!("gzip -dc $ROOT/testdata/tracing/v{version}/{name}.gz > elftrace.data"));
}

#[test]
fn views_match() {
    let scratch = Scratch::default();
    for name in TRACES {
        unpack(&scratch, name);
        let mut text = String::new();
        let views = ["show", "show --last 3", "report", "report --json", "info", "info --json"];
        // That one is long.
        let views = views.into_iter().skip((name == "pages.frames").into());
        for view in views.chain((name == "function_graph.frames").then_some("show --snapshot")) {
            text += &format!("$ elftrace {view}\n{}\n", scratch.ok(&format!("elftrace {view} 2>&1")));
        }
        let folder = root().join("testdata/tracing/golden");
        insta::with_settings!({ snapshot_path => folder, prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(name, text);
        });
    }
}

/// `testdata/tracing/v1/tree.gz` is `tree.c` with the runtime that writes those traces.
#[test]
fn a_program_with_the_first_runtime_is_still_recorded_and_read() {
    let sample = crate::Sample::from_command("gzip -dc $S/v1/tree.gz > traced; chmod +x traced; cp traced plain");
    for way in [crate::ALONE, crate::RECORD] {
        sample.trace_unchanged(way, "", "");
        assert_eq!(sample.graph().outline, crate::filter::WHOLE_TREE, "{way}");
    }
    assert_eq!(sample.ok("elftrace sites traced | grep -c patchable"), "8\n");
    sample.ok("elftrace rewrite traced && cmp traced plain");
}
