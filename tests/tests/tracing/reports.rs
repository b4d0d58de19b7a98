//! The forms of `report`. Most traces here have a clock that ticks once for each event, so all times are exact: a
//! call with N calls inside it takes 2N + 1 microseconds.

use crate::{ALONE, RECORD, Sample};
use elftrace_format::filter::clock;
use elftrace_format::trace::Header;
use serde_json::{Value, json};
use std::mem::offset_of;
use std::os::unix::fs::FileExt;

const COUNTER: &str = "trace_clock = counter\nbuffer_size_kb = 16384";

impl Sample {
    fn patch(&self, trace: &str, offset: usize, bytes: &[u8]) {
        let file = std::fs::File::options().write(true).open(self.path(trace)).unwrap();
        file.write_all_at(bytes, offset as u64).unwrap();
    }

    /// In ticks.
    pub fn set_cost(&self, trace: &str, cost: [f64; 2]) {
        self.patch(
            trace,
            offset_of!(Header, call_cost),
            cost.map(|it| ((it * 256.0) as u32).to_ne_bytes()).as_flattened(),
        );
    }

    /// Makes a trace in which each event takes a microsecond, and the cost of tracing is unknown.
    #[track_caller]
    pub fn trace_evenly(&self, trace: &str, steps: &str) {
        self.write("filter", COUNTER);
        self.ok(&format!("rm -f {trace}; ELFTRACE_OUT={trace} {ALONE} {steps}"));
        self.patch(trace, offset_of!(Header, clock), &clock::MONO.to_ne_bytes());
        self.patch(trace, offset_of!(Header, tick_length), &(1000u64 << 32).to_ne_bytes());
        self.patch(trace, offset_of!(Header, start_ticks), &0u64.to_ne_bytes());
        self.set_cost(trace, [0.0; 2]);
    }

    #[track_caller]
    fn answer(&self, arguments: &str) -> Value {
        self.json(&format!("elftrace report --json {arguments}"))
    }
}

fn evenly(steps: &str) -> Sample {
    let sample = Sample::build("requests.c");
    sample.trace_evenly("elftrace.data", steps);
    sample
}

/// Each row as `name=figure,figure`, with times in microseconds.
pub fn brief(rows: &Value, keys: &str) -> String {
    let row = |row: &Value| {
        let figure = |key: &str| match row[key].as_f64() {
            Some(number) => (number / if key.ends_with("_ns") { 1000.0 } else { 1.0 }).to_string(),
            None => row[key].to_string(),
        };
        format!("{}={}", row["name"].as_str().unwrap(), keys.split(' ').map(figure).collect::<Vec<_>>().join(","))
    };
    rows.as_array().unwrap().iter().map(row).collect::<Vec<_>>().join(" ")
}

#[test]
fn figures_are_exact_also_under_recursion() {
    let sample = evenly("serve=6 miss=10 serve=1 miss=100 serve=3 descend=5");
    let rows = brief(&sample.answer("")["functions"], "calls total_ns self_ns min_ns p50_ns p99_ns max_ns");
    for row in ["handle=10,350,40,13,13,213,213", "reload=2,222,112,21,21,201,201", "descend=5,11,10,3,7,11,11"] {
        assert!(rows.contains(row), "{row} in {rows}");
    }
    let text = sample.ok("elftrace report -n 3 | sed -n '1p; /handle/p' | tr -s ' '");
    let handle = "10 350.000 us 40.000 us 13.000 us 213.000 us 13.000 us 213.000 us handle";
    assert_eq!(text, format!(" Calls Total Self Min Max P50 P99 Function\n {handle}\n"));

    sample.trace_evenly("elftrace.data", "descend=3000");
    let descend = &sample.report()["descend"];
    for (key, exact) in [("p50_ns", 3_001_000), ("p99_ns", 5_941_000), ("max_ns", 6_001_000), ("total_ns", 6_001_000)] {
        assert!(descend[key].as_u64().unwrap().abs_diff(exact) <= exact / 128, "{key} of {descend}");
    }
}

