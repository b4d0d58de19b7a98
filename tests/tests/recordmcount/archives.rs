//! Static libraries.

use crate::{LINKERS, SAMPLES, SHAPES_CALLS, calls, with_walker};

#[test]
fn an_archive_ends_as_if_made_from_processed_objects() {
    let scratch = with_walker();
    scratch.write("odd-length.txt", "abc");
    scratch.ok(&format!("cp {SAMPLES}/inline.o . && cp {SAMPLES}/fentry-pic.o a-member-with-a-long-name.o"));
    scratch
        .ok("echo 'int no_site;' | gcc -xc -c - -o data.o && mkdir done && cp *.o *.txt done && recordmcount done/*.o");
    let members = "inline.o odd-length.txt data.o a-member-with-a-long-name.o";
    for make in ["ar rcSD", "ar rcsD"] {
        scratch.ok(&format!("rm -f lib.a done/lib.a && {make} lib.a {members} && (cd done && {make} lib.a {members})"));
        scratch.ok("recordmcount lib.a && cmp lib.a done/lib.a && recordmcount lib.a && cmp lib.a done/lib.a");
    }
    let archive = scratch.read("lib.a");
    let archive = goblin::archive::Archive::parse(&archive).unwrap();
    assert_eq!(archive.member_of_symbol("main"), Some("a-member-with-a-long-name.o"));

    // Some linkers warn of a member that is no object.
    scratch.ok(&format!("ar rcs objects.a {} && recordmcount objects.a", members.replace("odd-length.txt", "")));
    for linker in LINKERS {
        assert_eq!(calls(&scratch, &format!("-fuse-ld={linker} objects.a")), SHAPES_CALLS, "{linker}");
    }
}
