//! The distribution's own programs, as they are installed.

use crate::{Pair, RECORD};

fn copy(name: &str) -> Pair {
    Pair::build(&format!("cp /usr/bin/{name} ."))
}

/// At least so many `sites` were on, and so many functions `entered`.
#[track_caller]
fn assert_coverage(pair: &Pair, sites: u64, entered: usize) {
    let traced = pair.json("elftrace info --json")["modules"][0]["traced"].as_u64().unwrap();
    assert!(traced >= sites, "{traced} sites were on");
    assert!(pair.calls().len() >= entered, "{} functions were entered", pair.calls().len());
}

#[test]
fn python_runs_with_all_of_its_functions_traced() {
    let pair = copy("python3");
    let script = "import os\ntry: 1 / 0\nexcept ZeroDivisionError as error: print(error)\n\
                  for n in range(77): os.getppid()\nprint(sorted(str(3 ** 99)))\nraise SystemExit(4)\n";
    pair.write("script.py", script);
    pair.assert_unchanged(RECORD, "bin/python3 -I -S script.py", 4);
    pair.assert_calls("Py_BytesMain=1 getppid@plt=77");
    pair.assert_nesting("", 200);
    assert_coverage(&pair, 5000, 1000);
}

#[test]
fn git_runs_with_all_of_its_functions_traced() {
    let pair = copy("git");
    pair.ok("export HOME=$PWD; git init -q work && cd work && for n in 1 2 3; do seq $n 2 50 > numbers; git add .; \
             git -c user.name=A -c user.email=a@example.invalid commit -qm $n || exit; done");
    pair.assert_unchanged(&format!("env HOME=. {RECORD}"), "bin/git -C work log --patch --stat --format=%s", 0);
    pair.assert_nesting("", 60);
    assert_coverage(&pair, 4000, 400);
}

#[test]
fn bash_exits_with_its_status() {
    let pair = copy("bash");
    pair.assert_unchanged(RECORD, "bin/bash -c 'exit 3'", 3);
    pair.assert_calls("main=1 exit_builtin=1");
    assert_coverage(&pair, 2000, 100);
    let script = "f() { return $1; }; trap 'echo trapped' USR1; kill -USR1 $$; for n in 1 2 3; do f $n; echo $?; done; \
                  (exit 5); echo $? $(echo inner | while read word; do echo $word; done); echo ${unset?}";
    pair.write("script", script);
    pair.assert_unchanged(RECORD, "bin/bash script", 1);
    pair.assert_calls("return_builtin=3 kill_builtin=1");
    pair.assert_nesting("", 60);
}
