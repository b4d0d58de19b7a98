//! The rings of a program that runs alone: what survives, what is lost, and what it costs the system.

use crate::{ALONE, AWAIT, RECORD, Sample};

#[test]
fn every_event_outlives_a_kill_or_a_crash() {
    let sample = Sample::build("load.c");
    for (end, last) in [("raise=9", "die"), ("raise=6", "die"), ("crash", "crash")] {
        for way in [ALONE, RECORD] {
            sample.trace_unchanged(way, "", &format!("threads=5000 tick=5000 {end}"));
            sample.assert_calls(&format!("tick=25000 ticker=5 step=3 {last}=1"), end);
            assert_eq!(sample.info(["lost", "threads"]), [0, 5], "{end}, {way}");
            assert_eq!(sample.graph().unclosed, 3, "{end}, {way}");
        }
    }
}

#[test]
fn a_kill_at_any_moment_leaves_a_sound_trace() {
    let sample = Sample::build("load.c");
    sample.write("filter", "buffer_size_kb = 8");
    for pause in 0..8 {
        sample.ok(&format!(
            "{AWAIT}; rm -f ready; {ALONE} ready tick=4000000000 & await 'test -e ready'; sleep 0.00{pause}; \
             kill -9 $!; wait $!; test $? = 137"
        ));
        let graph = sample.graph();
        assert!(graph.levels <= 4 && !graph.outline.contains("unknown"), "{}", graph.outline);
        let [events] = sample.info(["events"]);
        assert!((2..=1024).contains(&events), "{events}");
    }
}

#[test]
fn kept_and_lost_events_add_up() {
    let sample = Sample::build("load.c");
    for (tracer, each) in [("function_graph", 2), ("function", 1)] {
        for (overwrite, size) in [(1, 4), (1, 100), (0, 4), (0, 100)] {
            let filter = format!("current_tracer = {tracer}\noverwrite = {overwrite}\nbuffer_size_kb = {size}\nt?ck");
            sample.trace_unchanged(ALONE, &filter, "tick=50000 threads=30000 tock=50000");
            let [events, lost, threads] = sample.info(["events", "lost", "threads"]);
            assert_eq!((events + lost, threads), (220_000 * each, 5), "{filter}");
            assert!((5 * size * 32..=5 * size * 128).contains(&events), "{events} with {filter}");
            let shown = sample.number("elftrace show | awk '/^TID:[0-9]+ \\[LOST/ { sum += $3 } END { print sum }'");
            assert_eq!(shown, lost, "{filter}");
            assert_eq!(sample.calls().contains_key("tock"), overwrite == 1, "{filter}");
        }
    }
}

#[test]
fn a_loss_is_shown_where_it_happened() {
    let sample = Sample::build("load.c");
    for tracer in ["function_graph", "function"] {
        for (overwrite, expected) in [(1, "LOST\ntock\n"), (0, "tick\nLOST\n")] {
            let filter = format!("current_tracer = {tracer}\noverwrite = {overwrite}\nbuffer_size_kb = 16\nt?ck");
            sample.trace_unchanged(ALONE, &filter, "tick=9000 tock=9000");
            assert_eq!(sample.ok("elftrace show | grep -oE 'LOST|t.ck' | uniq"), expected, "{filter}");
        }
    }
}

#[test]
fn an_event_takes_about_eight_bytes() {
    let sample = Sample::build("load.c");
    sample.trace_unchanged(ALONE, "buffer_size_kb = 1024", "tick=200000");
    let [events] = sample.info(["events"]);
    assert!(events * 17 / 2 >= 1 << 20, "{events} events in a ring of 1 MiB");
    sample.trace_unchanged(RECORD, "", "tick=200000");
    let size = sample.number("stat -c %s elftrace.data");
    assert!(size <= 400_000 * 17 / 2, "{size} bytes for 400000 events");
}

#[test]
fn short_threads_and_processes_keep_the_file_bounded() {
    let sample = Sample::build("load.c");
    for (arguments, processes) in [("churn=1000", 1), ("forks=1000", 1001)] {
        for tracer in ["function_graph", "profile"] {
            sample.trace_unchanged(ALONE, &format!("current_tracer = {tracer}\nbuffer_size_kb = 64"), arguments);
            sample.assert_calls("tick=1000", arguments);
            assert_eq!(sample.info(["threads", "processes", "lost"]), [1001, processes, 0], "{arguments}, {tracer}");
            let size = sample.number("stat -c %s elftrace.data");
            assert!(size < 100 * (64 << 10), "{size} bytes for {arguments}, {tracer}");
        }
    }
}

#[test]
fn without_a_filter_there_is_no_system_call_and_no_file() {
    let sample = Sample::build("tree.c");
    let made = |program| sample.ok(&format!("strace -o log ./{program} > /dev/null && cut -d'(' -f1 log && rm log"));
    let (before, expected) = (sample.ok("ls -A"), made("plain"));
    assert!(expected.contains("write\n"), "{expected}");
    assert_eq!((made("traced"), sample.ok("ls -A")), (expected, before));
}

#[test]
fn no_memory_is_ever_writable_and_executable() {
    let sample = Sample::build("load.c");
    sample.ok("strace -f -o log -e trace=%memory -E ELFTRACE_FILTER=filter ./traced threads=1000 forks=1");
    sample.assert_calls("tick=4001", "under strace");
    let log = sample.ok("cat log");
    assert!(log.lines().any(|line| line.contains("mprotect") && line.contains("PROT_EXEC")), "{log}");
    assert!(!log.contains("PROT_WRITE|PROT_EXEC"), "{log}");
}
