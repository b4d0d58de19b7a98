//! Colour and the pager, on a pseudo-terminal.

use super::served;
use crate::{ALONE, AWAIT, INSTALL, Sample};

/// The start of a line that runs `$line` on a terminal of its own.
const ON_TERMINAL: &str = "env -u NO_COLOR -u PAGER -u LESS TERM=xterm SHELL=/bin/bash script -qefc";

#[track_caller]
fn on_terminal(sample: &Sample, line: &str) -> String {
    sample.write("line", line);
    sample.ok(&format!("{ON_TERMINAL} '. ./line' /dev/null")).replace("\r\n", "\n")
}

/// Takes out the sequences that set colours. There may be no others.
#[track_caller]
fn plain(text: &str) -> String {
    let mut parts = text.split('\x1b');
    let first = parts.next().into_iter();
    let uncolored =
        |part| str::strip_prefix(part, '[')?.trim_start_matches(|it| "0123456789;".contains(it)).strip_prefix('m');
    first.chain(parts.map(|part| uncolored(part).expect(part))).collect()
}

#[test]
fn colour_and_the_pager_follow_the_terminal_and_the_options() {
    let sample = served("", 9);
    let whole = sample.ok("elftrace show");
    sample.write("pager", "#!/bin/sh\necho \"paged $LESS $*\"; exec cat\n");
    sample.ok("chmod +x pager; mkdir bin; cp pager bin/less");
    let rows = [
        // line, what comes first, whether it has colours
        ("PATH=$PWD/bin:$PATH elftrace show", "paged FRX -R\n", true),
        ("LESS=S PAGER='./pager -x' elftrace show", "paged S -x\n", true),
        ("PAGER='./pager \"a  b\" | cat' elftrace show", "paged FRX a  b\n", true),
        ("PAGER=./pager elftrace show --color never", "paged FRX \n", false),
        ("PAGER=./pager elftrace show --no-pager", "", true),
        ("PAGER=./pager elftrace show | cat", "", false),
        ("PAGER=./pager elftrace show --color always | cat", "", true),
        ("PAGER=./pager TERM=dumb elftrace show", "", false),
        ("PAGER= NO_COLOR=1 elftrace show", "", false),
        ("PAGER=cat NO_COLOR= elftrace show", "", true),
        ("PAGER= NO_COLOR=1 elftrace show --color always", "", true),
        ("PATH=/nowhere $(command -v elftrace) show", "", true),
        ("PAGER=./missing elftrace show", "", true),
        ("PAGER='\"./missing\" -x' elftrace show 2>/dev/null", "", true),
    ];
    for (line, first, has_color) in rows {
        let text = on_terminal(&sample, line);
        assert_eq!((plain(&text), text.contains('\x1b')), (format!("{first}{whole}"), has_color), "{line}");
    }
    let followed = on_terminal(&sample, "PAGER=./pager elftrace show --follow");
    assert!(followed.contains("\x1b[36m/* request 3 */") && !followed.contains("paged"), "{followed}");
    let refused = on_terminal(&sample, "PAGER=./pager elftrace show -F nothing; echo $?");
    assert!(refused.starts_with("elftrace: elftrace.data: has no function") && refused.ends_with("\n1\n"), "{refused}");
}

#[test]
fn show_ends_with_its_pager_and_not_before() {
    let sample = served("", 5000);
    assert_eq!(
        on_terminal(&sample, "PAGER='head -n 1' elftrace show --color never; echo $?"),
        "# tracer: function_graph\n0\n"
    );
    let slow = "PAGER='cat >/dev/null; kill -INT $PPID; sleep 0.2; echo last' elftrace show; echo $?";
    assert_eq!(on_terminal(&sample, slow), "last\n0\n");

    // The real `less`, with far more text than its pipe holds.
    sample.write("line", "stty rows 24 cols 80; elftrace show 2>said; echo $? >status");
    let keys = "{ await 'grep -q handle screen' && printf q && await 'test -s status'; }";
    sample.ok(&format!("{AWAIT}; {keys} | {ON_TERMINAL} '. ./line' /dev/null >screen"));
    assert_eq!(sample.ok("cat said status"), "0\n");
    assert!(sample.read("screen").len() < 10_000);
}

#[test]
fn names_paths_and_markers_stay_text() {
    let (odd, shown) = ("\x1b]0;x\x07\u{9b}\u{202e}\u{2066}", r"\x1b]0;x\x07\x9b\u202e\u2066");
    let sample = Sample::from_command(INSTALL);
    sample.write("odd", odd);
    sample.ok(r#"odd=$(cat odd); cp $ROOT/testdata/tracing/api.c "a$odd.c"
        gcc -g -I rt/include -L rt/lib -fpatchable-function-entry=5 "a$odd.c" -lelftrace -o plain
        objcopy --redefine-sym "first=f$odd" plain && elftrace rewrite plain -o "traced" && ln traced "$odd""#);
    for tracer in ["function_graph", "function"] {
        sample.write("filter", format!("current_tracer = {tracer}"));
        sample.ok(&format!(r#"rm -f elftrace.data; {} "m$(cat odd)""#, ALONE.replace("traced", r#""$(cat odd)""#)));
        let text = plain(&on_terminal(&sample, "elftrace show --no-pager --source -O funcgraph-proc"));
        assert!(text.chars().all(|letter| letter == '\n' || (' '..='~').contains(&letter)), "{text:?}");
        for start in [" f", " m", "/a"] {
            assert!(text.contains(&format!("{start}{shown}")), "{start} in {text}");
        }
    }
}
