//! Calls into libraries that are not rewritten.

use crate::Folder;

#[test]
fn imports_are_traced_however_they_are_bound() {
    let outline = ["own_one{ malloc@plt } free@plt"; 3].into_iter().chain(["own_pair{ malloc@plt free@plt }"; 4]);
    let outline = outline.collect::<Vec<_>>().join(" ");
    let rows = ["-Wl,-z,lazy", "-Wl,-z,now", "-fno-plt", "-fno-plt -no-pie -fno-pie", "-fcf-protection -Wl,-z,ibtplt"];
    for flags in rows {
        let folder = Folder::build(&format!("gcc -O1 {flags} $S/imports.c -o imports"));
        let outcome = folder.run("elftrace record -F 'own_*' -F malloc@plt -F free@plt ./imports");
        assert_eq!((outcome.status, &folder.outline()), (0, &outline), "{flags}");

        // However many places call it, an import is one function.
        let sites = folder.ok("elftrace sites --all imports | awk '$2 != \"skipped\" { print $3 }' | sort -u | wc -l");
        let counted = format!("4 of {} functions traced", sites.trim());
        assert_eq!(outcome.stderr, format!("elftrace: {counted}, 42 events, 0 lost; wrote elftrace.data\n"), "{flags}");
        let module = format!("module:     {}: {counted}\n", folder.path("imports").display());
        assert_eq!(folder.ok("elftrace info | grep ^module"), module, "{flags}");

        folder.ok("elftrace record -F current_tracer=function -F malloc@plt ./imports");
        let callers = "malloc@plt<own_one ".repeat(3) + &"malloc@plt<own_pair ".repeat(4);
        assert_eq!(folder.callers(), callers.trim(), "{flags}");
    }
}
