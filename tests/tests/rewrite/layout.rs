//! Every kind of executable, from every linker, runs and traces.

use std::collections::BTreeSet;

use goblin::elf::program_header::{PF_W, PF_X, PT_LOAD, PT_PHDR};
use goblin::elf::section_header::{SHF_ALLOC, SHT_NOBITS};
use goblin::elf::{Elf, ProgramHeader};

use crate::{LAYOUTS, Pair, sections};

#[test]
fn programs_from_gnu_ld_trace() {
    assert_all_trace(&[
        "gcc -pg -mfentry",
        "gcc -pg",
        "gcc -pg -mfentry -fno-pie -no-pie",
        "gcc -pg -mfentry -mnop-mcount -mrecord-mcount -fno-pie -no-pie",
        "gcc -pg -mfentry -static",
        "gcc -pg -mfentry -static-pie",
        "gcc -pg -mfentry -Wl,-z,noseparate-code",
        "gcc -pg -mfentry -Wl,-z,noseparate-code,-z,max-page-size=0x200000 -static",
        "gcc -pg -mfentry -Wl,-z,now,--hash-style=both -rdynamic -fno-plt -fcf-protection",
        "gcc -pg -mfentry -Wl,-z,pack-relative-relocs",
        "gcc -pg -mfentry -Wl,-z,pack-relative-relocs -static-pie",
        "gcc -pg -mfentry -Wl,--emit-relocs,--build-id=none",
        "gcc -pg -mfentry -DBSS_BYTES=4000000",
        "gcc -pg -mfentry -DBSS_BYTES=1900000000",
        "clang -fpatchable-function-entry=5",
    ]);
}

#[test]
fn programs_from_other_linkers_trace() {
    assert_all_trace(&[
        "gcc -pg -mfentry -fuse-ld=gold",
        "gcc -pg -mfentry -fuse-ld=gold -fno-pie -no-pie",
        "gcc -pg -mfentry -fuse-ld=gold -static",
        "clang -pg -mfentry -fuse-ld=lld",
        "gcc -pg -mfentry -fuse-ld=lld -static",
        "gcc -pg -mfentry -fuse-ld=lld -static -Wl,-z,max-page-size=0x200000",
        "gcc -pg -mfentry -fuse-ld=lld -static-pie",
        "gcc -pg -mfentry -fuse-ld=mold",
        "gcc -pg -mfentry -fuse-ld=mold -fno-pie -no-pie",
        "gcc -pg -mfentry -fuse-ld=mold -static",
        "gcc -pg -mfentry -fuse-ld=mold -static-pie",
    ]);
}

#[test]
fn musl_programs_trace() {
    assert_all_trace(&[
        "musl-gcc -fpatchable-function-entry=5",
        "musl-gcc -fpatchable-function-entry=5 -fno-pie -no-pie",
        "musl-gcc -fpatchable-function-entry=5 -static",
        // The wrapper has no rule for a static PIE.
        "L=$(dirname $(musl-gcc '-###' x.o 2>&1 | grep -o '/[^ \"]*/crti.o')); musl-gcc -fpatchable-function-entry=5 \
         -static -nostartfiles $L/rcrt1.o $L/crti.o $L/crtn.o -Wl,-pie,--no-dynamic-linker,-z,text",
    ]);
}

fn assert_all_trace(compilers: &[&str]) {
    for compiler in compilers {
        let pair = Pair::build(compiler, "calls.c");
        pair.assert_traces("new", "work", 177);
        assert_sound(&pair);
    }
}

/// A second parser and the checkers find nothing wrong with `new` that they did not with `old`.
pub fn assert_sound(pair: &Pair) {
    assert_well_formed(pair);
    assert_eq!(complaints(pair, "new").difference(&complaints(pair, "old")).next(), None, "{}", pair.command);
}

/// What the checkers say, less the numbers: some complaints about the input name a symbol or a header by its index.
fn complaints(pair: &Pair, file: &str) -> BTreeSet<String> {
    let outcome = pair.run(&format!("readelf -aW {file} 2>&1 >/dev/null; eu-elflint --gnu-ld --quiet {file}"));
    assert!(outcome.status <= 1 && outcome.stderr.is_empty(), "{outcome:?}");
    outcome
        .stdout
        .lines()
        .map(|line| line.replace(|letter: char| letter.is_ascii_digit() || letter == ' ', ""))
        .collect()
}

