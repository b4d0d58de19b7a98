//! What `all` makes of functions that are not safe to trace, or not in full.

use elftrace_tests::Scratch;
use recordmcount::{Function, LinkAddr, Options, Scan};

use crate::function;

pub const HAZARDS: &str = "-I $ROOT/testdata/prologue $ROOT/testdata/prologue/hazards.s";

pub fn scan_all(file: &[u8]) -> Scan {
    recordmcount::scan_with(file, Options { all: true, debug: None }).unwrap()
}

/// The variant of `Skip`, or how it is traced.
pub fn verdict(function: &Function) -> String {
    match &function.site {
        Ok(site) if site.patch.entry_only() => "entry only".to_owned(),
        Ok(site) if site.patch.hop != 0 => "hop".to_owned(),
        Ok(_) => "traced".to_owned(),
        Err(skip) => format!("{skip:?}").split(' ').next().unwrap().to_owned(),
    }
}

pub fn at(scan: &Scan, address: LinkAddr) -> Option<&Function> {
    scan.functions.binary_search_by_key(&address, |function| function.address).ok().map(|index| &scan.functions[index])
}

#[test]
fn each_hazard_has_its_verdict() {
    let cases = [
        ("main", "traced"),
        ("_start", "NoCaller"),
        ("by_branch", "BranchIntoPatch"),
        ("by_hidden_branch", "BranchIntoPatch"),
        ("by_branch_from_gap", "BranchIntoPatch"),
        ("by_call", "BranchIntoPatch"),
        ("by_lea", "AddressInPatch"),
        ("by_pointer", "AddressInPatch"),
        ("by_relative_table", "AddressInPatch"),
        ("by_label_distance", "AddressInPatch"),
        ("by_landing_pad", "AddressInPatch"),
        ("by_symbol", "AddressInPatch"),
        ("by_read", "ReadAsData"),
        ("reads_itself", "ReadAsData"),
        ("faults_under_guard", "Unmovable"),
        ("early_system_call", "Unmovable"),
        ("calls_through_stack", "Unmovable"),
        ("long_loop", "LoopAtEntry"),
        ("loop_through_cold_part", "LoopAtEntry"),
        ("thread_start", "NoCaller"),
        ("signal_frame", "NoCaller"),
        ("resolver", "InFrame"),
        ("jumped_to_in_frame", "InFrame"),
        ("run_into_in_frame", "InFrame"),
        ("restorer", "LastSystemCall"),
        ("unmaps_itself", "LastSystemCall"),
        ("table_as_function", "NotCode"),
        ("takes_carry", "LiveFlags"),
        ("passes_carry_on", "LiveFlags"),
        ("keeps_carry", "LiveFlags"),
        ("gives_carry", "entry only"),
        ("sets_carry", "entry only"),
        ("takes_red_zone", "RedZone"),
        ("pops_arguments", "PopsArguments"),
        ("returns_twice", "entry only"),
        ("reads_return_address", "entry only"),
        ("runs_into_reader", "entry only"),
        ("hands_on_return_address", "entry only"),
        ("changes_stack", "entry only"),
        ("framed", "traced"),
        ("frameless", "traced"),
        ("callback", "traced"),
        ("callback.cold", "ColdPart"),
        ("only_tail_called", "traced"),
        ("framed.cold", "ColdPart"),
        ("frameless.cold", "ColdPart"),
        ("frameless_branch.cold", "ColdPart"),
        ("frameless_red_zone.cold", "ColdPart"),
        ("before_data", "TooShort"),
        ("before_run_padding", "TooShort"),
        ("before_entered_padding", "TooShort"),
        ("before_unaligned", "TooShort"),
        ("first_in_line", "hop"),
        ("second_in_line", "TooShort"),
        ("owns_padding", "traced"),
    ];
    // These have another verdict, or none, without their symbols.
    let need_symbols = ["by_symbol", "resolver", "table_as_function"];
    let scratch = Scratch::default();
    for flags in ["-pie", "-no-pie", "-pie -fuse-ld=lld", "-pie -Wl,-z,pack-relative-relocs"] {
        scratch.ok(&format!("gcc {flags} {HAZARDS} -o out && strip out -o stripped"));
        let (scan, stripped) = (scan_all(&scratch.read("out")), scan_all(&scratch.read("stripped")));
        for (name, expected) in cases {
            let found = function(&scan, name);
            assert_eq!(verdict(found), expected, "{name} {flags}");
            if !need_symbols.contains(&name) {
                assert_eq!(verdict(at(&stripped, found.address).unwrap()), expected, "{name} {flags}, stripped");
            }
        }
    }
}

