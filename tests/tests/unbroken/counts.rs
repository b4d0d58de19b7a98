//! Counts of calls in installed programs, against callgrind's count of each function's first instruction.

use crate::{Pair, RECORD, check_rows};
use std::collections::{BTreeMap, HashMap};

/// How often each instruction of `program` ran, by its address in the file.
fn executions(profile: &str, program: &str) -> HashMap<u64, u64> {
    let (mut counts, mut inside, mut lines) = (HashMap::new(), false, profile.lines());
    while let Some(line) = lines.next() {
        if let Some(object) = line.strip_prefix("ob=") {
            inside = object.ends_with(program);
        } else if line.starts_with("calls=") {
            // The next line holds the cost of the callee.
            lines.next();
        } else if let Some((address, count)) = line.strip_prefix("0x").and_then(|rest| rest.split_once(' ')) {
            let count = if inside { count.parse().unwrap() } else { 0 };
            *counts.entry(u64::from_str_radix(address, 16).unwrap()).or_default() += count;
        }
    }
    counts
}

#[test]
fn counts_agree_with_callgrind() {
    let rows = [
        // program, arguments, the fewest functions that it enters
        ("gzip", "-9 -n -c text", 15),
        ("sed", "-E 's/([a-z]+) ([0-9]+)/\\2 \\U\\1/; /7/d' text", 30),
        ("tar", "--numeric-owner -cf - text", 40),
    ];
    check_rows(&rows, |&(program, arguments, fewest)| {
        let pair = Pair::build(&format!("cp /usr/bin/{program} ."));
        pair.ok("seq -f 'line %g' 2000 > text");
        let callgrind = "valgrind -q --vgdb=no --tool=callgrind --callgrind-out-file=profile --dump-instr=yes \
                         --dump-line=no --compress-pos=no --compress-strings=no --skip-plt=no";
        let command = format!("bin/{program} {arguments}");
        assert_eq!(pair.untraced(&format!("{callgrind} {command}")), pair.traced(RECORD, &command));
        let ran = executions(&String::from_utf8(pair.read("profile")).unwrap(), &format!("/plain/{program}"));
        let mut expected = BTreeMap::<String, u64>::new();
        for site in pair.json(&format!("elftrace sites --all --json plain/{program}"))["sites"].as_array().unwrap() {
            let count = ran.get(&site["address"].as_u64().unwrap()).unwrap_or(&0);
            *expected.entry(site["function"].as_str().unwrap().to_owned()).or_default() += count;
        }
        // callgrind files the PLT under no object.
        let compared = |name: &String, count: &mut u64| *count > 0 && !name.ends_with("@plt");
        let mut found = pair.calls();
        expected.retain(compared);
        found.retain(compared);
        assert!(expected.len() >= fewest, "{expected:?}");
        assert_eq!(found, expected);
    });
}
