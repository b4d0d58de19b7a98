//! The filter's patterns that matched nothing in any module. A program cannot tell, as its libraries may load later.

use crate::{Error, Trace};
use elftrace_format::filter::{self, Filter, Nearest, Text, glob};
use elftrace_format::sites::{self, Record};
use std::collections::BTreeSet;

impl Trace {
    /// A warning for each such pattern, with its line.
    pub fn unmatched_patterns(&self) -> Result<Vec<String>, Error> {
        let modules = self.symbols.images.values().flat_map(|image| &image.modules);
        let modules: BTreeSet<_> = modules.map(|module| (module.name(), module.stored.table)).collect();
        let mut tables = Vec::new();
        for (name, id) in modules {
            tables.push((name, self.table_bytes(id)?));
        }
        let mut patterns = Vec::new();
        for (name, table) in &tables {
            let mut index = 0;
            filter::select(
                (&mut Filter::default(), &self.filter),
                name,
                traceable(table),
                &mut |_, _, _| {},
                &mut |line, pattern, matched| {
                    patterns.extend((index == patterns.len()).then_some((line, pattern, false)));
                    patterns[index].2 |= matched;
                    index += 1;
                },
            );
        }

        let warnings = patterns.into_iter().filter(|(.., matched)| !matched).map(|(line, pattern, _)| {
            let names = tables.iter().map(|&(name, _)| name);
            let absent = pattern.module.filter(|wanted| !names.clone().any(|name| glob::matches(wanted, name)));
            let in_module = |name| pattern.module.is_none_or(|wanted| glob::matches(wanted, name));
            let functions = tables.iter().filter(|(name, _)| in_module(name)).flat_map(|(_, table)| traceable(table));
            if let Some(unmet) = pattern.unmet(functions) {
                return format!("line {line}: warning: {unmet}");
            }
            let (what, text) = absent.map_or(("traceable function", pattern.function), |name| ("traced module", name));
            let mut nearest = Nearest::new(text);
            match absent {
                Some(_) => names.for_each(|name| nearest.offer(name)),
                None => tables.iter().flat_map(|(_, table)| traceable(table)).for_each(|it| nearest.offer(it.name)),
            }
            let hints: Vec<_> = nearest.names().map(|name| Text(name).to_string()).collect();
            let lead = if hints.is_empty() { "" } else { "; nearest: " };
            format!("line {line}: warning: no {what} matches '{}'{lead}{}", Text(text), hints.join(", "))
        });
        Ok(warnings.collect())
    }
}

fn traceable(table: &[u8]) -> impl Iterator<Item = Record<'_>> + Clone {
    sites::records(table).flatten().map(|placed| placed.record).filter(Record::is_site)
}
