//! `--source`.

use super::body;
use crate::{ALONE, INSTALL, Sample};

const REWRITE: &str = "$CC main.o parts.o -o plain && elftrace rewrite plain -o traced";

fn traced(compiler: &str, finish: &str, filter: &str) -> Sample {
    let compile = "$CC -fpatchable-function-entry=5 -c $S/sources/main.c $S/sources/lib/parts.c";
    let sample = Sample::from_command(&format!("{INSTALL} && CC='{compiler}' && {compile} && {finish}"));
    assert_eq!(sample.trace(ALONE, filter, "").status, 0);
    sample.ok("rm -f traced plain *.o");
    sample
}

#[test]
fn a_trace_gives_each_function_its_file_and_line_without_the_program() {
    let linked = "recordmcount main.o parts.o && $CC main.o parts.o rt/lib/*.o -o traced";
    let stripped = "recordmcount main.o parts.o && $CC main.o parts.o -o plain && strip -g plain \
                    && elftrace rewrite plain -o traced";
    let builds = [
        ("gcc -g -O1", REWRITE, ""),
        ("gcc -g1 -O2 -gdwarf-4", REWRITE, "current_tracer = function"),
        ("clang -g -O1", REWRITE, ""),
        ("clang -g -O1", linked, ""),
        ("gcc -g -O1", stripped, ""),
    ];
    let places = [
        ("main", "main.c:3"),
        ("starts_inlined", "lib/parts.c:8"),
        ("local", "lib/parts.c:5"),
        ("twice", "include/twice.h:1"),
        ("large", "lib/parts.c:11"),
    ];
    let folder = elftrace_tests::root().join("testdata/tracing/sources");
    for (compiler, finish, filter) in builds {
        let outcome = traced(compiler, finish, filter).run("elftrace show --source");
        assert_eq!(outcome.stderr, "", "{compiler}");
        for (name, place) in places {
            let line = body(&outcome.stdout).find(|line| line.contains(&format!(" {name}"))).unwrap();
            assert!(line.ends_with(&format!(" /* {}/{place} */", folder.display())), "{compiler}, {finish}: {line}");
        }
    }
}

#[test]
fn a_trace_with_no_lines_says_so_once() {
    let sample = traced("gcc -O1", REWRITE, "");
    for options in ["", "--follow"] {
        let outcome = sample.run(&format!("elftrace show --source {options}"));
        assert_eq!((outcome.status, outcome.stderr.lines().count()), (0, 1), "{outcome:?}");
        assert!(outcome.stderr.contains("no source lines; compile with -g"), "{outcome:?}");
        assert!(outcome.stdout.contains("main() {\n") && outcome.stdout.contains("local() { /* parts.c */\n"));
    }
}

#[test]
fn a_name_that_stands_for_several_functions_is_marked() {
    let sample = Sample::from_command(
        "printf 'void f(int) {}\\nvoid f(char) {}\\nint main() { f(1); }\\n' > a.cc \
         && g++ -g -fpatchable-function-entry=5 a.cc -o plain && elftrace rewrite plain -o traced",
    );
    sample.trace_unchanged(ALONE, "", "");
    let text = sample.ok("elftrace show --source");
    assert!(text.contains("/a.cc:3 */\n") && text.contains("/a.cc:1, or a namesake */\n"), "{text}");
}
