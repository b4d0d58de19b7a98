//! How much of real programs `all` can trace.

use std::ops::Range;

use elftrace_format::sites::Kind;
use elftrace_tests::Scratch;
use recordmcount::{Function, Scan, Skip};

use crate::all::scan_all;

const JUMP: u64 = 5;

#[test]
fn nearly_every_function_is_traceable() {
    let scratch = Scratch::default();
    scratch.ok("rustc -O $ROOT/testdata/prologue/words.rs");
    let rust = scratch.path("words");
    let files = [
        // file, the fewest functions that it has
        ("/usr/bin/python3", 5000),
        ("/usr/bin/git", 4000),
        ("/usr/bin/bash", 2000),
        ("/usr/lib/x86_64-linux-gnu/libsqlite3.so.0", 2000),
        (rust.to_str().unwrap(), 400),
    ];
    for (file, fewest) in files {
        let scan = scan_all(&std::fs::read(file).unwrap());
        let is_counted = |function: &&Function| match &function.site {
            Ok(site) => function.size >= JUMP && site.kind != Kind::Plt,
            Err(skip) => function.size >= JUMP && *skip != Skip::ColdPart,
        };
        let functions: Vec<_> = scan.functions.iter().filter(is_counted).collect();
        let traceable = functions.iter().filter(|function| function.site.is_ok()).count();
        println!("{file}: {traceable} of {}", functions.len());
        assert!(traceable >= fewest && traceable * 100 >= functions.len() * 98, "{file}");
        assert_no_byte_is_patched_twice(&scan);
    }
}

#[track_caller]
fn assert_no_byte_is_patched_twice(scan: &Scan) {
    let mut patched: Vec<Range<u64>> = Vec::new();
    for function in &scan.functions {
        let Ok(site) = &function.site else { continue };
        let start = function.address.0 + u64::from(site.patch.offset);
        let far_jump = start.wrapping_add_signed(site.patch.hop_distance() as i64);
        patched.push(start..start + u64::from(site.patch.len));
        patched.extend((far_jump != start).then_some(far_jump..far_jump + JUMP));
    }
    patched.sort_by_key(|range| range.start);
    assert_eq!(patched.windows(2).find(|pair| pair[0].end > pair[1].start), None);
}
