//! What happens once for each module, before its own code: from the filter's text to sites that are on.

use crate::array::Array;
use crate::launch::Launch;
use crate::loaded::Loaded;
use crate::message::{GaveUp, give_up};
use crate::module::{self, Functions, Mappings, Matched};
use crate::patch::{self, Plan};
use crate::registry::Registry;
use crate::session::{Home, Session};
use crate::sites::{Arrays, Selection};
use crate::sys::{self, Errno, SignalsBlocked};
use crate::thread::Threads;
use crate::unwinder::Unwinders;
use crate::{arch, clock, graph, thunks, trace_path};
use core::sync::atomic::Ordering::Relaxed;
use elftrace_format::filter::{self, Marks, Settings, Tracer};
use linux_raw_sys::errno::ERANGE;

/// What the modules of a process pass on to those that start after them. Valid as all zeros.
pub struct Handover {
    arrays: Arrays,
    matched: Matched,
}

pub fn start(launch: &Launch) {
    let mappings = Mappings::read();
    let path = mappings.path_at(launch.elf_header);
    let home = Home::find(&mappings).map_or_else(|| begin_session(launch, path), Ok);
    if let Ok(home) = home
        && let Some(session) = home.join()
        && start_module(session, launch, path, &mappings).is_err()
    {
        home.give_up();
    }
}

fn begin_session(launch: &Launch, path: &[u8]) -> Result<&'static Home, GaveUp> {
    let no_memory = |errno| give_up(path, &errno);
    let home = Home::new().map_err(no_memory)?;
    let source = trace_path::read_filter(launch)?;
    let settings = Settings::read(&source.text).map_err(|error| give_up(launch.filter.to_bytes(), &error))?;
    if !arch::can_read_ticks() {
        return Err(give_up(path, &"reading the cycle counter is forbidden"));
    }
    sys::afford(Threads::BYTES + (u64::from(settings.buffer_size_kb) << 10)).map_err(no_memory)?;
    let _blocked = SignalsBlocked::new();
    // SAFETY: it is valid as zeros.
    let handover = unsafe { sys::zeroed() }.map_err(no_memory)?;
    let threads = Threads::new().map_err(no_memory)?;
    let store = trace_path::open_trace(launch, &source)?;
    clock::start(store.header);
    let registry =
        Registry::new(&store, settings.tracer, launch.exec).map_err(|errno| give_up(store.path(), &errno))?;
    let (on, filter, main_stack) = (settings.tracing_on.into(), source.text.leak(), launch.main_stack);
    let filter_name = if store.is_drained() { b"filter" } else { launch.filter.to_bytes() };
    home.fill(Session { on, settings, filter, filter_name, store, threads, registry, handover, main_stack });
    Ok(home)
}

fn start_module(session: &Session, launch: &Launch, path: &[u8], mappings: &Mappings) -> Result<(), GaveUp> {
    let (_blocked, Session { settings, store, .. }) = (SignalsBlocked::new(), session);
    let no_memory = |errno| give_up(path, &errno);
    let no_patching = |errno| give_up(path, &format_args!("cannot turn sites on: {errno}"));
    let no_trace = |errno| match errno {
        _ if store.recorder_is_gone() => GaveUp,
        Errno(ERANGE) => give_up(path, &"the process has more functions than a trace can number"),
        _ => give_up(store.path(), &errno),
    };
    session.threads.join();

    let (functions, program) = (Functions(launch.table), Loaded::at(launch.program_header));
    let mut marks = Array::filled(functions.records().count(), Marks::default()).map_err(no_memory)?;
    // A filter is mostly written for one program, so those that it starts stay quiet. Its libraries start before it.
    let warns = launch.is_program() && store.header.programs.fetch_add(1, Relaxed) == 0;
    let (name, mut index) = (module::name(path), 0);
    filter::select((session.filter, settings), name, functions.records(), &mut marks, &mut |line, pattern, matched| {
        if !session.handover.matched.add(index, matched) && warns {
            functions.warn_unmatched((session.filter_name, line), pattern, name, mappings, program);
        }
        index += 1;
    });

    let numbered = session.registry.number(store, launch.table, marks.len() as u32).map_err(no_trace)?;
    let (first_site, unwinders) = (numbered.module.first_site, Unwinders::find(program, &functions));
    let mut plan = Plan::new(launch.elf_header, marks.len()).map_err(no_patching)?;
    let selection = Selection { path, functions: &functions, marks: &marks, first_site, unwinders };
    let (sites, traced) = selection.plan(&mut plan, settings).map_err(no_memory)?;
    if settings.tracer == Tracer::FunctionGraph && !plan.is_empty() {
        thunks::start(arch::exit_routine(graph::is_limited(settings))).map_err(no_patching)?;
    }
    numbered.publish(store, path, traced).map_err(no_trace)?;
    clock::calibrate(store.header, arch::ticks());
    session.handover.arrays.keep(sites, first_site, launch.elf_header);
    // Threads that a library's constructor has started may call into the program, but not into a library that is not set up.
    plan.apply(launch.is_program() && patch::has_other_threads()).map_err(no_patching)
}
