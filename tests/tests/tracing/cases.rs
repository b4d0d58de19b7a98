//! The programs in `../shared/cases`, each of which breaks some other way of tracing.

use crate::{ALONE, RECORD, Sample};
use elftrace_tests::root;
use std::path::PathBuf;

/// The most levels that a case's graph may have, and who is shown calling whom.
const NESTING: [(&str, usize, &str); 14] = [
    ("aligned_tls.c", 4, "bump<inspect"),
    ("backtrace.c", 5, "inner<middle middle<outer outer<main"),
    ("closed_descriptors.c", 3, "leaf<work"),
    ("errno_kept.c", 3, "exchange_errno<check_errno"),
    ("exceptions.cpp", 6, "thrower<rethrower rethrower<catcher catcher<main release<rethrower,thrower"),
    ("fibers.c", 5, "yield_now<fiber_step fiber_main<run_rounds"),
    ("fork_vfork_exec.c", 4, "leaf<count_leaves by_fork<main by_vfork<main"),
    ("longjmp_loop.c", 3, "bail_out<descend descend<main afterwards<main"),
    ("own_malloc.c", 8, "push_node<build_list"),
    ("signal_storm.c", 5, "note_alarm<on_alarm step<main"),
    ("stack_arguments.c", 3, "spilled<main by_value<main variadic<main realigned<main"),
    ("tail_calls.c", 3, "pong<ping ping<main"),
    ("thread_cancel.cpp", 5, "never_returns<middle middle<worker worker<- release<middle,never_returns,worker"),
    ("thread_churn.c", 2, "worker<- farewell<- leaf<farewell,worker"),
];
/// For a case that the table does not name.
const USUAL_LEVELS: usize = 5;

pub struct Case {
    pub path: PathBuf,
    pub flags: String,
    pub calls: String,
}

impl Case {
    pub fn read(name: &str) -> Self {
        let path = root().join("../shared/cases").join(name);
        let source = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let directive = |key| source.lines().find_map(|line| line.strip_prefix(key)).unwrap().to_owned();
        Self { path, flags: directive("// flags:"), calls: directive("// calls:") }
    }

    /// `compiler` is the one for C.
    pub fn compiler(&self, compiler: &str) -> String {
        let is_c = self.path.extension().unwrap() == "c";
        if is_c { compiler.to_owned() } else { compiler.replace("gcc", "g++").replace("clang", "clang++") }
    }

    /// Traces the built case, and checks all that `tracer` can show.
    #[track_caller]
    pub fn check(&self, sample: &Sample, way: &str, tracer: &str, build: &str) {
        let name = self.path.file_name().unwrap().to_str().unwrap();
        let case = format!("{name}, {build}, {tracer}, {way}");
        let expected = sample.run("./plain");
        assert_eq!(expected.status, 0, "untraced {case}: {expected:?}");
        let size = if way == ALONE { "buffer_size_kb = 65536" } else { "" };
        assert_eq!(sample.trace(way, &format!("current_tracer = {tracer}\n{size}"), ""), expected, "{case}");
        if tracer == "nop" {
            return assert_eq!(sample.info(["events", "lost"]), [0, 0], "{case}");
        }
        sample.assert_calls(&self.calls, &case);
        if tracer == "function_graph" {
            let (_, levels, callers) = NESTING.into_iter().find(|row| row.0 == name).unwrap_or(("", USUAL_LEVELS, ""));
            let graph = sample.graph();
            graph.assert_callers(callers, &case);
            assert!(graph.levels <= levels, "{} levels in {case}", graph.levels);
        }
    }
}

/// The oracle is linked without `sites`, since `-pg` would have it write a profile.
fn check_all(compiler: &str, sites: &str, runs: &[(&str, &str)]) {
    let folder = std::fs::read_dir(root().join("../shared/cases")).expect("../shared/cases");
    let mut names: Vec<_> = folder.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.retain(|name| name.ends_with(".c") || name.ends_with(".cpp"));
    assert!(NESTING.iter().all(|row| names.iter().any(|name| name == row.0)), "{names:?}");
    // Every case runs, so that one failure hides no other.
    names.retain(|name| {
        let check = || {
            let case = Case::read(name);
            let (cc, source) = (format!("{} -O2 {}", case.compiler(compiler), case.flags), case.path.display());
            let sample = Sample::from_command(&format!(
                "{cc} {sites} -c '{source}' -o case.o && {cc} case.o -o plain && \
                 {cc} {sites} case.o -o traced && elftrace rewrite traced"
            ));
            runs.iter().for_each(|(way, tracer)| case.check(&sample, way, tracer, &format!("{cc} {sites}")));
        };
        std::panic::catch_unwind(check).is_err()
    });
    assert!(names.is_empty(), "failed: {names:?}");
}

#[test]
fn with_gcc_and_fentry() {
    check_all("gcc", "-pg -mfentry", &[(ALONE, "function_graph"), (RECORD, "profile")]);
}

#[test]
fn with_gcc_and_mcount() {
    check_all("gcc", "-pg", &[(RECORD, "function_graph"), (ALONE, "function")]);
}

#[test]
fn with_clang_and_patchable_entries() {
    check_all("clang", "-fpatchable-function-entry=5", &[(RECORD, "function_graph"), (ALONE, "profile")]);
}
