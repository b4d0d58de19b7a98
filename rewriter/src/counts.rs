//! What a rewrite has made traceable, in the terms of its user.

use std::collections::HashSet;

use elftrace_format::sites::{self, Kind};
use recordmcount::{Scan, Skip};

/// How the name of a call into another file ends, whether or not it can be traced.
const IMPORT_SUFFIX: &[u8] = b"@plt";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub traceable: usize,
    pub functions: usize,
    pub skipped: usize,
    pub imports: usize,
    /// The records that can be turned on. An import may have many.
    pub sites: usize,
}

impl Counts {
    pub fn of_scan(scan: &Scan) -> Self {
        Self::of(scan.functions.iter().map(|function| {
            let site = function.site.as_ref();
            (function.name.as_bytes(), site.ok().map(|site| site.kind), site.is_err_and(|&why| why != Skip::NoSite))
        }))
    }

    /// A table does not say why a function has no site, so none counts as skipped.
    pub fn of_table(table: &[u8]) -> Self {
        let records = sites::records(table).flatten().map(|placed| placed.record);
        Self::of(records.map(|record| (record.name, Kind::from_code(record.header.kind), false)))
    }

    /// Takes each record's name, the kind of its site, and whether it was skipped.
    fn of<'a>(records: impl Iterator<Item = (&'a [u8], Option<Kind>, bool)>) -> Self {
        let (mut counts, mut imports) = (Self::default(), HashSet::new());
        for (name, kind, is_skipped) in records {
            counts.sites += usize::from(kind.is_some());
            match kind {
                Some(Kind::Plt) => _ = imports.insert(name),
                None if name.ends_with(IMPORT_SUFFIX) => {}
                _ => {
                    counts.functions += 1;
                    counts.traceable += usize::from(kind.is_some());
                    counts.skipped += usize::from(is_skipped);
                }
            }
        }
        Self { imports: imports.len(), ..counts }
    }
}
