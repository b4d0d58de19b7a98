//! Which calls to show.

use super::Display;
use crate::{Error, Function, Trace};
use elftrace_format::filter::Tracer;

/// A call must meet all of these. The default is every call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    /// Globs of names.
    pub functions: Vec<String>,
    /// What goes with those. `None` for the callees in a graph, and for nothing in the `function` layout.
    pub relatives: Option<Relatives>,
    /// How many levels: from the top, or from the outermost call of `functions`.
    pub depth: Option<u32>,
    /// In nanoseconds.
    pub min_duration: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Relatives {
    pub callers: bool,
    pub callees: bool,
}

/// A [`Filter`] in the terms of one trace.
pub struct Rules {
    /// By function. `None` for all.
    pub functions: Option<Vec<bool>>,
    pub relatives: Relatives,
    pub depth: usize,
    pub min_ticks: u64,
}

impl Rules {
    /// `None` if every call is shown.
    pub fn new(trace: &Trace, Display { filter, window, source, .. }: &Display) -> Result<Option<Self>, Error> {
        let (tracer, is_empty) = (trace.tracer(), *filter == Filter::default());
        let (is_graph, relatives) = (tracer == Tracer::FunctionGraph, filter.relatives.unwrap_or_default());
        let has_window = !window.threads.is_empty() || window.from.is_some() || window.to.is_some();
        if tracer == Tracer::Profile && (!is_empty || has_window || *source) {
            let cause = "the profile tracer keeps counts, and no events to filter or annotate; use elftrace report";
            return Err(Error::Unanswerable(cause.into()));
        }
        let for_graphs = [
            (filter.depth.is_some(), "--depth"),
            (filter.min_duration.is_some(), "--min-duration"),
            (relatives.callers, "--callers"),
        ];
        if let Some((_, flag)) = for_graphs.into_iter().find(|&(is_given, _)| is_given && !is_graph) {
            return Err(Error::Unanswerable(format!(
                "{flag} needs the ends of calls, which the {} tracer does not record; \
                 trace with current_tracer = function_graph",
                tracer.name()
            )));
        }
        if filter.min_duration.is_some() && !trace.has_time() {
            return Err(Error::NoTime);
        }
        let mut functions = None;
        for pattern in &filter.functions {
            let functions = functions.get_or_insert_with(|| vec![false; trace.function_count()]);
            trace.functions_matching(pattern)?.into_iter().for_each(|function| functions[function.0 as usize] = true);
        }
        Ok((!is_empty).then(|| Self {
            functions,
            relatives: filter.relatives.unwrap_or(Relatives { callers: false, callees: is_graph }),
            depth: filter.depth.map_or(usize::MAX, |depth| depth as usize),
            min_ticks: filter.min_duration.map_or(0, |ns| trace.ticks_in(ns)),
        }))
    }

    #[inline]
    pub fn matches(&self, function: Function) -> bool {
        self.functions.as_ref().is_none_or(|functions| functions[function.0 as usize])
    }
}
