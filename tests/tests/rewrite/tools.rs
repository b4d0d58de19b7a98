//! The output goes through the tools that its input would.

use crate::{LAYOUTS, Pair};

#[test]
fn it_traces_after_strip() {
    let tools = ["strip", "strip --strip-debug", "llvm-strip", "eu-strip", "objcopy"];
    let others = [
        "gcc -pg -mfentry -fuse-ld=gold -DBSS_BYTES=4000000",
        "gcc -pg -mfentry -fuse-ld=mold",
        "gcc -pg -static -fuse-ld=lld",
        "gcc -pg -static-pie -Wl,-z,pack-relative-relocs",
    ];
    for compiler in LAYOUTS.into_iter().chain(others) {
        let pair = Pair::build(&format!("{compiler} -g"), "calls.c");
        // llvm-strip 14 cannot read a static glibc program as GNU ld links it.
        for tool in tools.into_iter().filter(|&tool| (compiler, tool) != ("gcc -pg -mfentry -static", "llvm-strip")) {
            let name = tool.replace(' ', "");
            assert_eq!(pair.ok(&format!("cp new {name} && {tool} ./{name} 2>&1")), "", "{tool} after {compiler}");
            pair.assert_traces(&name, "work", 177);
        }
    }
}

#[test]
fn exceptions_work_after_strip() {
    let pair = Pair::build("g++ -pg -mfentry -static", "throw.cc");
    pair.ok("strip new");
    pair.assert_traces("new", "work", 12);
}

/// Stops in the third nested call of `work`, with tracing on, and returns the backtrace and any warnings.
fn backtrace(pair: &Pair, program: &str) -> String {
    pair.ok(&format!(
        ": > filter; gdb -nx -batch -ex 'set environment ELFTRACE_FILTER=filter' \
         -ex 'break calls.c:16 if n == 8' -ex run -ex bt -ex kill ./{program} 2>&1"
    ))
}

#[track_caller]
fn assert_whole_stack(text: &str) {
    let frames: Vec<&str> = text.lines().filter(|line| line.starts_with('#')).collect();
    let with_source: Vec<&&str> = frames.iter().filter(|frame| frame.contains("calls.c:")).collect();
    let expected = ["work (n=8)", "work (n=9)", "work (n=10)", "main ("];
    assert_eq!(with_source.len(), expected.len(), "{text}");
    assert!(with_source.iter().zip(expected).all(|(frame, call)| frame.contains(call)), "{text}");
    assert!(frames.iter().any(|frame| frame.contains("elftrace_thunks")), "{text}");
    assert!(!text.contains("??") && !text.contains("section"), "{text}");
}

#[test]
fn gdb_breaks_and_unwinds_through_thunks() {
    for compiler in LAYOUTS {
        let pair = Pair::from_command(&format!("{compiler} -g -O0 $S/calls.c -o old"));
        assert_whole_stack(&backtrace(&pair, "new"));
    }
}

#[test]
fn gdb_breaks_at_a_function_where_it_did_before() {
    for compiler in ["gcc -pg -mfentry", "gcc -pg -static"] {
        let pair = Pair::from_command(&format!("{compiler} -g -O1 $S/calls.c -o old"));
        let session = |program| {
            pair.ok(&format!("gdb -nx -batch -ex 'break work' -ex run -ex bt ./{program} 2>&1 | grep -o 'work (.*'"))
        };
        assert!(session("old").contains("calls.c:"), "{compiler}");
        assert_eq!(session("new"), session("old"), "{compiler}");
    }
}

#[test]
fn gdb_reads_debug_information_that_was_split_off() {
    for compiler in ["gcc -pg -mfentry", "gcc -pg -mfentry -static"] {
        let pair = Pair::from_command(&format!("{compiler} -g -O0 $S/calls.c -o old"));
        let split = "objcopy --only-keep-debug new new.debug && objcopy --strip-all --add-gnu-debuglink=new.debug new";
        assert_eq!(pair.ok(&format!("({split}) 2>&1")), "");
        assert_whole_stack(&backtrace(&pair, "new"));
        let build_id = |file| pair.ok(&format!("readelf -n {file} | grep 'Build ID'"));
        assert_eq!(build_id("new"), build_id("old"));
    }
}

#[test]
fn kept_relocations_name_the_same_symbols() {
    let pair = Pair::build("gcc -pg -mfentry -Wl,--emit-relocs", "calls.c");
    let targets = |file| pair.ok(&format!("readelf -rW {file} | awk '/R_X86/ && $5 !~ /^\\./ {{ print $1, $3, $5 }}'"));
    assert!(targets("old").contains("work"));
    assert_eq!(targets("new"), targets("old"));
}