#[test]
fn rows_are_sorted_and_limited() {
    let sample = evenly("serve=6 miss=100 serve=1");
    let cases = [
        ("-n 2", "main=1 serve=2"),
        ("--sort calls -n 1", "step=114"),
        ("--sort SELF -n 2", "step=114 reload=1"),
        ("--sort p50 -n 2", "main=1 reload=1"),
        ("--sort name --limit 3", "fetch=6 handle=7 lookup=7"),
    ];
    for (arguments, expected) in cases {
        assert_eq!(brief(&sample.answer(arguments)["functions"], "calls"), expected, "{arguments}");
    }
}

#[test]
fn corrected_times_lose_the_cost_of_the_calls_within() {
    let sample = evenly("serve=8 descend=4");
    assert_eq!(sample.report()["handle"]["corrected_total_ns"], Value::Null);
    // `handle` has six calls inside it, and makes three of them. `descend` nests four deep, around one `step`.
    let cases = [
        ([0.25, 0.5], "handle=66,18 step=13,13 descend=6,5"),
        ([0.0, 1.0], "handle=56,8 step=17,17 descend=5,4"),
        ([50.0, 50.0], "handle=0,0 step=0,0 descend=0,0"),
    ];
    for (cost, expected) in cases {
        sample.set_cost("elftrace.data", cost);
        let rows = brief(&sample.answer("")["functions"], "corrected_total_ns corrected_self_ns");
        expected.split(' ').for_each(|row| assert!(rows.split(' ').any(|it| it == row), "{cost:?}: {row} in {rows}"));
    }
    assert_eq!(sample.report()["handle"]["total_ns"], 104_000);
    assert!(sample.ok("elftrace report").contains("Corr.Total   Corr.Self  Function\n"));
}

#[test]
fn callers_and_callees_share_out_the_calls() {
    let sample = evenly("serve=4 miss=10 serve=1 descend=3");
    let rows =
        |side: &str, function: &str| brief(&sample.answer(&format!("--{side} '{function}'"))[side], "calls total_ns");
    assert_eq!(rows("callers", "step"), "reload=10,10 parse=5,5 reply=5,5 descend=1,1");
    assert_eq!(rows("callers", "descend"), "main=1,7 descend=2,5");
    assert_eq!(
        rows("callers", "main"),
        format!("(no traced caller)=1,{}", sample.report()["main"]["total_ns"].as_u64().unwrap() / 1000)
    );
    assert_eq!(rows("callees", "handle"), "lookup=5,35 parse=5,15 reply=5,15");
    assert_eq!(rows("callees", "re*"), "step=15,15");

    sample.trace_unchanged(ALONE, "current_tracer = function", "serve=4 miss=10 serve=1");
    assert_eq!(rows("callers", "step"), "reload=10,0 parse=5,0 reply=5,0");
    assert_eq!(rows("callees", "lookup"), "fetch=4,0 reload=1,0");
}

#[test]
fn the_tree_has_a_row_for_each_path() {
    let sample = evenly("serve=4 miss=10 serve=1 descend=20");
    let tree = |arguments: &str| brief(&sample.answer(&format!("--tree {arguments}"))["tree"], "depth calls total_ns");
    let lookup = "lookup=3,5,35 reload=4,1,21 step=5,10,10";
    let (top, descend) = ("main=0,1,137 serve=1,2,92 handle=2,5,85", "descend=1,20,41");
    let rest = "fetch=4,4,4 parse=3,5,15 step=4,5,5 reply=3,5,15 step=4,5,5";
    assert_eq!(tree(""), format!("{top} {lookup} {rest} {descend} step=2,1,1"));
    assert_eq!(tree("--depth 2"), format!("main=0,1,137 serve=1,2,92 {descend}"));
    assert_eq!(tree("--min-share 20%"), format!("{top} lookup=3,5,35 {descend}"));
    assert_eq!(tree("-n 1"), format!("{top} {lookup}"));
    assert!(sample.ok("elftrace report --tree").contains(" us        lookup\n"));

    sample.trace_evenly("elftrace.data", "ping=20000");
    let deep = sample.answer("--tree");
    assert_eq!((deep["tree"].as_array().unwrap().len(), &deep["cut_at_depth"]), (100, &json!(true)));
}

