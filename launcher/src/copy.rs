//! Decides whether a file needs a traceable copy, and makes it.

use crate::Refusal;
use crate::cache::Entry;
use elftrace_rewriter::Error::{NoSites, NoUsableSite};
use elftrace_rewriter::{is_traceable, rewrite_with};
use memmap2::Mmap;
use recordmcount::Options;
use std::fs::{self, File};
use std::io;
use std::path::Path;

/// Only the parts that are looked at are read, so a hit in the cache costs the same for a file of any size.
pub fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: the loader is about to map the file too, with the same trust that nobody writes to it meanwhile.
    unsafe { Mmap::map(file) }
}

/// `None` if the file at `path` serves as it is. With `all`, or if it has no compiler's sites, every function counts.
pub fn traceable(path: &Path, all: bool, debug_file: Option<&Path>) -> Result<Option<Entry>, Refusal> {
    let file = File::open(path)?;
    let (metadata, input) = (file.metadata()?, map(&file)?);
    if !all && is_traceable(&input) {
        return Ok(None);
    }
    let original = fs::canonicalize(path)?;
    let debug_file = debug_file.map(Path::to_owned).or_else(|| recordmcount::find_debug_file(&original, &input));
    let sources: Vec<_> = [metadata].into_iter().chain(debug_file.as_ref().map(fs::metadata).transpose()?).collect();
    let entry = Entry::open(original, (all, &debug_file))?;
    let is_needed = entry.update(&sources, &input, || {
        let debug = debug_file.map(|path| map(&File::open(path)?)).transpose()?;
        let rewrite = |all| rewrite_with(&input, Options { all, debug: debug.as_deref() });
        let rewritten = match rewrite(all) {
            Err(NoSites | NoUsableSite) if !all => rewrite(true),
            result => result,
        }?;
        Ok(rewritten.changed.then_some(rewritten.bytes))
    })?;
    Ok(is_needed.then_some(entry))
}
