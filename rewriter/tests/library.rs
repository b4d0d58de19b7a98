//! The library's interface, on programs that gcc builds here.

use std::process::Command;

use elftrace_rewriter::{Error, LINKED_RUNTIME, is_traceable, rewrite, rewrite_owned};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use recordmcount::Options;

/// Builds a small program with these arguments, among which `runtime.o` is the linked runtime.
fn build(arguments: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("runtime.o"), LINKED_RUNTIME).unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata/rewrite/calls.c");
    let mut gcc = Command::new("gcc");
    gcc.args(["-O1", source, "-o", "program"]).args(arguments.split_whitespace()).current_dir(folder.path());
    assert!(gcc.status().unwrap().success(), "gcc {arguments}");
    std::fs::read(folder.path().join("program")).unwrap()
}

#[test]
fn a_rewrite_counts_its_sites_and_makes_the_program_traceable() {
    for arguments in ["-pg -mfentry", "-pg -mfentry runtime.o"] {
        let input = build(arguments);
        let first = rewrite(&input).unwrap();
        assert_eq!((first.traceable, first.skipped, first.changed), (3, 0, true), "{arguments}");
        assert!(first.functions > first.traceable, "{arguments}");
        assert_eq!((is_traceable(&input), is_traceable(&first.bytes)), (false, true), "{arguments}");

        assert!(rewrite_owned(input, Options::default()).unwrap() == first, "{arguments}");

        let second = rewrite(&first.bytes).unwrap();
        assert_eq!((second.traceable, second.changed), (3, false), "{arguments}");
        assert!(second.bytes == first.bytes, "{arguments}");
    }
}

#[test]
fn a_program_with_no_sites_is_told_apart() {
    assert!(matches!(rewrite(&build("")), Err(Error::NoSites)));
}

/// Overwrites a few fields of a sample, and perhaps cuts it short. `PROPTEST_CASES` asks for a longer run.
#[test]
fn damaged_input_gives_one_line_or_a_modest_file() {
    let samples = [
        build("-pg -Wl,--emit-relocs"),
        build("-pg -mfentry -s -fuse-ld=lld"),
        build("-fpatchable-function-entry=5 -static -nostdlib -Wl,-e,main,--unresolved-symbols=ignore-all"),
        build("-pg -mfentry -Wl,--strip-debug runtime.o"),
        build("-fpatchable-function-entry=5 -fPIC -shared"),
        build("-fPIC -shared -nostartfiles -fuse-ld=lld -Wl,-z,nocombreloc"),
        build("-no-pie -fno-pie -mcmodel=medium -DBSS_BYTES=3000000000"),
    ];
    let value = prop_oneof![any::<u64>(), 0..64u64, 0..0x5000u64, (0..64u32).prop_map(|bit| 1 << bit), Just(u64::MAX)];
    let change = (0..4, any::<Index>(), prop::sample::select(&[1usize, 2, 4, 8][..]), value);
    let damage =
        (any::<(Index, bool)>(), prop::collection::vec(change, 1..4), prop::option::weighted(0.05, any::<Index>()));
    let defaults = Config::default();
    let config =
        Config { cases: defaults.cases.max(4000), rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..defaults };

    let outcome = TestRunner::new(config).run(&damage, |((sample, all), changes, cut)| {
        let mut input = sample.get(&samples).clone();
        let size = input.len();
        for (region, place, width, value) in changes {
            // Most of the structure is near the two ends.
            let range = [0..1024, 0..size, size - 2560..size, size - 2560..size][region as usize].clone();
            let at = (range.start + place.index(range.len() - 8)) / width * width;
            input[at..at + width].copy_from_slice(&value.to_le_bytes()[..width]);
        }
        input.truncate(cut.map_or(size, |cut| cut.index(size)));

        is_traceable(&input);
        match rewrite_owned(input, Options { all, debug: None }) {
            Ok(rewritten) => prop_assert!(is_traceable(&rewritten.bytes) && rewritten.bytes.len() < size + (3 << 20)),
            Err(error) => prop_assert_eq!(error.to_string().lines().count(), 1),
        }
        Ok(())
    });
    outcome.unwrap();
}
