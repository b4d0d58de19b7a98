//! `record --lib` swaps the files that the loader finds, and nothing else changes.

use crate::Folder;
use elftrace_tests::Outcome;

/// `linked` is in a/ and b/, `loaded` in a/ and in c/, where it needs a library of c/deep/ by `$ORIGIN`.
/// A link to that one is in d/, which has a deep/ of its own.
fn installation(link: &str) -> Folder {
    Folder::build(&format!(
        r#"mkdir -p bin a b c/deep; for folder in a b c c/deep; do echo in-$folder > $folder/data; done
           lib() {{ gcc -O1 -shared -fPIC -DNAME=$1 -DWHERE="\"$2\"" $S/located.c -o "${{@:2}}"; }}
           lib linked a/liblinked.so; lib linked b/liblinked.so
           lib loaded a/libloaded.so.1.2; ln -s libloaded.so.1.2 a/libloaded.so.1; ln -s ../a/libloaded.so.1 c/alias.so
           lib loaded c/deep/libdeep.so; lib unused c/module.so -Wl,--no-as-needed,-rpath,'$ORIGIN/deep' -Lc/deep -ldeep
           mkdir -p d/deep; ln -s ../c/module.so d; lib loaded d/deep/libdeep.so
           gcc $S/finder.c -La -llinked {link} -o bin/finder"#
    ))
}

#[test]
fn the_same_libraries_load_under_the_same_names() {
    let rows = [
        // link flags, environment, arguments, globs, calls
        ("-Wl,-rpath,$PWD/a", "", "", "--lib 'liblinked*'", "linked=1"),
        ("-Wl,-rpath,'$ORIGIN/../a'", "LD_LIBRARY_PATH=b", "", "--lib 'liblinked*'", "linked=1"),
        ("-Wl,--disable-new-dtags,-rpath,$PWD/a", "LD_LIBRARY_PATH=b", "", "--lib '*/a/*'", "linked=1"),
        ("", "LD_LIBRARY_PATH=b:a", "libloaded.so.1", "--lib 'libl*'", "linked=1 loaded=1"),
        ("", "LD_LIBRARY_PATH=a LD_PRELOAD=$PWD/b/liblinked.so", "", "--lib 'liblinked*'", "linked=1"),
        ("", "LD_LIBRARY_PATH=a", "c/module.so", "--lib module.so --lib libdeep.so", "loaded=1"),
        ("", "LD_LIBRARY_PATH=a", "$PWD/c/$(printf './%.0s' {1..200})deep/libdeep.so", "--lib libdeep.so", "loaded=1"),
        ("", "LD_LIBRARY_PATH=a", "d/module.so", "--lib module.so --lib libdeep.so", "loaded=1"),
        // One library under three names is loaded once, as the first name has it.
        ("", "LD_LIBRARY_PATH=a", "libloaded.so.1 c/alias.so a/libloaded.so.1.2", "--lib libloaded.so.1", "loaded=3"),
        ("", "LD_LIBRARY_PATH=a", "c/alias.so libloaded.so.1", "--lib 'libl*'", "linked=1"),
        ("", "LD_LIBRARY_PATH=a", "absent.so", "--lib 'libl*'", "linked=1"),
    ];
    let mut folder = (rows[0].0, installation(rows[0].0));
    for (link, environment, arguments, globs, calls) in rows {
        if folder.0 != link {
            folder = (link, installation(link));
        }
        let (folder, command) = (&folder.1, format!("bin/finder {arguments}"));
        let line = format!("{environment} elftrace record --as-is {globs} -F 'l[io]*ed' {command}");
        assert_eq!(folder.recording(&line), folder.run(&format!("{environment} {command}")), "{line}");
        assert_eq!(folder.calls(), calls, "{line}");
    }
}

#[test]
fn a_copy_of_the_program_finds_libraries_and_their_data_by_origin() {
    let folder = installation("-Wl,-rpath,'$ORIGIN/../a'");
    let command = "bin/finder libloaded.so.1 '$ORIGIN/../c/module.so'";
    // What a library finds by its own `$ORIGIN` is named by a path with no detours.
    let direct = |outcome: Outcome| Outcome { stdout: outcome.stdout.replace("/bin/../", "/"), ..outcome };
    let expected = direct(folder.run(command));
    for options in ["", "--as-is"] {
        let line =
            format!("elftrace record {options} --lib 'libl*' --lib module.so --lib libdeep.so -F '!*@plt' {command}");
        assert_eq!(direct(folder.recording(&line)), expected, "{options}");
        assert!(folder.calls().contains("linked=1 loaded=2"), "{options} {}", folder.calls());
    }
}

