//! Names as real compilers mangle them.

use crate::{ALONE, Sample};

#[test]
fn rust_names_are_demangled_in_both_manglings() {
    for (flags, prefix) in
        [("-Zunstable-options -Csymbol-mangling-version=legacy", "_ZN"), ("-Csymbol-mangling-version=v0", "_R")]
    {
        // Only an unstable flag gives Rust functions a site.
        let rustc = "RUSTC_BOOTSTRAP=1 rustc -Copt-level=1 -Zpatchable-function-entry=5";
        let sample =
            Sample::from_command(&format!("{rustc} {flags} $S/shapes.rs -o plain && elftrace rewrite plain -o traced"));
        sample.ok(&format!("nm plain | grep ' {prefix}.*geometry.*double'"));
        sample.trace_unchanged(ALONE, "*shapes::*", "");
        sample.assert_calls("shapes::main=1 shapes::geometry::double=3", flags);
    }
}
