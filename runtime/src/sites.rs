//! What this module's runtime knows of its sites, and which routine each one gets.

use crate::arch::Routine;
use crate::array::Array;
use crate::graph;
use crate::message::say;
use crate::module::Functions;
use crate::patch::{LeftOff, Plan};
use crate::sys::{self, Errno};
use crate::unwinder::Unwinders;
use core::cell::Cell;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};
use elftrace_format::filter::{Marks, Settings, Text, Tracer};
use linux_raw_sys::errno::ENOMEM;

#[derive(Clone, Copy, Default)]
#[repr(C, align(16))]
pub struct Site {
    /// Where the function goes on after its site.
    pub body: usize,
    pub marks: Marks,
    pub entry_only: bool,
    pub unwinders: Unwinders,
}

/// Where site number 0 would be.
pub static SITES: AtomicPtr<Site> = AtomicPtr::new(core::ptr::null_mut());

/// # Safety
/// `number` is from a stub of this module.
pub unsafe fn site(number: u32) -> Site {
    // SAFETY: the caller's promise. The array lasts as long as the module.
    unsafe { *SITES.load(Acquire).wrapping_add(number as usize) }
}

/// The modules' arrays of sites. Nothing tells of a `dlclose`, so a module that starts frees those of the departed.
/// The loader starts one module at a time. Valid as all zeros.
pub struct Arrays([Cell<(usize, *mut Site, usize)>; 1024]);

impl Arrays {
    /// Keeps `sites` for as long as the file whose ELF header is at `elf_header` is loaded.
    pub fn keep(&self, sites: Array<Site>, first_site: u32, elf_header: usize) {
        for place in self.0.iter().filter(|place| place.get().0 != 0) {
            let (owner, start, len) = place.get();
            // Any mapping there may be the module's: some programs move themselves to anonymous huge pages.
            if owner == elf_header || sys::check_mapped(owner) == Err(Errno(ENOMEM)) {
                // SAFETY: it was leaked below, and its module is gone.
                drop(unsafe { Array::from_leaked(start, len) });
                place.take();
            }
        }
        let sites = sites.leak();
        SITES.store(sites.as_mut_ptr().wrapping_sub(first_site as usize), Release);
        self.0
            .iter()
            .find(|place| place.get().0 == 0)
            .inspect(|place| place.set((elf_header, sites.as_mut_ptr(), sites.len())));
    }
}

fn routine_for(settings: &Settings, site: Site) -> Option<Routine> {
    let traced = site.marks.traced();
    let needs_rust = site.entry_only || site.unwinders.overwrites || graph::is_limited(settings);
    match settings.tracer {
        Tracer::Nop => None,
        Tracer::Function => traced.then_some(Routine::Call),
        Tracer::Profile => traced.then_some(Routine::Count),
        Tracer::FunctionGraph if site.marks.opens_scope() => Some(Routine::General),
        Tracer::FunctionGraph if !traced => None,
        Tracer::FunctionGraph if settings.scoped => Some(Routine::InScope),
        Tracer::FunctionGraph if needs_rust => Some(Routine::General),
        Tracer::FunctionGraph => Some(Routine::Graph),
    }
}

/// The functions of a module, and what the filter makes of them.
pub struct Selection<'a> {
    pub path: &'a [u8],
    pub functions: &'a Functions,
    pub marks: &'a [Marks],
    pub first_site: u32,
    pub unwinders: Unwinders,
}

impl Selection<'_> {
    /// Adds the sites that are to be on to `plan`. Returns all sites, and how many of them are traced.
    pub fn plan(&self, plan: &mut Plan, settings: &Settings) -> sys::Result<(Array<Site>, u32)> {
        let (mut sites, mut traced) = (Array::to_fill(self.marks.len())?, 0);
        let (mut left_off, mut example) = (0, None);
        for ((record, entry), &marks) in self.functions.with_entries().zip(self.marks) {
            let mut site =
                Site { body: 0, marks, entry_only: record.header.patch.entry_only(), unwinders: self.unwinders };
            if let Some(routine) = routine_for(settings, site).filter(|_| record.is_site()) {
                match plan.add(self.first_site + sites.len() as u32, entry, &record.header, routine) {
                    Ok(body) => (site.body, traced) = (body, traced + u32::from(marks.traced())),
                    Err(reason) => (left_off, example) = (left_off + 1, example.or(Some((record.name, reason)))),
                }
            }
            sites.push(site);
        }
        if let Some((name, reason)) = example {
            let reason = match reason {
                LeftOff::Changed => "its code has changed, perhaps by a breakpoint",
                LeftOff::NoRoom => "there is no room for more stubs; select fewer functions",
            };
            say(format_args!("{}: warning: {left_off} left untraced, first {}: {reason}", Text(self.path), Text(name)));
        }
        Ok((sites, traced))
    }
}