#[test]
fn the_programs_that_it_starts_get_the_copies_too() {
    let folder = installation("-Wl,-rpath,$PWD/a");
    folder.write("script", "#!/bin/sh\ncd a && ../bin/finder && env -i ../bin/finder && ../bin/finder && ls");
    folder.ok("chmod +x script");
    assert_eq!(folder.recording("elftrace record --lib 'liblinked*' -F linked ./script"), folder.run("./script"));
    assert_eq!(folder.calls(), "linked=2");
}

#[test]
fn what_it_leaves_running_loads_the_originals() {
    let folder = installation("-Wl,-rpath,$PWD/a");
    folder.write("script", "#!/bin/sh\n(read line < go; bin/finder > out 2>&1) > /dev/null 2>&1 &");
    folder.ok("chmod +x script; mkfifo go out; elftrace record --lib 'liblinked*' ./script");
    assert_eq!(folder.ok("echo > go; cat out"), folder.ok("bin/finder"));
}

#[test]
fn a_system_library_is_found_through_the_loaders_cache() {
    let folder =
        Folder::build("echo 'char *zlibVersion(); int main() { return !zlibVersion(); }' | gcc -xc - -l:libz.so.1");
    let real = folder.ok("realpath $(gcc -print-file-name=libz.so.1)");
    for glob in ["libz.so.1", real.trim().rsplit('/').next().unwrap()] {
        let outcome = folder.recording(&format!("elftrace record --lib {glob} -F main -F 'zlib*:mod:libz*' ./a.out"));
        assert_eq!(
            (outcome.status, outcome.stderr.as_str(), folder.outline().as_str()),
            (0, "", "main{ zlibVersion }")
        );
        assert_eq!(folder.json("elftrace info --json")["modules"][0]["path"], real.trim());
    }
}

#[test]
fn a_pattern_is_checked_against_the_libraries_that_load_later() {
    let rows = [
        ("loaded", ""),
        ("loaded:mod:libloaded*", ""),
        ("loadde", "no traceable function matches 'loadde'; nearest: loaded, dladdr@plt, dlopen@plt"),
        ("loaded:mod:libloaded.so.1", "no traced module matches 'libloaded.so.1'; nearest: libloaded.so.1.2"),
    ];
    let folder = installation("-Wl,-rpath,$PWD/a");
    for (pattern, warning) in rows {
        let line = format!("elftrace record --lib 'libloaded*' -F main -F '{pattern}' bin/finder libloaded.so.1");
        let expected =
            if warning.is_empty() { String::new() } else { format!("elftrace: filter: line 2: warning: {warning}\n") };
        assert_eq!(folder.recording(&line).stderr, expected);
    }
}

#[test]
fn what_cannot_be_traced_gets_one_line() {
    let rows = [
        ("", "--lib 'libnone*'", "--lib libnone*: warning: matches no library that glibc's loader loaded"),
        ("XDG_CACHE_HOME=$PWD/a:b", "--lib 'liblinked*'", "or has a ':' or a '$'"),
        ("XDG_CACHE_HOME=$PWD/'$LIB'", "--lib 'liblinked*'", "or has a ':' or a '$'"),
        ("XDG_CACHE_HOME=$PWD/$(printf %0220d)", "--lib 'liblinked*'", "its path is too long for LD_AUDIT"),
        ("", "--lib 'ld-linux*'", ".so.2: warning: runs as it is: the dynamic loader, which runs before"),
        (
            "XDG_CACHE_HOME=$PWD/a/data",
            "--lib absent",
            "--lib: warning: libraries run as they are: the cache cannot take",
        ),
        (
            "dd if=/dev/zero of=a/liblinked.so bs=1 seek=60 count=4 conv=notrunc status=none;",
            "--lib liblinked.so",
            "/a/liblinked.so: warning: runs as it is: ",
        ),
    ];
    let folder = installation("-Wl,-rpath,$PWD/a");
    for (setup, options, warning) in rows {
        let outcome = folder.recording(&format!("{setup} elftrace record --as-is {options} bin/finder"));
        assert_eq!((outcome.status, &outcome.stdout), (0, &folder.ok("bin/finder")), "{options}");
        assert!(outcome.stderr.contains(warning) && outcome.stderr.lines().count() == 1, "{outcome:?}");
    }
    assert_eq!(folder.run("elftrace record --lib '' bin/finder").status, 2);
}
