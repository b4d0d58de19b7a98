//! What changes in an object, and what must not.

use elftrace_tests::Scratch;
use goblin::elf::Elf;

use crate::{SAMPLES, locations, relocations};

fn section<'a>(file: &'a [u8], name: &str) -> &'a [u8] {
    let elf = Elf::parse(file).unwrap();
    let header = elf.section_headers.iter().find(|header| &elf.shdr_strtab[header.sh_name] == name).unwrap();
    &file[header.file_range().unwrap()]
}

#[test]
fn only_the_sites_change_and_each_becomes_one_nop() {
    let cases: [(&str, &[u8]); 4] = [
        ("gcc -pg -fno-pie", &[0x0f, 0x1f, 0x44, 0, 0]),
        ("gcc -pg -mfentry -fPIC", &[0x66, 0x0f, 0x1f, 0x44, 0, 0]),
        ("gcc -fpatchable-function-entry=5", &[0x0f, 0x1f, 0x44, 0, 0]),
        ("clang -pg", &[0x0f, 0x1f, 0x44, 0, 0]),
    ];
    let scratch = Scratch::default();
    for (compile, nop) in cases {
        scratch.ok(&format!("{compile} -g -c {SAMPLES}/shapes.c -o old.o && cp old.o new.o && cp old.o kept.o"));
        scratch.ok("recordmcount new.o && recordmcount --keep-calls kept.o");
        let [old, new, kept] = ["old.o", "new.o", "kept.o"].map(|name| scratch.read(name));

        let sites = locations(&new);
        assert_eq!((sites.len(), &sites), (7, &locations(&kept)), "{compile}");
        let mut code = section(&old, ".text").to_vec();
        assert_eq!(section(&kept, ".text"), code, "{compile}");
        sites.iter().for_each(|(_, offset)| code[*offset as usize..][..nop.len()].copy_from_slice(nop));
        assert_eq!(section(&new, ".text"), code, "{compile}");

        let outside_tables = |file| {
            let mut all = relocations(file);
            all.retain(|(section, ..)| section.starts_with('.'));
            all
        };
        let mut expected = outside_tables(&old);
        assert_eq!(outside_tables(&kept), expected, "{compile}");
        expected.retain(|(_, symbol, _)| symbol != "mcount" && symbol != "__fentry__");
        assert_eq!(outside_tables(&new), expected, "{compile}");

        for tool in ["readelf --debug-dump=info,line,frames", "nm --defined-only"] {
            assert_eq!(
                scratch.ok(&format!("{tool} new.o 2>&1")),
                scratch.ok(&format!("{tool} old.o 2>&1")),
                "{compile}"
            );
        }
        assert_eq!(scratch.ok("readelf -a new.o 2>&1 > /dev/null"), "", "{compile}");
        let complaints = |name| scratch.run(&format!("eu-elflint --gnu-ld -q {name}")).stdout.lines().count();
        assert_eq!(complaints("new.o"), complaints("old.o"), "{compile}");
    }
}

#[test]
fn lld_still_knows_whose_address_is_taken() {
    let source = "
        __attribute__((noinline)) int a(int x) { return x * 7; }
        __attribute__((noinline)) int b(int x) { return x * 7; }
        int (*volatile first)(int) = a, (*volatile second)(int) = b;
        int main(void) { return first == second; }";
    let scratch = Scratch::default();
    scratch.write("same.c", source);
    // With no unwind tables there are no section symbols, and adding them renumbers the others.
    scratch.ok("clang -O2 -pg -ffunction-sections -fno-asynchronous-unwind-tables -c same.c && recordmcount same.o");
    let object = scratch.read("same.o");
    let elf = Elf::parse(&object).unwrap();
    let name = |&number: &u8| &elf.strtab[elf.syms.get(number.into()).unwrap().st_name];
    assert_eq!(section(&object, ".llvm_addrsig").iter().map(name).collect::<Vec<_>>(), ["a", "b", "first", "second"]);
    scratch.ok("clang -fuse-ld=lld -Wl,--icf=safe same.o -o same && ./same");
}

#[test]
fn a_call_graph_profile_still_names_its_functions() {
    let scratch = Scratch::default();
    let compile = format!("clang -O2 -pg -ffunction-sections -fno-asynchronous-unwind-tables -S {SAMPLES}/shapes.c");
    scratch.ok(&format!("{compile} && echo '.cg_profile main, leaf, 3' >> shapes.s && clang -c shapes.s"));
    let profile = "readelf -rW shapes.o | awk '/R_X86_64_NONE/ { print $5 }'";
    assert_eq!(scratch.ok(&format!("recordmcount shapes.o && {profile}")), "main\nleaf\n");
}

#[test]
fn functions_whose_symbols_are_stripped_are_listed() {
    let scratch = Scratch::default();
    scratch.ok(&format!("gcc -O2 -pg -c {SAMPLES}/shapes.c && strip --strip-unneeded shapes.o -o stripped.o"));
    scratch.ok("! nm stripped.o | grep sum && recordmcount shapes.o stripped.o");
    assert_eq!(locations(&scratch.read("stripped.o")), locations(&scratch.read("shapes.o")));
}

#[test]
fn an_object_with_no_site_is_not_written() {
    let scratch = Scratch::default();
    for flags in ["", "-pg -mcmodel=large"] {
        let before = scratch.ok(&format!("gcc -O2 {flags} -c {SAMPLES}/shapes.c && stat -c '%i %y' shapes.o"));
        assert_eq!(scratch.ok("recordmcount shapes.o && stat -c '%i %y' shapes.o"), before, "{flags}");
    }
}
