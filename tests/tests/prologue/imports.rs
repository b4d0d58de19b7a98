//! Calls into libraries are counted at the PLT or the GOT.

use elftrace_tests::Scratch;

use crate::{SOURCES, calls};

#[test]
fn imports_are_counted_with_every_linker() {
    let layouts = ["", "-Wl,-z,now", "-fno-plt", "-fno-pie -no-pie"];
    let linkers = ["bfd", "gold", "lld", "mold"];
    let plain = linkers.iter().flat_map(|linker| layouts.map(|layout| format!("-fuse-ld={linker} {layout}")));
    let with_plt_sec = ["-fuse-ld=bfd -Wl,-z,ibtplt", "-fuse-ld=lld -Wl,-z,force-ibt"];
    let scratch = Scratch::default();
    for flags in plain.chain(with_plt_sec.map(|flags| format!("-fcf-protection {flags}"))) {
        scratch.ok(&format!("gcc -O2 {flags} {SOURCES}/imports.c -o program"));
        let calls = calls(&scratch, "program");
        for (name, count) in [("getpid", 100), ("getppid", 50), ("_setjmp", 1), ("vfork", 1), ("dlsym", 1)] {
            assert_eq!(calls.get(&format!("{name}@plt")), Some(&count), "{name} {flags}");
        }
    }
}
