//! Code that is hard to judge: what is no site, what cannot be patched, and what needs its return address.

use elftrace_format::sites::Kind;
use elftrace_tests::Scratch;
use recordmcount::{LinkAddr, Scan, Skip};

use crate::{PROGRAMS, SHAPES, build, function, kinds};

fn entry_only(scan: &Scan) -> Vec<&str> {
    let marked = scan.functions.iter().filter(|f| f.site.as_ref().is_ok_and(|site| site.patch.entry_only()));
    marked.map(|function| function.name.as_str()).collect()
}

#[test]
fn functions_that_need_their_return_address_are_entry_only() {
    let cases = [
        "gcc -pg -mfentry -c",
        "gcc -pg -mfentry -fno-plt -fPIC -shared",
        "gcc -pg -fstack-clash-protection",
        "gcc -fpatchable-function-entry=5 -mfunction-return=thunk-inline -static",
        "clang -pg -c -ffunction-sections",
        "clang -fpatchable-function-entry=5",
        "clang -fpatchable-function-entry=5 -mspeculative-load-hardening",
    ];
    let scratch = Scratch::default();
    for compile in cases {
        let scan = build(&scratch, &format!("{compile} -O2 {PROGRAMS}/return_address.c -o out"));
        let names = scan.functions.iter().map(|function| function.name.as_str());
        let expected: Vec<_> = names.filter(|name| name.starts_with("needs_") && !name.contains('.')).collect();
        assert_eq!(expected.len(), 10, "{compile}");
        assert_eq!(entry_only(&scan), expected, "{compile}");
    }
}

#[test]
fn a_programs_own_calls_to_mcount_are_left_alone() {
    let scratch = Scratch::default();
    for compile in ["gcc -O0", "gcc -O2", "gcc -O2 -fno-omit-frame-pointer", "clang -O0"] {
        let scan = build(&scratch, &format!("{compile} -c {PROGRAMS}/own_mcount.c -o out"));
        assert_eq!((scan.functions.len(), scan.edits), (4, vec![]), "{compile}");
    }
    let scan = build(&scratch, &format!("gcc -O2 -pg -c {PROGRAMS}/own_mcount.c -o out"));
    assert_eq!((kinds(&scan).len(), scan.edits.len()), (4, 4));
}

#[test]
fn a_call_that_cannot_be_traced_is_still_listed_and_turned_off() {
    let scan = build(&Scratch::default(), &format!("as {PROGRAMS}/odd.s -o out"));
    let at = |name, offset| LinkAddr(function(&scan, name).address.0 + offset);
    let cases = [
        // function, reason, where its call is
        ("relative_operand", Skip::Immovable { at: at("relative_operand", 4) }, Some(11)),
        ("relocated_operand", Skip::Immovable { at: at("relocated_operand", 4) }, Some(9)),
        ("loop_in_prologue", Skip::BranchIntoPatch { from: at("loop_in_prologue", 6) }, Some(8)),
        ("bytes_in_operands", Skip::NoSite, None),
        ("aligned_loop", Skip::NoSite, None),
    ];
    for (name, reason, _) in cases {
        assert_eq!(function(&scan, name).site, Err(reason), "{name}");
    }
    let calls: Vec<_> = cases.into_iter().filter_map(|(name, _, call)| Some(at(name, call?))).collect();
    assert_eq!(scan.locations, calls);
    assert!(scan.edits.iter().map(|edit| edit.address).eq(calls));
}

#[test]
fn flags_that_leave_no_usable_site_give_a_reason() {
    let cases = [
        ("gcc -fpatchable-function-entry=4", Skip::TooFewNops { before: 0, after: 4 }),
        ("gcc -fpatchable-function-entry=5,2 -c", Skip::TooFewNops { before: 2, after: 3 }),
        ("clang -fpatchable-function-entry=6,5", Skip::TooFewNops { before: 5, after: 1 }),
        ("gcc -fpatchable-function-entry=5,5", Skip::TooFewNops { before: 5, after: 0 }),
        ("gcc -pg -mcmodel=large -c", Skip::FarCall),
        ("gcc -pg -mcmodel=large", Skip::FarCall),
        ("gcc -pg -mfentry -mcmodel=large -fno-pie -no-pie", Skip::FarCall),
        ("clang -pg -mcmodel=large", Skip::FarCall),
    ];
    let scratch = Scratch::default();
    for (compile, reason) in cases {
        let scan = build(&scratch, &format!("{compile} -O2 {SHAPES} -o out"));
        assert_eq!(function(&scan, "leaf").site, Err(reason), "{compile}");
        assert_eq!(function(&scan, "untraced").site, Err(Skip::NoSite), "{compile}");
        assert_eq!(scan.edits, [], "{compile}");
    }
}

#[test]
fn a_function_of_unknown_size_does_not_hide_the_nops_of_the_next() {
    let scratch = Scratch::default();
    scratch.write("next.c", r#"__asm__(".text; .type unsized, @function; unsized: ret"); void next(void) {}"#);
    let before = build(&scratch, "gcc -fpatchable-function-entry=7,5 -c next.c -o out");
    assert_eq!(kinds(&before), [("next", Kind::Patchable)].into());
    assert_eq!(build(&scratch, "recordmcount out"), before);
}

#[test]
fn the_public_name_is_shown() {
    let scratch = Scratch::default();
    let source = r#"
        static int inner(void) { return 1; }
        int __reserved(void) __attribute__((alias("inner")));
        int public(void) __attribute__((weak, alias("inner")));
        int hidden(void) __attribute__((visibility("hidden"), alias("inner")));"#;
    scratch.write("alias.c", source);
    let scan = build(&scratch, "gcc -pg -c alias.c -o out");
    assert_eq!(kinds(&scan), [("public", Kind::Mcount)].into());
    assert_eq!(function(&scan, "public").spellings, ["__reserved", "hidden", "inner"]);
}
