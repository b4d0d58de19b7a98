//! The filter file: its grammar, and what its rules select.
//!
//! [`parse`] turns text into rules, [`Settings`] gathers the ones that name no function, and [`select`] applies the
//! rest to a module's functions. Text is bytes throughout, as symbol names are.

mod error;
pub mod glob;
mod nearest;
mod parse;
mod select;

pub use error::{Error, Problem, Text};
pub use nearest::Nearest;
pub use parse::parse;
pub use select::{Marks, select};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Tracer {
    Nop = 0,
    Function = 1,
    FunctionGraph = 2,
    Profile = 3,
}

impl Tracer {
    pub const ALL: [Self; 4] = [Self::Nop, Self::Function, Self::FunctionGraph, Self::Profile];

    pub fn name(self) -> &'static str {
        match self {
            Self::Nop => "nop",
            Self::Function => "function",
            Self::FunctionGraph => "function_graph",
            Self::Profile => "profile",
        }
    }
}

/// The largest `max_graph_depth`: the runtime keeps this many open calls for each thread.
pub const MAX_DEPTH: u32 = 4096;
/// The largest `buffer_size_kb`.
pub const MAX_BUFFER_KB: u32 = 64 << 20;
/// The largest filter file, in bytes.
pub const MAX_TEXT: usize = 64 << 20;

/// A set of functions that rules add to and take from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum List {
    Filter,
    Notrace,
    GraphFunction,
}

/// `GLOB` or `GLOB:mod:MODULE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern<'a> {
    pub function: &'a [u8],
    pub module: Option<&'a [u8]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule<'a> {
    Add(List, Pattern<'a>),
    Remove(List, Pattern<'a>),
    Clear(List),
    Tracer(Tracer),
    BufferSizeKb(u32),
    MaxGraphDepth(u32),
    TracingOn(bool),
    Overwrite(bool),
}

/// What a filter file says apart from which functions to trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    pub tracer: Tracer,
    pub buffer_size_kb: u32,
    /// Zero for no limit.
    pub max_graph_depth: u32,
    pub tracing_on: bool,
    pub overwrite: bool,
    /// Some line selects, so functions are not all selected to begin with.
    pub narrowed: bool,
    /// Only what runs inside the functions of `set_graph_function` is traced.
    pub scoped: bool,
}

impl Settings {
    pub const DEFAULT: Self = Self {
        tracer: Tracer::FunctionGraph,
        buffer_size_kb: 4096,
        max_graph_depth: 0,
        tracing_on: true,
        overwrite: true,
        narrowed: false,
        scoped: false,
    };

    /// Checks the whole of `text`, and gathers its settings.
    pub fn read(text: &[u8]) -> Result<Self, Error<'_>> {
        let mut settings = Self::DEFAULT;
        parse(text, &mut |_, rule| match rule {
            Rule::Tracer(tracer) => settings.tracer = tracer,
            Rule::BufferSizeKb(size) => settings.buffer_size_kb = size,
            Rule::MaxGraphDepth(depth) => settings.max_graph_depth = depth,
            Rule::TracingOn(on) => settings.tracing_on = on,
            Rule::Overwrite(on) => settings.overwrite = on,
            Rule::Add(List::Filter, _) => settings.narrowed = true,
            Rule::Clear(List::Filter) => settings.narrowed = false,
            Rule::Add(List::GraphFunction, _) => settings.scoped = true,
            Rule::Clear(List::GraphFunction) => settings.scoped = false,
            Rule::Add(List::Notrace, _) | Rule::Clear(List::Notrace) | Rule::Remove(..) => {}
        })?;
        Ok(settings)
    }
}
