//! `elftrace.h`: the switch, markers and `ELFTRACE_NOTRACE`.

use crate::{ALONE, INSTALL, RECORD, Sample};

fn build(compiler: &str) -> Sample {
    Sample::from_command(&format!(
        "elftrace install-runtime rt && export PKG_CONFIG_PATH=rt/lib/pkgconfig && \
         {compiler} -O1 -fno-inline -Wall -Wextra -Wpedantic -Werror $(pkg-config --cflags elftrace) -c $S/api.c && \
         recordmcount api.o && g++ api.o $(pkg-config --libs elftrace) -o traced"
    ))
}

#[test]
fn the_header_serves_c_and_cpp() {
    let compilers = [
        "gcc -std=c99 -pg",
        "gcc -fpatchable-function-entry=5",
        "clang -std=c11 -pg -mfentry",
        "g++ -x c++ -std=c++11 -pg -mfentry",
        "clang++ -x c++ -fpatchable-function-entry=5",
    ];
    for (compiler, way) in compilers.into_iter().zip([ALONE, RECORD].into_iter().cycle()) {
        let sample = build(compiler);
        assert_eq!(sample.ok("./traced"), "0 0 0\n", "{compiler}");
        assert_eq!(sample.trace(way, "", "").stdout, "1 0 1\n", "{compiler}");
        let expected = "main{ first /* warm */ switch_off second{ /* item 7 */ } }";
        assert_eq!(sample.graph().outline, expected, "{compiler}");
    }
}

#[test]
fn the_program_can_switch_on_a_trace_that_starts_off() {
    let sample = build("gcc -pg -mfentry");
    assert_eq!(sample.trace(ALONE, "tracing_on = 0", "").stdout, "0 0 1\n");
    assert_eq!(sample.graph().outline, "second{ /* item 7 */ }");
}

#[test]
fn markers_show_under_the_function_and_nop_tracers() {
    let sample = build("gcc -pg -mfentry");
    for tracer in ["function", "nop"] {
        sample.trace(ALONE, &format!("current_tracer = {tracer}"), "");
        let markers = sample.ok("elftrace show | grep -o 'tracing_mark_write.*'");
        assert_eq!(markers, "tracing_mark_write: warm\ntracing_mark_write: item 7\n", "{tracer}");
    }
}

#[test]
fn a_marker_stays_on_one_line_and_a_long_one_is_cut() {
    let sample = build("gcc -pg -mfentry");
    sample.trace(ALONE, "", r#"$'two\nlines\e\n' '' $(printf %05000d 0)"#);
    let expected = format!(r"main{{ /* two\x0alines\x1b */ /*  */ /* {} */ first", "0".repeat(1024));
    assert_eq!(sample.graph().outline[..expected.len()], expected);
}

#[test]
fn a_rewritten_program_keeps_its_markers() {
    let sample = Sample::from_command(&format!(
        "{INSTALL} && gcc -O1 -fno-inline -pg -mfentry $S/api.c -lelftrace -o traced && elftrace rewrite traced"
    ));
    assert_eq!(sample.trace(ALONE, "", "").stdout, "1 0 1\n");
    assert_eq!(sample.graph().outline, "main{ first /* warm */ switch_off second{ /* item 7 */ } }");
}
