//! Processed objects link in every way, and their sites work.

use crate::{LINKERS, PROGRAMS, SAMPLES, SHAPES_CALLS, calls, counts, with_walker};

#[test]
fn every_kind_of_site_can_be_turned_on() {
    let cases = [
        "gcc -O2 -pg",
        "gcc -O0 -pg -fno-pie -fcf-protection",
        "gcc -O2 -pg -fPIC -fno-plt -fstack-clash-protection -fstack-protector-all",
        "gcc -O2 -pg -mfentry -g",
        "gcc -O2 -pg -mfentry -fno-pie -fno-asynchronous-unwind-tables",
        "gcc -O2 -pg -mfentry -fPIC -fcf-protection -Wa,-mrelax-relocations=no",
        "gcc -O2 -pg -mrecord-mcount",
        "gcc -O2 -pg -mnop-mcount -fno-pie",
        "gcc -O2 -pg -mnop-mcount -mrecord-mcount -fno-pie",
        "gcc -Os -pg -mfentry -mnop-mcount -fno-pie -fcf-protection",
        "gcc -O2 -fpatchable-function-entry=5",
        "gcc -O2 -fpatchable-function-entry=20,2 -fcf-protection",
        "gcc -O2 -fpatchable-function-entry=7,5 -fcf-protection",
        "gcc -O2 -fpatchable-function-entry=3 -pg -mfentry",
        "clang -O0 -pg -fstack-protector-all",
        "clang -O2 -pg -fPIC -fno-plt -fcf-protection",
        "clang -O2 -pg -mfentry -fno-pie -g",
        "clang -O2 -fpatchable-function-entry=5 -fcf-protection",
        "clang -O2 -fpatchable-function-entry=16",
        "clang -O2 -fpatchable-function-entry=9,5 -ffunction-sections",
    ];
    let scratch = with_walker();
    for compile in cases {
        scratch.ok(&format!("{compile} -c {SAMPLES}/shapes.c && gcc -no-pie shapes.o -o plain 2>&1"));
        scratch.ok("cp shapes.o kept.o && recordmcount shapes.o && recordmcount --keep-calls kept.o");
        for object in ["shapes.o", "kept.o"] {
            assert_eq!(calls(&scratch, &format!("-no-pie {object}")), SHAPES_CALLS, "{compile}, {object}");
            assert_eq!(scratch.ok("./program"), scratch.ok("./plain"), "{compile}, {object}");
        }
        scratch.ok("cp shapes.o once.o && recordmcount shapes.o kept.o && cmp shapes.o once.o && cmp kept.o once.o");
    }
}

#[test]
fn every_linker_makes_every_kind_of_file() {
    let scratch = with_walker();
    scratch.ok(&format!("gcc -O2 -pg -mfentry -mrecord-mcount -fPIC -c {SAMPLES}/shapes.c"));
    scratch.ok("cp shapes.o kept.o && recordmcount shapes.o && recordmcount --keep-calls kept.o");
    for linker in LINKERS {
        for inputs in ["-pie shapes.o", "-no-pie shapes.o", "-static shapes.o", "-static kept.o"] {
            assert_eq!(calls(&scratch, &format!("-fuse-ld={linker} {inputs}")), SHAPES_CALLS, "{linker} {inputs}");
        }
        let shared = format!("gcc -fuse-ld={linker} -shared -Wl,-z,text shapes.o walker.o -o libshapes.so 2>&1");
        assert_eq!(scratch.ok(&shared), "");
        assert_eq!(counts(&scratch, "gcc ./libshapes.so -o program && ./program"), SHAPES_CALLS, "{linker}");
    }
    assert_eq!(calls(&scratch, "-static-pie shapes.o"), SHAPES_CALLS);
    // musl has no hook to call.
    let musl = format!("musl-gcc -static shapes.o {PROGRAMS}/walker.c -o program && ./program");
    assert_eq!(counts(&scratch, &musl), SHAPES_CALLS);
}

