//! `--all`: the moved instructions run, fault and unwind as they did in their function.

use goblin::elf::Elf;
use goblin::elf::section_header::SHF_EXECINSTR;

use crate::layout::assert_sound;
use crate::{Pair, sections};

fn with_all(compiler: &str, source: &str) -> Pair {
    Pair::with_options(&format!("{compiler} $S/{source} -o old"), "--all")
}

/// The address and the size of the moved code in `new`, from the start of the program.
fn moved_code(pair: &Pair) -> (u64, u64) {
    let (old, new) = (pair.read("old"), pair.read("new"));
    let (old, new) = (Elf::parse(&old).unwrap(), Elf::parse(&new).unwrap());
    let [section] = sections(&new, ".elftrace.moved")[..] else { panic!("{}: no moved code", pair.command) };
    assert_ne!(section.sh_flags & u64::from(SHF_EXECINSTR), 0);
    let start = old.program_headers.iter().find(|header| header.is_read() && header.p_offset == 0).unwrap().p_vaddr;
    (section.sh_addr - start, section.sh_size)
}

#[test]
fn programs_with_no_sites_trace_and_keep_their_code() {
    let compilers = [
        "gcc",
        "gcc -fno-pie -no-pie -fuse-ld=lld -fcf-protection",
        "gcc -static",
        "gcc -static-pie -fuse-ld=mold",
        "gcc -fno-asynchronous-unwind-tables -fuse-ld=gold",
        "gcc -DBSS_BYTES=1900000000",
        "musl-gcc -static",
    ];
    for compiler in compilers {
        let pair = with_all(&format!("{compiler} -O1"), "calls.c");
        pair.assert_traces("new", "work", 177);
        assert_sound(&pair);
        moved_code(&pair);
        pair.ok("cmp <(readelf -x .text old) <(readelf -x .text new) && strip new");
        pair.assert_traces("new", "work", 177);
    }
}

#[test]
fn a_moved_instruction_faults_and_throws_as_before() {
    // LLVM's libunwind cannot throw out of a signal handler, even untraced.
    let unwinders = ["", "-static", "-no-pie -fno-pie", "-l:libunwind.so.8"];
    for unwinder in unwinders {
        let pair = with_all("g++ -O2 -fnon-call-exceptions -Wl,--no-as-needed", &format!("faults.cc {unwinder}"));
        for victim in ["leaf", "catches", "cleans", "calls"] {
            pair.assert_traces("new", victim, 4);
        }
        // Only `leaf` faults in moved code. An instruction that has a landing pad is left in its function.
        assert_eq!(pair.ok("ELFTRACE_FILTER=/dev/null ./new count strays | tail -1"), "4\n", "{unwinder}");
    }
}

#[test]
fn every_moved_instruction_unwinds() {
    for flags in ["", "-no-pie -fno-pie -Wl,-z,now", "-Wl,--no-as-needed -l:libunwind.so.8"] {
        let pair = with_all(&format!("gcc -O1 {flags}"), "steps.c");
        let (start, size) = moved_code(&pair);
        let filter = r"printf '%s\n' pushes branches counts calls imports '*abs@plt' > filter";
        let printed = pair.ok(&format!("{filter}; ELFTRACE_FILTER=filter ./new {start:x} {size:x}"));
        let (steps, broken) = printed.trim().split_once(' ').unwrap();
        assert!(steps.parse::<u32>().unwrap() >= 50 && broken == "0", "{flags}: {printed}");
    }
}

#[test]
fn gdb_names_the_function_of_a_moved_instruction() {
    let pair = with_all("g++ -O2 -g -fnon-call-exceptions", "faults.cc");
    let text = pair.ok("ELFTRACE_FILTER=/dev/null gdb -nx -batch -ex run -ex bt -ex kill ./new 2>&1");
    let frames: Vec<&str> = text.lines().filter(|line| line.starts_with('#')).collect();
    let expected = ["elftrace_moved ()", "leaf (pointer=", "elftrace_thunks ()", "main ("];
    assert!(frames.len() == 4 && frames.iter().zip(expected).all(|(frame, name)| frame.contains(name)), "{text}");
}

#[test]
fn the_profiler_stays_off() {
    with_all("gcc -pg", "profiler.c").ok("ELFTRACE_FILTER=/dev/null ./new | grep 'timer off' && ! test -e gmon.out");
}

#[test]
fn a_second_rewrite_changes_nothing_or_says_what_to_do() {
    let pair = with_all("gcc -O1 -pg -mfentry -static", "calls.c");
    pair.ok("cp old again && RAYON_NUM_THREADS=1 elftrace rewrite --all again && cmp new again");
    pair.ok("elftrace rewrite --all again && elftrace rewrite again && cmp new again");
    let outcome = pair.run("elftrace rewrite old && cp old before && elftrace rewrite --all old");
    assert!(outcome.status == 1 && outcome.stderr.contains("already rewritten without --all"), "{outcome:?}");
    pair.ok("cmp old before");
}
