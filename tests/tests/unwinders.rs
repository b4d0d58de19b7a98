//! Thunks under each unwinder that a program may bring.

use elftrace_tests::Scratch;

#[test]
fn every_unwinder_passes_through_thunks() {
    let rows = [
        // source, libraries, calls of `descend`
        ("recursive_throw.cpp", "", 2000),
        ("recursive_throw.cpp", "-l:libunwind.so.1", 2000),
        ("recursive_throw.cpp", "-l:libunwind.so.8", 2000),
        ("recursive_throw.cpp", "-lgcc_s -l:libunwind.so.8", 2000),
        ("recursive_throw.cpp", "-static-libgcc -static-libstdc++ -l:libunwind.so.8", 2000),
        ("walk.c", "-l:libunwind.so.8", 4),
        ("walk.c", "-no-pie -l:libunwind.a -llzma", 4),
    ];
    for (source, libraries, calls) in rows {
        let (scratch, compiler) = (Scratch::default(), if source.ends_with(".c") { "gcc" } else { "g++" });
        let flags = "-O1 -pthread -fpatchable-function-entry=5 -Wl,--no-as-needed";
        scratch.ok(&format!("{compiler} {flags} $ROOT/testdata/unwinders/{source} {libraries} -o plain"));
        scratch.ok("elftrace rewrite plain -o traced");
        let untraced = scratch.ok("./plain");
        assert_eq!(scratch.ok("ELFTRACE_FILTER=/dev/null ./traced"), untraced, "{source} {libraries}");
        let report = scratch.json("elftrace report --json");
        let row = report["functions"].as_array().unwrap().iter().find(|row| row["name"] == "descend").unwrap();
        assert_eq!(row["calls"], calls, "{source} {libraries}");
        assert_ne!(row["max_ns"], 0, "{source} {libraries}: no exit was traced");
    }
}
