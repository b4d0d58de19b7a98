//! `sites` and `rewrite`.

use crate::failure::{About, Failure, say};
use elftrace_format::filter::Text;
use serde::Serialize;
use std::fmt;
use std::fs::{self, Metadata};
use std::path::Path;

#[derive(Default, Serialize)]
pub struct Sites {
    sites: Vec<Site>,
    skipped: Vec<Skipped>,
}

#[derive(Serialize)]
struct Site {
    address: u64,
    function: String,
    kind: &'static str,
    /// The function must see its real return address, so its exit is not traced.
    entry_only: bool,
}

#[derive(Serialize)]
struct Skipped {
    function: String,
    reason: String,
    address: u64,
}

impl fmt::Display for Sites {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for Site { address, function, kind, entry_only } in &self.sites {
            let note = if *entry_only { "  (entry only: it uses its return address)" } else { "" };
            writeln!(out, "{address:#010x}  {kind:<10}  {}{note}", Text(function.as_bytes()))?;
        }
        self.skipped.iter().try_for_each(|Skipped { function, reason, address }| {
            writeln!(out, "{address:#010x}  {:<10}  {}: {reason}", "skipped", Text(function.as_bytes()))
        })
    }
}

/// Reads a file, but not a device or a pipe, which may never end.
pub fn read(file: &Path) -> Result<(Vec<u8>, Metadata), Failure> {
    let metadata = fs::metadata(file).about(file)?;
    if !metadata.is_file() {
        return Err("not a regular file").about(file);
    }
    Ok((fs::read(file).about(file)?, metadata))
}

pub fn sites(file: &Path) -> Result<Sites, Failure> {
    let mut list = Sites::default();
    for function in recordmcount::scan(&read(file)?.0).about(file)?.functions {
        match function.site {
            Ok(site) => list.sites.push(Site {
                address: site.address.0,
                function: function.name,
                kind: site.kind.name(),
                entry_only: site.patch.entry_only(),
            }),
            Err(reason) => list.skipped.push(Skipped {
                function: function.name,
                reason: reason.to_string(),
                address: function.address.0,
            }),
        }
    }
    Ok(list)
}

pub fn rewrite(file: &Path, output: &Path) -> Result<(), Failure> {
    let (input, metadata) = read(file)?;
    let rewritten = elftrace_rewriter::rewrite(&input).about(file)?;
    let writes = rewritten.changed || output != file;
    if writes {
        recordmcount::replace_file(output, &rewritten.bytes, &metadata).about(output)?;
    }
    let skipped = match rewritten.skipped {
        0 => String::new(),
        count => format!(", {count} skipped (`elftrace sites` says why)"),
    };
    let outcome = if writes { "wrote" } else { "nothing to change in" };
    say(format_args!(
        "{} of {} functions traceable{skipped}; {outcome} {}",
        rewritten.traceable,
        rewritten.functions,
        output.display()
    ));
    Ok(())
}
