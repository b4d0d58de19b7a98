//! `diff`, on traces whose times are exact.

use crate::reports::brief;
use crate::{ALONE, Sample};
use serde_json::{Value, json};

/// In `b` a reply takes twice as long, one request takes a new path, and the recursion is gone.
fn pair() -> Sample {
    let sample = Sample::build("requests.c");
    sample.trace_evenly("a", "grow=9 serve=200 descend=5");
    sample.trace_evenly("b", "grow=19 miss=3 serve=200");
    sample
}

#[test]
fn the_largest_changes_come_first() {
    let sample = pair();
    let rows =
        |arguments: &str| brief(&sample.json(&format!("elftrace diff {arguments} --json"))["functions"], "change");
    let top = "handle=4006000 lookup=6000";
    assert_eq!(rows("a b -f handle -f look*"), top);
    assert_eq!(rows("a b -m self -n 4"), "step=2002000 reply=2000000 descend=-10000 reload=4000");
    assert_eq!(rows("b a -m calls -n 4"), "step=-2002 descend=5 fetch=1 reload=-1");
    assert_eq!(rows("a b -m per-call -f re*"), "reply=20000 reload=null");
    let only = sample.json("elftrace diff a b --json -f descend -f reload")["functions"].clone();
    assert_eq!(
        [&only[0]["after"], &only[1]["before"], &only[1]["after"]["calls"]],
        [&Value::Null, &Value::Null, &json!(1)]
    );

    let text = sample.ok("elftrace diff a b -f 're*' | tr -s ' '");
    let expected = "# total before and after, then other changes
 Before After Change % Calls Self Per-call Function
 4.200 ms 8.200 ms +4.000 ms +95.2% +0 +2.000 ms +20.000 us reply
 0.000 us 7.000 us +7.000 us new +1 +4.000 us - reload\n";
    assert_eq!(text, expected);
    let csv = sample.ok("elftrace diff a b -f reply --csv --fail-above 99 | tail -1");
    assert_eq!(csv, "reply,,false,4200000,8200000,4000000,95.24,200,200,4200000,8200000,2200000,4200000,21000,41000\n");
}

#[test]
fn growth_above_the_limit_and_the_floor_fails() {
    let sample = pair();
    let cases = [
        ("a a --fail-above 0 --floor 0", ""),
        ("b a --fail-above 10", ""),
        ("a b --fail-above 96", ""),
        ("a b --fail-above 90%", "step reply"),
        ("a b --fail-above 10", "step reply handle serve main"),
        ("a b --fail-above 90 --floor 3ms", "reply"),
        ("a b --fail-above 90 --floor 50%", "reply"),
        ("a b --fail-above 96 --floor 0", "reload"),
        ("a b --fail-above 10 -f parse -f lookup", ""),
        ("a b --fail-above 10 -m self", "step reply"),
        ("a b --fail-above 10 -m p50 -f re* -f step", "reply"),
        ("a b --fail-above 10 -m calls", "step reload"),
        ("a b --fail-above 10 -m calls --floor 2 -n 1", "step"),
    ];
    for (arguments, expected) in cases {
        let outcome = sample.run(&format!("elftrace diff {arguments} --json"));
        let named: Vec<_> = outcome.stderr.lines().map(|line| line.split(": ").nth(2).unwrap()).collect();
        assert_eq!(
            (outcome.status, named.join(" ").as_str()),
            ((!expected.is_empty()).into(), expected),
            "{arguments}"
        );
        assert_eq!(serde_json::from_str::<Value>(&outcome.stdout).unwrap()["failed"], json!(named), "{arguments}");
    }
    let unread = sample.run("exec > >(:); wait $!; elftrace diff a b --fail-above 95");
    assert_eq!(
        (unread.status, unread.stderr.as_str()),
        (1, "elftrace: b: reply: total went from 4.200 ms to 8.200 ms (+95.2%)\n")
    );
}

#[test]
fn traces_with_no_times_compare_by_calls_and_bad_input_is_named() {
    let sample = pair();
    sample.trace_unchanged(ALONE, "reload", "serve=1");
    sample.ok("mv elftrace.data empty");
    sample.trace_unchanged(ALONE, "current_tracer = profile", "grow=9 serve=200 descend=6");
    let counted = sample.json("elftrace diff a elftrace.data --json -n 1");
    assert_eq!(
        (&counted["measure"], brief(&counted["functions"], "change percent").as_str()),
        (&json!("calls"), "descend=1,20")
    );
    let cases = [
        ("a elftrace.data -m self", 1, "elftrace: elftrace.data: has no times"),
        ("a b -m corrected-self", 1, "elftrace: a: does not say what tracing cost"),
        ("a plain", 1, "elftrace: plain: not an elftrace trace"),
        ("a empty --fail-above 5", 1, "elftrace: empty: has no calls"),
        ("a b -f nothing", 1, "neither trace has a call of 'nothing'"),
        ("a b --fail-above 5 --floor 7", 1, "give --floor a unit"),
        ("a b --fail-above many", 2, "give a percentage"),
    ];
    for (arguments, status, cause) in cases {
        let outcome = sample.run(&format!("elftrace diff {arguments}"));
        assert!(outcome.status == status && outcome.stderr.contains(cause), "{arguments}: {outcome:?}");
    }
}
