//! A trace's functions, by number and by name.

use crate::image::Image;
use crate::{Bounds, Error, Function, Source, Trace};
use elftrace_format::filter::{Nearest, glob};

impl Trace {
    /// Every [`Function`] is below this.
    pub fn function_count(&self) -> usize {
        self.symbols.function_count()
    }

    /// Demangled, and safe to print on a terminal.
    #[inline]
    pub fn name(&self, function: Function) -> &str {
        self.symbols.name(function)
    }

    pub fn source(&self, function: Function) -> Option<Source<'_>> {
        self.symbols.source(function)
    }

    /// What the `profile` tracer counted in the threads within `bounds`. A function comes once for each thread.
    pub fn counted<'a>(&'a self, bounds: &'a Bounds) -> impl Iterator<Item = (Function, u64)> {
        let has = |pid, tid| bounds.threads.as_ref().is_none_or(|threads| threads.contains(&(pid, tid)));
        self.counters.iter().filter(move |(it, _)| has(it.pid, it.tid)).flat_map(|(counters, counts)| {
            let (image, sites) = (self.symbols.images.get(&counters.image), (0..).zip(counts));
            sites.filter(|(_, count)| **count > 0).map(move |(site, &count)| (Image::site(image, site).function, count))
        })
    }

    /// Those whose names match the glob `pattern`. There is at least one.
    pub fn functions_matching(&self, pattern: &str) -> Result<Vec<Function>, Error> {
        let all = (0..self.function_count() as u32).map(Function);
        let found: Vec<_> =
            all.clone().filter(|&it| glob::matches(pattern.as_bytes(), self.name(it).as_bytes())).collect();
        if !found.is_empty() {
            return Ok(found);
        }
        let mut nearest = Nearest::new(pattern.as_bytes());
        all.skip(1).for_each(|function| nearest.offer(self.name(function).as_bytes()));
        let nearest = nearest.names().map(|name| String::from_utf8_lossy(name).into_owned()).collect();
        Err(Error::NoFunction { pattern: pattern.into(), nearest })
    }
}