fn assert_well_formed(pair: &Pair) {
    let case = &pair.command;
    let (old_bytes, new_bytes) = (pair.read("old"), pair.read("new"));
    let (old, new) = (Elf::parse(&old_bytes).unwrap(), Elf::parse(&new_bytes).unwrap());
    assert_eq!((&new.libraries, new.interpreter), (&old.libraries, old.interpreter), "{case}");
    for name in [".text", ".rodata", ".data", ".bss"] {
        let places = |elf| sections(elf, name).iter().map(|at| (at.sh_addr, at.sh_size)).collect::<Vec<_>>();
        assert_eq!(places(&new), places(&old), "{case}: {name}");
    }

    // An old kernel takes the headers to be in the first segment, at their offset in the file.
    let loads: Vec<&ProgramHeader> = new.program_headers.iter().filter(|header| header.p_type == PT_LOAD).collect();
    assert_eq!((new.header.e_phoff, loads[0].p_offset), (64, 0), "{case}");
    assert!(64 + 56 * u64::from(new.header.e_phnum) <= loads[0].p_filesz, "{case}");
    for header in new.program_headers.iter().filter(|header| header.p_type == PT_PHDR) {
        assert_eq!(header.p_vaddr, loads[0].p_vaddr + 64, "{case}");
    }
    assert!(loads.iter().all(|load| load.p_flags & (PF_W | PF_X) != PF_W | PF_X), "{case}");

    // A core dump keeps only the first page of the file.
    for build_id in sections(&new, ".note.gnu.build-id") {
        assert!(build_id.sh_offset + build_id.sh_size <= 4096, "{case}");
    }

    // `strip` keeps only what has a section.
    let mut unclaimed = new_bytes.clone();
    let loaded = new.section_headers.iter().filter(|at| at.sh_flags & u64::from(SHF_ALLOC) != 0);
    loaded.filter(|at| at.sh_type != SHT_NOBITS).for_each(|at| unclaimed[at.file_range().unwrap()].fill(0));
    let is_new = |load: &&&ProgramHeader| old.program_headers.iter().all(|linked| linked.p_vaddr != load.p_vaddr);
    assert!(
        loads[1..].iter().filter(is_new).all(|load| unclaimed[load.file_range()].iter().all(|&byte| byte == 0)),
        "{case}"
    );
    assert!(new_bytes.len() < old_bytes.len() + (3 << 20), "{case}: the file grew to {}", new_bytes.len());
}

#[test]
fn exceptions_pass_through_traced_calls() {
    for flags in
        ["", "-fno-pie -no-pie -fuse-ld=gold", "-static", "-static-pie", "-static -fuse-ld=lld", "-fuse-ld=mold"]
    {
        Pair::build(&format!("g++ -pg -mfentry {flags}"), "throw.cc").assert_traces("new", "work", 12);
    }
}

#[test]
fn a_program_still_finds_its_own_headers() {
    for compiler in LAYOUTS {
        let pair = Pair::build(&format!("{compiler} -Wl,--build-id=0x0123456789abcdef"), "headers.c");
        pair.assert_traces("new", "main", 1);
        assert_eq!(pair.ok("strip new && ./new").matches("0123456789abcdef").count(), 3, "{compiler}");
    }
}

#[test]
fn a_note_that_cannot_move_keeps_its_address() {
    let pair = Pair::build("gcc -pg -mfentry -fno-pie -no-pie $S/note.c", "calls.c");
    pair.assert_traces("new", "work", 177);
    let note = |file| pair.ok(&format!("readelf -x .note.sample {file} | grep 0x"));
    assert_eq!(note("new"), note("old"));
}

#[test]
fn a_stripped_program_traces() {
    for compiler in LAYOUTS {
        let pair = Pair::from_command(&format!("{compiler} -O1 $S/calls.c -o full && strip full -o old"));
        assert_eq!(pair.traced("new"), pair.run("./old argument"), "{compiler}");
        let report = pair.json("elftrace report elftrace.data --json");
        assert!(report["functions"].as_array().unwrap().iter().any(|row| row["calls"] == 177), "{compiler}: {report}");
        assert!(sections(&Elf::parse(&pair.read("new")).unwrap(), ".symtab").is_empty(), "{compiler}");
    }
}

#[test]
fn appended_data_stays_at_the_end() {
    let pair = Pair::from_command("gcc -O1 -pg -mfentry $S/calls.c -o old && printf 'payload\\0\\0' >> old");
    pair.assert_traces("new", "work", 177);
    let bytes = pair.read("new");
    let header = Elf::parse(&bytes).unwrap().header;
    assert_eq!(&bytes[header.e_shoff as usize + 64 * usize::from(header.e_shnum)..], b"payload\0\0");
}