#[test]
fn large_paths_are_found_behind_more_small_ones_than_fit() {
    let sample = evenly("maze=15 miss=50000 serve=1");
    let tree = sample.answer("--tree --min-share 5");
    let rows = brief(&tree["tree"], "depth total_ns");
    assert!(rows.contains("lookup=3,100003 reload=4,100001 step=5,50000") && tree["complete"] == true, "{rows}");
    // Both halves of the maze are whole, down to their eighths.
    assert_eq!(rows.matches("turn=7,32761").count(), 8, "{rows}");
    let all = sample.run("elftrace report --tree --min-share 0 > /dev/null");
    assert!(all.status == 0 && all.stderr.contains("too many paths"), "{all:?}");
}

#[test]
fn threads_are_reported_apart() {
    let sample = Sample::build("requests.c");
    for tracer in ["function_graph", "function", "profile"] {
        sample.trace_unchanged(RECORD, &format!("current_tracer = {tracer}\nhandle"), "serve=2 worker=3 worker=5");
        let answer = sample.answer("--by-thread");
        let mut threads = answer["threads"].as_array().unwrap().clone();
        threads.sort_by_key(|thread| thread["functions"][0]["calls"].as_u64());
        let rows: Vec<_> = threads.iter().map(|thread| brief(&thread["functions"], "calls")).collect();
        assert_eq!(rows, ["handle=2", "handle=3", "handle=5"], "{tracer}");
        assert_eq!(sample.answer(&format!("--thread {}", threads[1]["tid"]))["functions"], threads[1]["functions"]);
        assert_eq!(sample.ok("elftrace report --by-thread | grep -c '^# thread'"), "3\n");
    }
}

#[test]
fn more_threads_and_functions_than_one_pass_holds() {
    let sample = Sample::build("requests.c");
    sample.trace_unchanged(RECORD, "buffer_size_kb = 8\nmember_*", "crowd=600");
    let counts = "awk -F, 'NR > 1 { rows[$2]++; calls += $5 } END { for (t in rows) whole += rows[t] == 100; print whole, calls, NR }'";
    assert_eq!(sample.ok(&format!("elftrace report --by-thread --csv | {counts}")), "600 60000 60001\n");
}

#[test]
fn one_call_or_one_time_is_reported_alone() {
    let sample = evenly("serve=2 miss=10 serve=2 miss=50 serve=1");
    let rows = |arguments: &str| brief(&sample.answer(arguments)["functions"], "calls total_ns");
    assert_eq!(rows("--call lookup:3"), "lookup=1,23 reload=1,21 step=10,10");
    assert_eq!(rows("--call lookup:4"), "lookup=1,3 fetch=1,1");
    assert_eq!(rows("--call lookup:slowest"), "lookup=1,103 reload=1,101 step=50,50");
    assert_eq!(brief(&sample.answer("--call lookup:3 --tree")["tree"], "depth"), "lookup=0 reload=1 step=2");
    assert_eq!(
        brief(&sample.answer("--call handle:3 --callers step")["callers"], "calls"),
        "reload=10 parse=1 reply=1"
    );

    // The calls around the time have no entry in it, and no length.
    let zoom = sample.answer("--slowest reload")["slowest"][0]["zoom"].as_str().unwrap().to_owned();
    let zoomed = brief(&sample.answer(&zoom)["functions"], "calls max_ns");
    assert!(["reload=1,101", "step=50,1", "handle=0,0"].iter().all(|row| zoomed.contains(row)), "{zoomed}");

    sample.trace_unchanged(RECORD, "", "serve=2 miss=10 worker=2 miss=50 serve=1");
    let cases = [("lookup:3", 10), ("lookup:5", 50), ("lookup:1 -t '=w*'", 10), ("lookup:3 -t traced", 50)];
    for (call, steps) in cases {
        let rows = brief(&sample.answer(&format!("--sort name --call {call}"))["functions"], "calls");
        assert_eq!(rows, format!("lookup=1 reload=1 step={steps}"), "{call}");
    }
}

