//! What the output holds, and what a second rewrite does.

use goblin::elf::Elf;

use crate::{LAYOUTS, Pair, sections};

/// The output has one section of each name, and `__mcount_loc` lists just the input's sites, each now a NOP.
#[track_caller]
fn assert_one_whole_table(pair: &Pair) {
    let case = &pair.command;
    let bytes = pair.read("new");
    let elf = Elf::parse(&bytes).unwrap();
    for name in ["__mcount_loc", "elftrace_sites", "elftrace_runtime", ".eh_frame", ".eh_frame_hdr"] {
        assert_eq!(sections(&elf, name).len(), 1, "{case}: {name}");
    }
    let table = &bytes[sections(&elf, "__mcount_loc")[0].file_range().unwrap()];
    let listed: Vec<u64> = table.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
    let sites = pair.json("elftrace sites old --json")["sites"].clone();
    let mut expected: Vec<_> = sites.as_array().unwrap().iter().map(|site| site["address"].as_u64().unwrap()).collect();
    expected.sort_unstable();
    assert!(expected.len() >= 3, "{case}");
    assert_eq!(listed, expected, "{case}");
    assert_eq!(pair.json("elftrace sites new --json")["sites"], sites, "{case}");

    let (first, last) = (listed[0], listed[listed.len() - 1]);
    let code = pair.ok(&format!("objdump -d --start-address={first} --stop-address={} new", last + 16));
    for address in listed {
        let line = code.lines().find(|line| line.trim_start().starts_with(&format!("{address:x}:")));
        assert!(line.is_some_and(|line| line.contains("nop")), "{case}: {address:x} is {line:?}");
    }
}

#[test]
fn mcount_loc_lists_every_site_as_a_nop() {
    for compiler in LAYOUTS.into_iter().chain(["gcc -pg", "gcc -pg -mrecord-mcount -fno-pie -no-pie"]) {
        assert_one_whole_table(&Pair::build(compiler, "calls.c"));
    }
}

#[test]
fn tables_from_recordmcount_are_replaced() {
    let pair = Pair::from_command(
        "echo 'void other(void) {}' | gcc -pg -mfentry -c -xc - -o other.o && gcc -O1 -pg -mfentry -c $S/calls.c \
         && recordmcount calls.o && gcc calls.o other.o -o old",
    );
    assert_one_whole_table(&pair);
    pair.assert_traces("new", "work", 177);
}

#[test]
fn the_same_input_gives_the_same_bytes_and_a_second_rewrite_changes_nothing() {
    for compiler in LAYOUTS {
        let pair = Pair::build(compiler, "calls.c");
        pair.ok("cp old again && elftrace rewrite again && cmp new again");
        pair.ok("elftrace rewrite again && cmp new again");
        pair.ok("strip new again && elftrace rewrite again && cmp new again");
    }
}

#[test]
fn the_mode_is_kept() {
    let pair = Pair::from_command("gcc -pg -mfentry $S/calls.c -o old && chmod 751 old");
    assert_eq!(pair.ok("elftrace rewrite old && stat -c %a old new"), "751\n751\n");
}

/// Links `calls.c` with the runtime, after `prepare` has had its object.
fn linked_with_runtime(prepare: &str, flags: &str) -> Pair {
    Pair::from_command(&format!(
        "elftrace install-runtime . && gcc -O1 -pg -mfentry -c $S/calls.c && {prepare} && gcc {flags} calls.o -Llib -lelftrace -o old"
    ))
}

#[test]
fn a_linked_runtime_gets_only_a_table() {
    for (prepare, flags) in
        [("true", ""), ("recordmcount --keep-calls calls.o", "-static"), ("recordmcount calls.o", "-pg")]
    {
        let pair = linked_with_runtime(prepare, flags);
        pair.assert_traces("new", "work", 177);
        let (old, new) = (pair.read("old"), pair.read("new"));
        let (old, new) = (Elf::parse(&old).unwrap(), Elf::parse(&new).unwrap());
        assert_eq!((new.entry, new.header.e_phnum), (old.entry, old.header.e_phnum + 1), "{}", pair.command);
        for name in ["__mcount_loc", "elftrace_sites", "elftrace_runtime"] {
            assert_eq!(sections(&new, name).len(), 1, "{}: {name}", pair.command);
        }
    }
}

#[test]
fn a_link_that_left_nothing_to_do_is_not_changed() {
    linked_with_runtime("recordmcount calls.o", "").ok("cmp old new");
}