/// The table in `docs/recordmcount.md`.
#[test]
fn garbage_collection_loses_no_site() {
    let cases = [
        // linker, whether dead functions go with a runtime that uses the tables, and with none
        ("bfd", false, true),
        ("bfd -Wl,-z,start-stop-gc", true, true),
        ("gold", false, true),
        ("lld", true, true),
        ("mold", false, false),
    ];
    let scratch = with_walker();
    for compile in ["gcc -pg -mrecord-mcount", "gcc -fpatchable-function-entry=5", "clang -pg -mfentry -fPIE"] {
        scratch.ok(&format!("{compile} -O2 -ffunction-sections -c {SAMPLES}/shapes.c && recordmcount shapes.o"));
        for (linker, with_runtime, without) in cases {
            let link = format!("-fuse-ld={linker} -Wl,--gc-sections shapes.o");
            let found = calls(&scratch, &link);
            assert_eq!(found.replace(" dead=0", ""), SHAPES_CALLS.replace(" dead=0", ""), "{compile}, {linker}");
            let symbols = scratch.ok("nm program");
            assert_eq!(symbols.contains(" dead\n"), found.contains("dead"), "{compile}, {linker}");
            // A newer linker may well drop more.
            assert!(!(with_runtime && symbols.contains(" dead\n")), "{compile}, {linker}");

            let symbols = scratch.ok(&format!("gcc {link} -o program && ./program && nm program"));
            assert!(!(without && symbols.contains(" dead\n")), "{compile}, {linker}");
        }
    }
}

#[test]
fn a_dropped_comdat_group_takes_its_sites_along() {
    let expected = "main=1 other=1 shapes::Square::area=2 shapes::twice<int>=2 shapes::twice<long>=1";
    let scratch = with_walker();
    for compile in ["g++ -pg -mrecord-mcount", "g++ -fpatchable-function-entry=5", "clang++ -pg -mfentry -fPIE -g"] {
        let compile = format!("{compile} -c {SAMPLES}/inline.cc");
        scratch.ok(&format!("{compile} -o a.o && {compile} -DMAIN -o b.o && recordmcount a.o b.o"));
        for linker in LINKERS {
            for collect in ["", "-Wl,--gc-sections"] {
                let link = format!("-fuse-ld={linker} {collect} a.o b.o");
                assert_eq!(calls(&scratch, &link), expected, "{compile}, {link}");
            }
        }
    }
}

#[test]
fn an_overridden_weak_function_keeps_its_own_site() {
    let scratch = with_walker();
    scratch.write("strong.c", "int overridable(int x) { return x + 2; }");
    scratch.ok(&format!("gcc -O2 -pg -mfentry -c {SAMPLES}/shapes.c strong.c && recordmcount shapes.o strong.o"));
    for linker in LINKERS {
        let found = calls(&scratch, &format!("-fuse-ld={linker} shapes.o strong.o"));
        assert_eq!(found, SHAPES_CALLS.replace("overridable=1", "overridable=0 overridable=1"), "{linker}");
    }
}

#[test]
fn a_nested_function_keeps_its_static_chain() {
    let scratch = with_walker();
    scratch.write("nested.c", "int main(int argc) { int inner(void) { return argc - 1; } return inner(); }");
    for flags in ["-pg", "-pg -mfentry", "-pg -mfentry -fcf-protection", "-pg -mfentry -mnop-mcount -fno-pie"] {
        scratch.ok(&format!("gcc {flags} -c nested.c && recordmcount nested.o"));
        assert_eq!(calls(&scratch, "-no-pie nested.o"), "inner=1 main=1", "{flags}");
    }
}

#[test]
fn a_partial_link_may_mix_processed_and_unprocessed_objects() {
    let scratch = with_walker();
    scratch.write("extra.c", "int extra(void) { return 1; }");
    scratch.ok(&format!("gcc -O2 -g -pg -c {SAMPLES}/shapes.c extra.c && recordmcount shapes.o"));
    for linker in ["ld.bfd", "ld.gold", "ld.lld"] {
        scratch.ok(&format!("{linker} -r extra.o shapes.o -o both.o && recordmcount both.o"));
        assert_eq!(calls(&scratch, "both.o"), SHAPES_CALLS.replace("leaf", "extra=0 leaf"), "{linker}");
    }
}

#[test]
fn objects_may_have_more_than_65280_sections() {
    let scratch = with_walker();
    scratch.ok(&format!("gcc -O2 -pg -mfentry -ffunction-sections -S {SAMPLES}/shapes.c"));
    // The first is under the limit until the tables are added. The second has its code past it.
    for filler in [65_240, 66_000] {
        let sections: String = (0..filler).map(|index| format!(".section .rodata.{index},\"a\"\n")).collect();
        scratch.write("filler.s", sections);
        scratch.ok("as filler.s shapes.s -o many.o");
        let count = "readelf -h many.o | grep 'Number of section headers'";
        assert_eq!(scratch.ok(count).contains('('), filler > 65_280);
        scratch.ok("recordmcount many.o && cp many.o once.o && recordmcount many.o && cmp many.o once.o");
        assert!(scratch.ok(count).contains('('));
        for linker in LINKERS {
            assert_eq!(calls(&scratch, &format!("-fuse-ld={linker} many.o")), SHAPES_CALLS, "{filler}, {linker}");
        }
    }
}