#[test]
fn the_slowest_calls_name_their_slow_path() {
    let sample = evenly("serve=6000 miss=700 worker=40 serve=9 miss=300 serve=50");
    let answer = sample.answer("--slowest handle -n 10");
    assert_eq!((&answer["calls"], &answer["typical_ns"]), (&json!(6099), &json!(13_000)));
    let calls = answer["slowest"].as_array().unwrap();
    assert!(
        brief(&answer["slowest"], "duration_ns number thread")
            .starts_with(r#"handle=1413,1,"=worker,1" handle=613,6010,"traced" handle=13,"#)
    );
    let parts = "reload=701,1,0 step=700,702,2 handle=0,1,1 lookup=0,1,1 parse=0,1,1 reply=0,1,1 fetch=-1,0,1";
    assert_eq!(brief(&calls[0]["parts"], "excess_ns calls typical_calls"), parts);
    assert_eq!(calls[0]["parts"][1]["callers"], json!(["reload", "lookup", "handle"]));
    let callees = "lookup=1400,1403,3 (self)=0,4,4 parse=0,3,3 reply=0,3,3";
    assert_eq!(brief(&calls[0]["callees"], "excess_ns time_ns typical_ns"), callees);
    assert_eq!(calls.len(), 10);
    for call in calls {
        let excess: i64 = call["parts"].as_array().unwrap().iter().map(|it| it["excess_ns"].as_i64().unwrap()).sum();
        assert_eq!(excess, call["duration_ns"].as_i64().unwrap() - 13_000, "{call}");
    }

    let text = sample.ok("mv elftrace.data \"it's.data\"; elftrace report it*.data --slowest handle -n 1 | tee text");
    assert!(
        text.contains("108.7 times a typical call") && text.contains("step <- reload <- lookup <- handle\n"),
        "{text}"
    );
    let zoomed = sample.ok("grep 'elftrace report' text | sh");
    assert!(zoomed.contains(" reload\n"), "{text}{zoomed}");
}

#[test]
fn slow_calls_may_be_recursive_or_unfinished() {
    let sample = evenly("descend=9 descend=3 ping=6 serve=3 hang serve=1");
    let slowest = |function: &str| sample.answer(&format!("--slowest {function}"))["slowest"].clone();
    assert_eq!(brief(&slowest("descend"), "duration_ns number"), "descend=19,1 descend=7,10");
    let mut parts = slowest("ping")[0]["parts"].as_array().unwrap().clone().into_iter();
    assert_eq!(parts.find(|part| part["name"] == "step").unwrap()["callers"], json!(["pong", "ping"]));
    assert!(brief(&slowest("handle"), "duration_ns ended").starts_with("handle=10005,false handle=13,true"));
}

#[test]
fn csv_keeps_names_as_text() {
    let sample = Sample::build("requests.c");
    sample.ok(r#"objcopy --redefine-sym 'lookup==SUM(1,"x")' plain && elftrace rewrite plain -o traced"#);
    sample.trace_evenly("elftrace.data", "worker=2");
    let read = "import csv, json, sys; print(json.dumps(list(csv.DictReader(sys.stdin, strict=True))))";
    let forms = [
        "report",
        "report --tree",
        "report --by-thread",
        "report --callers fetch",
        "report --slowest handle",
        "diff elftrace.data elftrace.data",
    ];
    for form in forms {
        let rows = sample.json(&format!("elftrace {form} --csv | python3 -c '{read}'"));
        let rows = rows.as_array().unwrap();
        assert!(rows.iter().any(|row| row["name"] == r#"'=SUM(1,"x")"#), "{form}: {rows:?}");
        let mut cells = rows.iter().flat_map(|row| row.as_object().unwrap().values());
        assert!(cells.all(|cell| cell.as_str().is_some_and(|text| !text.starts_with('='))), "{form}: {rows:?}");
    }
}

#[test]
fn what_cannot_be_answered_says_why() {
    let sample = Sample::build("requests.c");
    let cases = [
        ("", "--slowest handel", 1, "nearest: handle"),
        ("", "--slowest reload", 1, "has no timed call of 'reload'"),
        ("", "--call handle:3", 1, "has no call 3 of 'handle' here; it has 2"),
        ("", "--call handle:0", 2, "counting from 1"),
        ("", "--call a::b", 2, "such as parse:3"),
        ("", "--tree --by-thread", 2, "cannot be used with"),
        ("", "--depth 3", 2, "--tree"),
        ("", "--tree --min-share nan", 2, "give a percentage"),
        ("", "--sort size", 2, "possible values"),
        ("current_tracer = function", "--tree", 1, "current_tracer = function_graph"),
        ("current_tracer = profile", "--callers step", 1, "keeps no callers"),
        ("current_tracer = profile", "--from 1ms", 1, "keeps no times"),
        ("trace_clock = counter", "--slowest handle", 1, "has no times"),
    ];
    for (filter, arguments, status, cause) in cases {
        sample.trace_unchanged(ALONE, filter, "serve=2");
        let outcome = sample.run(&format!("elftrace report {arguments}"));
        assert!(
            outcome.status == status && outcome.stderr.contains(cause) && outcome.stdout.is_empty(),
            "{arguments}: {outcome:?}"
        );
    }
}

#[test]
fn every_form_reads_an_empty_trace_and_one_with_losses() {
    let sample = Sample::build("requests.c");
    let forms = [("", "functions"), ("--tree", "tree"), ("--by-thread", "threads"), ("--callers step", "callers")];
    for (filter, is_empty) in [("reload", true), ("buffer_size_kb = 8", false)] {
        sample.trace_unchanged(ALONE, filter, "serve=5000");
        for (form, key) in forms {
            let answer = sample.answer(form);
            assert_eq!((answer[key] == json!([]), answer["lost"] == 0), (is_empty, is_empty), "{form}: {answer}");
            assert_eq!(sample.run(&format!("elftrace report {form}")).stderr.contains("lost events"), !is_empty);
        }
    }
}

#[test]
fn corrected_times_are_near_the_untraced_ones() {
    let sample = Sample::build("known.c");
    for steps in [1, 40] {
        // The quickest batch is one that nothing interrupted. The machine's speed can still change between two runs.
        let measure = |_| {
            let untraced = sample.number(&format!("./plain {steps}")) as f64;
            sample.trace(RECORD, "batch work", &steps.to_string());
            let batch = &sample.report()["batch"];
            let [raw, total, corrected] =
                ["min_ns", "total_ns", "corrected_total_ns"].map(|key| batch[key].as_f64().unwrap());
            [untraced, raw, raw - (total - corrected) / 100.0]
        };
        let mut seen = Vec::new();
        let is_near = |[untraced, raw, corrected]: [f64; 3]| (corrected - untraced).abs() < (raw - untraced) / 2.0;
        assert!((0..20).map(measure).inspect(|times| seen.push(*times)).any(is_near), "{steps} steps: {seen:?}");
    }
}

#[test]
fn waits_for_record_are_named_and_corrected_for() {
    let sample = Sample::build("load.c");
    let until_it_waits = r#"await 'grep -q "^35 " /proc/${P% }/syscall'; sleep 0.2"#;
    crate::recordings::with_recorder_stopped(&sample, "-F ticker", until_it_waits);
    let ([waited], call) = (sample.info(["waited_ns"]), &sample.answer("--slowest ticker")["slowest"][0]);
    let wait = call["parts"].as_array().unwrap().iter().find(|part| part["name"] == "(waiting for record)").unwrap();
    assert!(waited >= 190_000_000 && wait["time_ns"].as_u64().unwrap().abs_diff(waited) < waited / 100, "{call}");
    let [raw, corrected] = ["duration_ns", "corrected_duration_ns"].map(|key| call[key].as_u64().unwrap());
    assert!(corrected + waited <= raw, "{call}");
}
