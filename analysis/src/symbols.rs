//! What site numbers and addresses stand for.

use elftrace_format::filter::{Text, Tracer};
use elftrace_format::ring::MAX_SITE;
use elftrace_format::{sites, trace};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::rc::Rc;
use zerocopy::FromBytes;

/// A name. Functions that share one, such as overloads or those of a program that ran twice, count as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Function(pub u32);

impl Function {
    /// For a site that the trace does not describe.
    pub const UNKNOWN: Self = Self(0);
}

#[derive(Clone, Copy)]
pub struct Site {
    pub function: Function,
    pub entry_only: bool,
}

pub struct Table {
    sites: Vec<Site>,
    /// Each function's addresses, less the table's. Sorted.
    extents: Vec<(Range<i64>, Function)>,
    /// How many of the functions have a site.
    pub traceable: u64,
}

pub struct Module {
    pub path: String,
    pub stored: trace::Module,
    pub table: Rc<Table>,
}

pub struct Image {
    /// `None` for a tracer of a later release.
    pub tracer: Option<Tracer>,
    pub stored: trace::Image,
    pub modules: Vec<Module>,
}

pub struct Symbols {
    names: Vec<Rc<str>>,
    functions: HashMap<Rc<str>, Function>,
    tables: FxHashMap<u64, Rc<Table>>,
    /// By chunk ID, and so about in the order in which they started.
    pub images: BTreeMap<u64, Image>,
}

impl Default for Symbols {
    fn default() -> Self {
        Self {
            names: vec!["(unknown)".into()],
            functions: HashMap::new(),
            tables: FxHashMap::default(),
            images: BTreeMap::new(),
        }
    }
}

impl Symbols {
    /// Safe to print on a terminal.
    pub fn name(&self, function: Function) -> &str {
        &self.names[function.0 as usize]
    }

    pub fn function_count(&self) -> usize {
        self.names.len()
    }

    fn intern(&mut self, name: &[u8]) -> Function {
        *self.functions.entry(Text(name).to_string().into()).or_insert_with_key(|name| {
            self.names.push(name.clone());
            Function(self.names.len() as u32 - 1)
        })
    }

    pub fn add_table(&mut self, id: u64, bytes: &[u8]) -> Option<()> {
        let mut table = Table { sites: Vec::new(), extents: Vec::new(), traceable: 0 };
        for placed in sites::records(bytes).take(MAX_SITE as usize) {
            let placed = placed.ok()?;
            let (function, header, start) =
                (self.intern(placed.record.name), placed.record.header, placed.entry(0) as i64);
            table.sites.push(Site { function, entry_only: header.patch.entry_only() });
            table.extents.push((start..start + i64::from(header.function_size), function));
            table.traceable += u64::from(placed.record.is_site());
        }
        // The record of a call lies inside a function, and has no size.
        table.extents.retain(|(extent, _)| !extent.is_empty());
        table.extents.sort_by_key(|(extent, _)| extent.start);
        self.tables.insert(id, Rc::new(table));
        Some(())
    }

    pub fn add_image(&mut self, id: u64, body: &[u8]) -> Option<()> {
        let (stored, _) = trace::Image::read_from_prefix(body).ok()?;
        let tracer = Tracer::ALL.into_iter().find(|&tracer| tracer as u32 == stored.tracer);
        self.images.insert(id, Image { tracer, stored, modules: Vec::new() });
        Some(())
    }

    pub fn add_module(&mut self, body: &[u8]) -> Option<()> {
        let (stored, path) = trace::Module::read_from_prefix(body).ok()?;
        let module = Module { path: Text(path).to_string(), stored, table: self.tables.get(&stored.table)?.clone() };
        self.images.get_mut(&stored.image)?.modules.push(module);
        Some(())
    }
}

impl Image {
    #[inline]
    pub fn site(image: Option<&Self>, number: u32) -> Site {
        let mut modules = image.into_iter().flat_map(|image| &image.modules);
        let site =
            modules.find_map(|module| module.table.sites.get(number.checked_sub(module.stored.first_site)? as usize));
        site.copied().unwrap_or(Site { function: Function::UNKNOWN, entry_only: false })
    }

    /// The function that made a call with this return address, which may be just past its end.
    pub fn caller(&self, return_address: u64) -> Option<Function> {
        self.modules.iter().find_map(|module| {
            let address = return_address.wrapping_sub(1).wrapping_sub(module.stored.table_address) as i64;
            let extents = &module.table.extents;
            let (extent, function) =
                extents[..extents.partition_point(|(extent, _)| extent.start <= address)].last()?;
            extent.contains(&address).then_some(*function)
        })
    }
}
