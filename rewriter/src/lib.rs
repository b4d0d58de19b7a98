//! Makes a linked program traceable: its sites become NOPs, and it gains a site table and the runtime.
//!
//! ```no_run
//! let rewritten = elftrace_rewriter::rewrite(&std::fs::read("sqlite3")?)?;
//! println!("{} of {} functions can be traced", rewritten.traceable, rewritten.functions);
//! std::fs::write("sqlite3", rewritten.bytes)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Phase | Modules |
//! |---|---|
//! | Read | `elf`, and `recordmcount` for the sites |
//! | Plan | `plan` fills in a `draft`, with `profiler`, `room`, `runtime`, `unwind` and `symbols` |
//! | Write | `write` |
//! | Check | `check` |

mod arch;
mod check;
mod draft;
mod elf;
mod error;
mod plan;
mod profiler;
mod room;
mod runtime;
mod symbols;
mod unwind;
mod write;

use object::elf::{DT_RPATH, DT_RUNPATH, ET_DYN, ET_EXEC, ET_REL, SHT_DYNAMIC, SHT_NOBITS};
use recordmcount::Skip;

use crate::elf::Elf;
pub use crate::error::Error;

/// The runtime as one relocatable object, for programs that are linked with it.
pub const LINKED_RUNTIME: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/elftrace-rt.o"));

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rewritten {
    pub bytes: Vec<u8>,
    /// The functions that a filter can turn on.
    pub traceable: usize,
    /// All that were found, with or without a site.
    pub functions: usize,
    /// Those with a compiler's site that cannot be used.
    pub skipped: usize,
    /// False if `bytes` is the input, which needed nothing.
    pub changed: bool,
}

/// Rewrites the program in `input`. The result depends on nothing else.
pub fn rewrite(input: &[u8]) -> Result<Rewritten, Error> {
    let program = Elf::parse(input)?;
    let arch = arch::of(&program)?;
    require_program(&program)?;
    let present = runtime::find(&program)?;

    let scan = recordmcount::scan(input)?;
    let functions = scan.functions.len();
    let traceable = scan.functions.iter().filter(|function| function.site.is_ok()).count();
    let skipped = functions - traceable - scan.functions.iter().filter(|each| each.site == Err(Skip::NoSite)).count();

    let plan = match (present, traceable, skipped) {
        (Some(runtime), ..) if runtime.is_configured() => None,
        (_, 0, 0) => return Err(Error::NoSites),
        (_, 0, _) => return Err(Error::NoUsableSite),
        _ => plan::plan(&program, arch, &scan, present)?,
    };
    let Some(plan) = plan else {
        return Ok(Rewritten { bytes: input.to_vec(), traceable, functions, skipped, changed: false });
    };
    let bytes = write::write(plan)?;
    check::check(&bytes, arch.page_size(), traceable)?;
    Ok(Rewritten { bytes, traceable, functions, skipped, changed: true })
}

fn require_program(file: &Elf) -> Result<(), Error> {
    let lacks_code = file.section(".text").is_some_and(|text| text.header.sh_type == SHT_NOBITS);
    match file.header.e_type {
        ET_REL => Err(Error::NotLinked),
        kind if lacks_code || !matches!(kind, ET_EXEC | ET_DYN) => Err(Error::NotProgram),
        _ if file.sections.is_empty() => Err(Error::NoSections),
        _ if !file.is_program() => Err(Error::SharedLibrary),
        _ => Ok(()),
    }
}

/// Whether `input` traces as it is: it is rewritten, or it was linked with the runtime and a site table.
pub fn is_traceable(input: &[u8]) -> bool {
    let Ok(file) = Elf::parse(input) else { return false };
    let Ok(Some(runtime)) = runtime::find(&file) else { return false };
    runtime.is_configured() || !plan::listed_sites(&file).is_empty()
}

/// The library search paths of `input` that depend on where the file is, as written: `$ORIGIN/../lib`.
pub fn origin_search_paths(input: &[u8]) -> Vec<String> {
    let paths = Elf::parse(input).ok().and_then(|file| {
        // The loader ignores the older tag if it finds the newer.
        let offset = file.tag(DT_RUNPATH).or(file.tag(DT_RPATH))?;
        file.linked_string(file.index_of(SHT_DYNAMIC)?, offset)
    });
    let paths = String::from_utf8_lossy(paths.unwrap_or_default());
    paths.split(':').filter(|path| path.contains("$ORIGIN") || path.contains("${ORIGIN}")).map(String::from).collect()
}
