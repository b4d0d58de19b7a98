//! What happens once, before the program's own code: from the filter's text to sites that are on.

use crate::arch::{self, Routine};
use crate::array::Array;
use crate::buffers::Shape;
use crate::launch::Launch;
use crate::loaded::Loaded;
use crate::message::{GaveUp, give_up, say};
use crate::module::{self, Functions, Mappings};
use crate::patch::{self, LeftOff, Plan};
use crate::store::Store;
use crate::sys::{self, SignalsBlocked};
use crate::thread::{self, GLOBALS};
use crate::unwinder::Unwinders;
use crate::{clock, graph, thunks, trace_path};
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use elftrace_format::filter::{self, Marks, Settings, Text, Tracer};
use elftrace_format::trace::{self, kind};
use zerocopy::IntoBytes;

/// What is fixed once tracing has started.
pub struct Session {
    pub settings: Settings,
    pub store: Store,
    pub shape: Shape,
    pub unwinders: Unwinders,
    /// The chunks of this image and of its site table.
    pub image: u64,
    pub table: u64,
    pub main_stack: usize,
    /// By site number.
    pub sites: &'static [Site],
}

#[derive(Clone, Copy, Default)]
#[repr(C, align(16))]
pub struct Site {
    /// Where the function goes on after its site.
    pub body: usize,
    pub marks: Marks,
    pub entry_only: bool,
}

static SESSION: AtomicPtr<Session> = AtomicPtr::new(core::ptr::null_mut());
/// [`Session::sites`], for the assembly.
pub static SITES: AtomicPtr<Site> = AtomicPtr::new(core::ptr::null_mut());

pub fn has_started() -> bool {
    !SESSION.load(Acquire).is_null()
}

pub fn session() -> &'static Session {
    // SAFETY: it is set before the switch or any site is on, and lasts for good.
    unsafe { &*SESSION.load(Acquire) }
}

pub fn start(launch: &Launch) {
    let _ = try_start(launch);
}

fn try_start(launch: &Launch) -> Result<(), GaveUp> {
    let source = trace_path::read_filter(launch)?;
    let settings = Settings::read(&source.text).map_err(|error| give_up(launch.filter.to_bytes(), &error))?;
    let (_blocked, mappings) = (SignalsBlocked::new(), Mappings::read());
    let path = mappings.path_at(launch.elf_header);
    if !arch::can_read_ticks() {
        return Err(give_up(path, &"reading the cycle counter is forbidden"));
    }
    let no_memory = |errno| give_up(path, &errno);
    let no_patching = |errno| give_up(path, &format_args!("cannot turn sites on: {errno}"));
    thread::start().map_err(no_memory)?;
    let functions = Functions(launch.table);
    let mut marks = Array::filled(functions.records().count(), Marks::default()).map_err(no_memory)?;

    let store = trace_path::open_trace(launch, &source)?;
    clock::start(store.header);
    // A filter is mostly written for one program, so those that it starts, and its libraries, stay quiet.
    let warns = launch.is_program() && store.header.programs.fetch_add(1, Relaxed) == 0;
    let (name, filter_name) =
        (module::name(path), if store.is_drained() { b"filter" } else { launch.filter.to_bytes() });
    filter::select((&source.text, &settings), name, functions.records(), &mut marks, &mut |line, pattern| {
        if warns {
            functions.warn_unmatched(filter_name, line, pattern, name, &mappings);
        }
    });

    let unwinders = Unwinders::find(Loaded::at(launch.program_header), &functions);
    let mut plan = Plan::new(launch.elf_header, marks.len()).map_err(no_patching)?;
    let (sites, traced) = plan_sites(&mut plan, &settings, unwinders, &functions, &marks, path).map_err(no_memory)?;
    if settings.tracer == Tracer::FunctionGraph {
        thunks::start(arch::exit_routine(graph::is_limited(&settings))).map_err(no_patching)?;
    }
    let (image, table) =
        describe(&store, launch, &settings, path, traced).map_err(|errno| give_up(store.path(), &errno))?;
    clock::calibrate(store.header, arch::ticks());

    let shape = Shape::new(settings.tracer, settings.buffer_size_kb, marks.len());
    let session = sys::reserve(size_of::<Session>()).map_err(no_memory)? as *mut Session;
    SITES.store(sites.as_mut_ptr(), Release);
    // SAFETY: fresh memory of the right size.
    unsafe {
        session.write(Session { settings, store, shape, unwinders, image, table, main_stack: launch.main_stack, sites })
    };
    SESSION.store(session, Release);
    plan.apply(launch.is_program() && patch::has_other_threads()).map_err(no_patching)?;
    GLOBALS.on.store(settings.tracing_on, Release);
    Ok(())
}

fn routine_for(settings: &Settings, unwinders: Unwinders, site: Site) -> Option<Routine> {
    let traced = site.marks.traced();
    match settings.tracer {
        Tracer::Nop => None,
        Tracer::Function => traced.then_some(Routine::Call),
        Tracer::Profile => traced.then_some(Routine::Count),
        Tracer::FunctionGraph if site.marks.opens_scope() => Some(Routine::General),
        Tracer::FunctionGraph if !traced => None,
        Tracer::FunctionGraph if settings.scoped => Some(Routine::InScope),
        Tracer::FunctionGraph if site.entry_only || unwinders.overwrites || graph::is_limited(settings) => {
            Some(Routine::General)
        }
        Tracer::FunctionGraph => Some(Routine::Graph),
    }
}

/// Returns the sites by number, and how many of them are traced.
fn plan_sites(
    plan: &mut Plan,
    settings: &Settings,
    unwinders: Unwinders,
    functions: &Functions,
    marks: &[Marks],
    path: &[u8],
) -> sys::Result<(&'static mut [Site], u32)> {
    let (mut sites, mut traced) = (Array::to_fill(marks.len() + 1)?, 0);
    let (mut left_off, mut example) = (0, None);
    sites.push(Site::default());
    for ((record, entry), &marks) in functions.with_entries().zip(marks) {
        let mut site = Site { body: 0, marks, entry_only: record.header.patch.entry_only() };
        if let Some(routine) = routine_for(settings, unwinders, site).filter(|_| record.is_site()) {
            match plan.add(sites.len() as u32, entry, &record.header, routine) {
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
        say(format_args!("{}: warning: {left_off} left untraced, first {}: {reason}", Text(path), Text(name)));
    }
    Ok((sites.leak(), traced))
}

/// Tells the trace what the site numbers mean. Returns the chunks of the image and of its table.
fn describe(store: &Store, launch: &Launch, settings: &Settings, path: &[u8], traced: u32) -> sys::Result<(u64, u64)> {
    let file = store.open()?;
    let table = store.add_table(&file, launch.table)?;
    let image = trace::Image { tracer: settings.tracer as u32, pid: sys::pid(), exec: launch.exec };
    let image = store.add(&file, kind::IMAGE, &[image.as_bytes()])?;
    let module = trace::Module { image, table, table_address: launch.table.as_ptr() as u64, first_site: 1, traced };
    store.add(&file, kind::MODULE, &[module.as_bytes(), path])?;
    Ok((image, table))
}