/// A static program brings the assembly and the cold parts of glibc, libgcc and libstdc++.
#[test]
fn stripping_makes_no_site_less_safe() {
    let scratch = Scratch::default();
    let wanted = ["vfork", "_setjmp", "getcontext", "swapcontext", "dlopen", "dlsym", "_Unwind_RaiseException"];
    let pulled = wanted.map(|name| format!("-u {name}")).join(" ");
    scratch.ok(&format!(
        "g++ -O2 -static {pulled} -u makecontext -u _ZNSt6localeC1EPKc $ROOT/testdata/prologue/throws.cc -o out \
         && strip out -o stripped"
    ));
    let (scan, stripped) = (scan_all(&scratch.read("out")), scan_all(&scratch.read("stripped")));
    for name in wanted {
        let has_name = |function: &&Function| function.name == name || function.spellings.iter().any(|s| s == name);
        let address = scan.functions.iter().find(has_name).unwrap().address;
        assert_eq!(verdict(at(&stripped, address).unwrap()), "entry only", "{name}");
    }
    let skipped: Vec<_> = scan.functions.iter().filter(|function| function.site.is_err()).collect();
    assert!(skipped.len() > 100);
    let gained = skipped.iter().filter(|function| at(&stripped, function.address).is_some_and(|f| f.site.is_ok()));
    assert_eq!(gained.map(|function| &function.name).collect::<Vec<_>>(), [""; 0]);

    // Nor are many functions taken for cold parts, which would flatter the figures for coverage.
    let sites: Vec<_> = scan.functions.iter().filter(|function| function.site.is_ok()).collect();
    let mistaken = sites.iter().filter(|site| at(&stripped, site.address).is_some_and(|f| verdict(f) == "ColdPart"));
    let mistaken = mistaken.count();
    assert!(mistaken * 200 < sites.len(), "{mistaken} of {}", sites.len());
}

#[test]
fn a_call_through_the_got_keeps_its_site_where_there_is_room() {
    let scratch = Scratch::default();
    scratch.ok("gcc -shared -I $ROOT/testdata/prologue $ROOT/testdata/prologue/library.s -o out");
    let scan = scan_all(&scratch.read("out"));
    let cases = [
        ("has_room", "hop"),
        ("getpid@plt", "traced"),
        ("has_none", "traced"),
        ("getppid@plt", "InsideSite"),
        ("no_unwind_data", "traced"),
        ("__gmon_start__", "Profiler"),
    ];
    for (name, expected) in cases {
        assert_eq!(verdict(function(&scan, name)), expected, "{name}");
    }
}

#[test]
fn a_linked_runtime_is_refused() {
    let scratch = Scratch::default();
    scratch.ok(&format!("gcc {HAZARDS} -o out && echo > data && objcopy --add-section elftrace_runtime=data out"));
    let refusal = recordmcount::scan_with(&scratch.read("out"), Options { all: true, debug: None });
    assert!(matches!(refusal, Err(recordmcount::Error::LinkedRuntime)));
}

#[test]
fn moved_code_has_one_size_and_a_limited_reach() {
    let scratch = Scratch::default();
    scratch.ok(&format!("gcc {HAZARDS} -o out"));
    let scan = scan_all(&scratch.read("out"));
    let main = function(&scan, "main");
    let moved = main.site.as_ref().unwrap().moved.as_ref().unwrap();

    // A push, and a call that pushes its return address by way of %rax.
    let steps: Vec<_> = moved.steps().map(|step| (step.origin.0 - main.address.0, step.pushed)).collect();
    assert_eq!(steps, [(0, 0), (1, 0), (1, 0), (1, 8), (1, 16), (1, 16), (1, 16), (1, 8)]);
    let mut code = Vec::new();
    for (at, fits) in [(0, true), (1 << 30, true), (1 << 32, false), (u64::MAX / 2, false)] {
        assert_eq!(moved.encode(LinkAddr(at), &mut code).is_ok(), fits, "{at:#x}");
    }
    assert_eq!(code.len(), 2 * moved.size());
}
