//! A `-pg` link no longer profiles.

use crate::Pair;

/// What `program` prints, and whether it writes `gmon.out`.
fn profiling(pair: &Pair, program: &str) -> (String, bool) {
    (pair.ok(&format!("rm -f gmon.out; ./{program}")).trim().to_owned(), pair.path("gmon.out").exists())
}

#[test]
fn the_timer_and_gmon_out_are_gone() {
    let cases = [
        "",
        "-s",
        "-s -fno-pie -no-pie",
        "-static",
        "-s -static",
        "-s -static-pie",
        "-s -fuse-ld=gold",
        "-s -fuse-ld=gold -static",
        "-s -fuse-ld=lld",
        "-s -fuse-ld=lld -static-pie",
        "-s -fuse-ld=mold",
        "-s -fuse-ld=mold -static",
    ];
    for flags in cases {
        let pair = Pair::build(&format!("gcc -pg {flags}"), "profiler.c");
        assert_eq!(profiling(&pair, "old"), ("timer on".into(), true), "{flags}");
        assert_eq!(profiling(&pair, "new"), ("timer off".into(), false), "{flags}");
    }
}

#[test]
fn a_library_neither_starts_the_profiler_nor_needs_it() {
    let pair = Pair::from_command(
        "echo 'void library_function(void) {}' | gcc -pg -fPIC -shared -xc - -o libcalls.so \
         && gcc -pg $S/profiler.c -Wl,--no-as-needed,-rpath,'$ORIGIN' -L. -lcalls -o old",
    );
    assert_eq!(profiling(&pair, "old"), ("timer on".into(), true));
    assert_eq!(profiling(&pair, "new"), ("timer off".into(), false));
}

#[test]
fn what_a_program_starts_itself_is_left_alone() {
    let cases = [
        ("-pg -DOWN_START", "timer on", true),
        ("-fpatchable-function-entry=5 -DOWN_START -static -s", "timer on", true),
        ("-fpatchable-function-entry=5 -DOWN_HOOK", "timer off, hooked", false),
    ];
    for (flags, printed, writes) in cases {
        let pair = Pair::build(&format!("gcc {flags}"), "profiler.c");
        assert_eq!(profiling(&pair, "new"), (printed.into(), writes), "{flags}");
    }
}
