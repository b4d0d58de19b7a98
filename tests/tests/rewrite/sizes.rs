//! The runtime's room follows the size of the file, and a file past a limit is refused.

use goblin::elf::Elf;

use crate::layout::assert_sound;
use crate::{Pair, sections};

#[test]
fn exceptions_pass_through_the_thunks_of_each_runtime() {
    let mut sizes = Vec::new();
    for code_bytes in [1, 1 << 20, 5 << 20] {
        let padding = format!("echo '.skip {code_bytes}, 0xcc' | as --noexecstack -o padding.o");
        let pair = Pair::from_command(&format!("{padding} && g++ -O1 -pg -mfentry $S/throw.cc padding.o -o old"));
        pair.assert_traces("new", "work", 12);
        sizes.push(sections(&Elf::parse(&pair.read("new")).unwrap(), ".elftrace.bss")[0].sh_size);
    }
    assert!(sizes.is_sorted_by(|smaller, larger| smaller < larger), "{sizes:?}");
}

#[test]
fn a_small_program_runs_in_little_address_space() {
    let pair = Pair::build("gcc -pg -mfentry", "calls.c");
    let expected = pair.run("./old");
    assert_eq!(pair.run("ulimit -v 12000; ./new"), expected);
    let traced = pair.run("ulimit -v 12000; ELFTRACE_FILTER=/dev/null ./new");
    assert_eq!((traced.status, &traced.stdout), (expected.status, &expected.stdout));
    assert_eq!(traced.stderr.lines().count(), 1, "{traced:?}");
}

#[test]
fn the_runtime_goes_below_a_bss_of_gigabytes() {
    let cases = [
        // Flags, and options of the rewrite.
        ("-pg -mfentry", ""),
        ("-fuse-ld=gold", "--all"),
        ("-pg -mfentry -fuse-ld=lld -Wl,--image-base=0x10000000", ""),
        ("-pg -mfentry -Wl,-z,max-page-size=0x200000", ""),
    ];
    for (flags, options) in cases {
        let big = "echo 'char big[3000000000]; __attribute__((destructor)) void end(void) { big[sizeof big - 1]++; }'";
        let build = format!(
            "{big} > big.c && gcc -O1 -fno-pie -no-pie -mcmodel=medium {flags} $S/throw.cc big.c -lstdc++ -o old"
        );
        let pair = Pair::with_options(&build, options);
        pair.assert_traces("new", "work", 12);
        assert_sound(&pair);
        for tool in ["strip", "eu-strip"] {
            assert_eq!(pair.ok(&format!("cp new stripped && {tool} stripped 2>&1")), "", "{tool} after {flags}");
            pair.assert_traces("stripped", "work", 12);
        }
    }
}
