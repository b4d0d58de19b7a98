//! The programs in `../shared/cases`, built with no sites. In a static one, libc is traced too.

use crate::{Pair, RECORD, check_rows};
use elftrace_tests::root;

/// Who is shown calling whom.
const CALLERS: [(&str, &str); 14] = [
    ("aligned_tls.c", "bump<inspect"),
    ("backtrace.c", "inner<middle middle<outer outer<main"),
    ("closed_descriptors.c", "leaf<work"),
    ("errno_kept.c", "exchange_errno<check_errno"),
    ("exceptions.cpp", "thrower<rethrower rethrower<catcher catcher<main release<rethrower,thrower"),
    ("fibers.c", "yield_now<fiber_step"),
    ("fork_vfork_exec.c", "leaf<count_leaves by_fork<main by_vfork<main"),
    ("longjmp_loop.c", "bail_out<descend descend<main"),
    ("own_malloc.c", "push_node<build_list"),
    ("signal_storm.c", "note_alarm<on_alarm step<main"),
    ("stack_arguments.c", "spilled<main by_value<main variadic<main realigned<main"),
    ("tail_calls.c", "ping<main"),
    ("thread_cancel.cpp", "never_returns<middle middle<worker release<middle,never_returns,worker"),
    ("thread_churn.c", "leaf<farewell,worker"),
];

/// Checks each case but those that are `left_out`, whose names end so.
fn check_all(compiler: &str, filter: &str, most_levels: usize, left_out: &[&str]) {
    let folder = root().join("../shared/cases");
    let entries = std::fs::read_dir(&folder).expect("../shared/cases");
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    assert!(CALLERS.iter().all(|row| names.iter().any(|name| name == row.0)), "{names:?}");
    names.retain(|name| name.ends_with(".c") || name.ends_with(".cpp"));
    names.retain(|name| !left_out.iter().any(|end| name.ends_with(end)));
    check_rows(&names, |name| {
        let path = folder.join(name);
        let source = std::fs::read_to_string(&path).unwrap();
        let directive = |key| source.lines().find_map(|line| line.strip_prefix(key)).unwrap();
        let compiler = if name.ends_with(".c") { compiler.to_owned() } else { compiler.replace("gcc", "g++") };
        let pair = Pair::build(&format!("{compiler} -O2 {} '{}' -o case", directive("// flags:"), path.display()));
        pair.write("filter", filter);
        pair.assert_unchanged(RECORD, "bin/case", 0);
        pair.assert_calls(directive("// calls:"));
        pair.assert_nesting(CALLERS.iter().find(|row| row.0 == name).map_or("", |row| row.1), most_levels);
    });
}

#[test]
fn with_dynamic_glibc() {
    check_all("gcc", "", 20, &[]);
}

#[test]
fn on_the_general_route() {
    let filter = "trace_clock = mono\nstack_tracer_enabled = 1\n*:traceon\n\
                  [instance some]\n*e*\nmax_graph_depth = 5\n*:stacktrace:3\n\
                  [instance slow]\ntracing_thresh = 50\n[instance counts]\ncurrent_tracer = profile";
    check_all("gcc", filter, 20, &[]);
}

#[test]
fn with_static_glibc() {
    check_all("gcc -static", "", 30, &[]);
}

#[test]
fn with_static_musl() {
    // musl has no C++ library, backtrace(), ucontext, IFUNC or closefrom().
    check_all("musl-gcc -static", "", 20, &[".cpp", "backtrace.c", "fibers.c", "ifunc.c", "closed_descriptors.c"]);
}
