//! The programs in `testdata/unbroken` that do unusual things with stacks, threads, processes and code.

use crate::{ALONE, Pair, RECORD, check_rows};

const C: &[&str] = &["gcc", "gcc -static", "musl-gcc -static"];

/// Builds `source` with each of `compilers`, and checks its behaviour, its counts and its graph.
#[track_caller]
fn check(source: &str, compilers: &[&str], calls: &str, callers: &str, most_levels: usize) {
    check_rows(compilers, |compiler| {
        let pair = Pair::build(&format!("{compiler} -O2 -pthread $S/{source} -o program"));
        pair.assert_unchanged(RECORD, "bin/program", 0);
        pair.assert_calls(calls);
        pair.assert_nesting(callers, most_levels);
    });
}

#[test]
fn fibers_that_are_copied_on_and_off_one_stack() {
    let calls = "fiber_main=4 nested=500 yield_now=200 resume=204";
    check("copied_fibers.c", &["gcc", "gcc -static"], calls, "yield_now<nested resume<main", 20);
}

#[test]
fn coroutines() {
    check("coroutines.cpp -std=c++20", &["g++", "clang++"], "checked=10000 drive=2", "", 10);
}

#[test]
fn a_loop_of_tail_calls() {
    let calls = "first=1000001 second=1000000 third=1000000";
    check("tail_loop.c", &["gcc", "clang -Os"], calls, "first<worker second<first third<second", 5);
}

#[test]
fn a_conservative_garbage_collector() {
    let calls = "worker=3 hold=3000 collect=30 allocate=12000";
    check("collector.c -l:libgc.a", &["gcc"], calls, "hold<hold,worker collect<hold allocate<collect,hold", 130);
}

#[test]
fn the_smallest_stacks_and_their_overflow() {
    check("small_stacks.c -Wl,-z,now", C, "worker=8 on_overflow=8 leaf=32000", "leaf<on_overflow,worker", 2000);
}

#[test]
fn other_ways_to_start_a_process() {
    let calls = "by_spawn=3 spawned=1 by_popen=1 cloned=2 in_daemon=1 late_thread=1 leaf=5";
    check("processes.c", C, calls, "leaf<cloned,late_thread,main,spawned by_spawn<main by_daemon<main", 20);
}

#[test]
fn constructors_and_destructors() {
    let calls = "first=1 last=1 at_exit=1 Object::Object=3 Object::~Object=3 note=9";
    check("lifetime.cpp", &["g++", "g++ -static"], calls, "note<Object::Object,Object::~Object,at_exit,first,last", 20);
}

#[test]
fn unusual_calling_conventions() {
    let calls = "microsoft=1000 preserves_all=1000 preserves_most=1000 in_registers=1000 in_scratch=1000 \
                 use_callee_pops=1000 on_odd_stack=1000";
    let callers = "microsoft<main in_registers<main in_scratch<use_scratch use_scratch<main use_odd_stack<main";
    check("conventions.c", &["clang"], calls, callers, 5);
}

#[test]
fn functions_that_read_their_return_address() {
    let calls = "at_once=3 after_a_call=1 from_a_large_frame=1 by_tail_call=1 next_symbol=1 leaf=3";
    check("return_address.c", &["gcc", "gcc -O2 -fno-plt -fno-omit-frame-pointer", "clang"], calls, "", 5);
}

#[test]
fn data_among_code() {
    let calls = "from_typed_table=16 from_padding=16";
    check("data_in_code.c", &["gcc", "gcc -fno-plt -no-pie"], calls, "from_padding<main", 5);
}

#[test]
fn ten_million_jumps_take_no_memory() {
    let pair = Pair::build("gcc -O2 $S/jumps.c -o program");
    check_rows(&["bin/program longjmp", "bin/program siglongjmp"], |command| {
        pair.write("filter", "buffer_size_kb = 64");
        pair.assert_unchanged(ALONE, command, 0);
        assert!(pair.info("lost") > 20_000_000);
        pair.assert_nesting("bail_out<descend", 6);
        pair.write("filter", "current_tracer = profile");
        assert_eq!(pair.traced(ALONE, command).status, 0);
        pair.assert_calls("descend=10000000 bail_out=10000000");
    });
}

#[test]
fn ten_thousand_threads_take_bounded_room() {
    check_rows(C, |compiler| {
        let pair = Pair::build(&format!("{compiler} -O2 -pthread $S/short_threads.c -o program"));
        pair.assert_unchanged(ALONE, "bin/program", 0);
        pair.assert_calls("worker=10000 leaf=10000");
        pair.assert_nesting("leaf<worker", 20);
        // A ring for each thread would take 40 GB.
        let size = std::fs::metadata(pair.path("elftrace.data")).unwrap().len();
        assert!(size < 200 << 20, "{size} bytes");
    });
}
