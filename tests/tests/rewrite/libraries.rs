//! Shared libraries from every linker start the runtime first, and are otherwise as they were linked.

use goblin::elf::Elf;
use goblin::elf::dynamic::{DT_INIT, DT_RELACOUNT};

use crate::layout::assert_sound;
use crate::{Pair, sections};

/// `old` and `new` are the library. The programs are not rewritten, and find it as `libplugin.so`.
fn plugin(flags: &str) -> Pair {
    let sites = "-O1 -fpatchable-function-entry=5";
    Pair::from_command(&format!("gcc {sites} -fPIC -shared -Wl,-soname,libplugin.so $S/plugin.c {flags} -o old"))
}

/// The program that `link` makes acts the same with `library` as with `old`, and each call of `work` is traced.
#[track_caller]
fn assert_traces(pair: &Pair, library: &str, link: &str) {
    let case = format!("{library} from {}, with {link}", pair.command);
    let build = format!("gcc $ROOT/testdata/rewrite/host.c -Wl,-rpath,'$ORIGIN' -L. {link} -o host 2>&1");
    pair.ok(&format!("cp old libplugin.so && {build}"));
    let expected = pair.ok("./host argument");
    assert_eq!(pair.ok(&format!("cp {library} libplugin.so && {build}")), "", "{case}");
    assert_eq!(pair.ok("./host argument"), expected, "{case}");
    let traced = pair.traced("host");
    assert_eq!((traced.status, &traced.stdout, &*traced.stderr), (0, &expected, ""), "{case}");

    // Each initializer and finalizer makes one call and prints a line, and `main` prints one for 177 calls.
    let is_hook = |line: &str| ["init", "first", "second", "last"].iter().any(|name| line.starts_with(name));
    let calls = expected.lines().map(|line| if is_hook(line) { 1 } else { 177 }).sum();
    assert_eq!(pair.calls("work"), Some(calls), "{case}");
}

#[test]
fn libraries_from_every_linker_trace() {
    let cases = [
        "",
        "-DOWN_INIT -Wl,-init,own_init,--version-script,$S/plugin.map",
        "-Wl,-z,now,-z,pack-relative-relocs,--hash-style=both,-Bsymbolic -fcf-protection -ftls-model=initial-exec",
        "-Wl,-z,noseparate-code,-z,max-page-size=0x200000,--emit-relocs -mtls-dialect=gnu2",
        // As prelink leaves one.
        "-Wl,-Ttext-segment=0x3000000000",
        "-fuse-ld=gold -DOWN_INIT -Wl,-init,own_init",
        "-fuse-ld=lld -Wl,--version-script,$S/plugin.map",
        "-fuse-ld=lld -Wl,--no-rosegment,-z,rodynamic",
        "-fuse-ld=mold",
    ];
    for flags in cases {
        let pair = plugin(flags);
        assert_traces(&pair, "new", "-lplugin");
        assert_traces(&pair, "new", "-DFLAGS=RTLD_LAZY");
        assert_sound(&pair);
    }
}

#[test]
fn a_library_with_no_dt_init_gains_one() {
    let cases = [
        // Flags, whether DT_RELACOUNT gives way, and whether the dynamic section moves.
        ("", false, false),
        ("-DNO_ARRAY", false, false),
        ("-fuse-ld=mold -Wl,-init,none", false, false),
        ("-fuse-ld=lld", true, false),
        ("-fuse-ld=lld -Wl,-z,nocombreloc", false, true),
        ("-fuse-ld=lld -Wl,-z,nocombreloc -DNO_ARRAY", false, true),
        ("-Wl,--spare-dynamic-tags=0,-z,pack-relative-relocs", false, true),
    ];
    for (flags, gives_way, moves) in cases {
        let pair = plugin(&format!("-nostartfiles {flags}"));
        let (old, new) = (pair.read("old"), pair.read("new"));
        let (old, new) = (Elf::parse(&old).unwrap(), Elf::parse(&new).unwrap());
        let has = |elf: &Elf, tag| elf.dynamic.as_ref().unwrap().dyns.iter().any(|entry| entry.d_tag == tag);
        assert_eq!((has(&old, DT_INIT), has(&new, DT_INIT)), (false, true), "{flags}");
        assert_eq!(has(&old, DT_RELACOUNT) != has(&new, DT_RELACOUNT), gives_way, "{flags}");
        assert_eq!(sections(&old, ".dynamic")[0].sh_addr != sections(&new, ".dynamic")[0].sh_addr, moves, "{flags}");
        assert_sound(&pair);
        assert_traces(&pair, "new", "-lplugin");
        assert_eq!(pair.ok("strip new -o stripped 2>&1"), "", "{flags}");
        assert_traces(&pair, "stripped", "-DFLAGS=RTLD_NOW");
    }
}

#[test]
fn a_library_goes_through_other_tools() {
    let pair = plugin("-g -DOWN_INIT -Wl,-init,own_init,--version-script,$S/plugin.map");
    for tool in ["strip", "llvm-strip", "eu-strip"] {
        assert_eq!(pair.ok(&format!("cp new stripped && {tool} stripped 2>&1")), "", "{tool}");
        assert_traces(&pair, "stripped", "-lplugin");
    }
    for link in ["-lplugin -fuse-ld=gold", "-lplugin -fuse-ld=lld", "-lplugin -fuse-ld=mold -no-pie"] {
        assert_traces(&pair, "new", link);
    }
    assert_traces(&pair, "new", "'-DFLAGS=RTLD_NOW|RTLD_DEEPBIND|RTLD_GLOBAL'");
    pair.ok("cp old again && elftrace rewrite again && cmp new again && elftrace rewrite again && cmp new again");
}

#[test]
fn a_file_that_is_both_library_and_program_stays_both() {
    let pair = Pair::with_options("cp /lib/x86_64-linux-gnu/libc.so.6 old", "--all");
    assert_sound(&pair);
    assert_eq!(pair.ok("./new"), pair.ok("./old"));
    pair.ok("mv new libc.so.6 && g++ -O1 $ROOT/testdata/rewrite/throw.cc -Wl,-rpath,'$ORIGIN' -o old");
    pair.assert_traces("old", "__libc_start_main", 1);
}
