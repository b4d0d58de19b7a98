//! Callgrind's format: each function's own cost, and that of its calls to each other.
//!
//! Readers take a function's total from the calls made to it. So a recursive call has a count and no cost, and calls
//! with no traced caller come from a function of our own.

use crate::outermost::Outermost;
use crate::sink::Sink;
use elftrace_analysis::origin::Origins;
use elftrace_analysis::{Bounds, Caller, Error, Function, Place, Trace, Visitor, Walked, What};
use rustc_hash::FxHashMap;
use std::fs::File;

/// The caller of the outermost calls.
const TOP: Function = Function(u32::MAX);

/// Costs are ticks, or calls in a trace with no times.
#[derive(Clone, Copy, Default)]
struct Edge {
    calls: u64,
    cost: u64,
}

#[derive(Default)]
struct Open {
    caller: Option<Function>,
    is_outermost: bool,
    has_entry: bool,
    /// Those that have ended inside it.
    inner_calls: u64,
}

type Call = elftrace_analysis::Call<Open>;

struct Graph {
    is_timed: bool,
    /// By function.
    own: Vec<u64>,
    /// By caller and callee.
    edges: FxHashMap<(Function, Function), Edge>,
    outermost: Outermost,
}

pub fn write(trace: &Trace, bounds: &Bounds, file: &File) -> Result<Walked, Error> {
    let (own, edges) = (vec![0; trace.function_count()], FxHashMap::default());
    let mut graph = Graph { is_timed: trace.is_timed(), own, edges, outermost: Outermost::default() };
    let walked = trace.walk(bounds, &mut graph)?;
    trace.counted(bounds)?.for_each(|(_, function, calls)| graph.count(TOP, function, calls));
    let mut text = Text { trace, sink: Sink::new(file), files: FxHashMap::default(), functions: FxHashMap::default() };
    text.graph(graph);
    text.sink.finish().map(|_| walked)
}

impl Graph {
    #[inline]
    fn add(&mut self, (caller, function): (Function, Function), Edge { calls, cost }: Edge, own: u64) {
        let (edge, sum) = (self.edges.entry((caller, function)).or_default(), &mut self.own[function.0 as usize]);
        *edge = Edge { calls: edge.calls.saturating_add(calls), cost: edge.cost.saturating_add(cost) };
        *sum = sum.saturating_add(own);
    }

    /// For calls with no length.
    fn count(&mut self, caller: Function, function: Function, calls: u64) {
        let cost = if self.is_timed { 0 } else { calls };
        self.add((caller, function), Edge { calls, cost }, cost);
    }

    #[inline]
    fn open(&mut self, call: &mut Call, parent: Option<&mut Call>, has_entry: bool) {
        let caller = Some(parent.map_or(TOP, |parent| parent.function));
        call.data = Open { caller, is_outermost: self.outermost.open(call), has_entry, inner_calls: 0 };
    }
}

impl Visitor for Graph {
    type Data = Open;

    #[inline]
    fn enter(&mut self, _: Place, call: &mut Call, parent: Option<&mut Call>) {
        self.open(call, parent, true);
    }

    fn resume(&mut self, _: Place, call: &mut Call, parent: Option<&mut Call>) {
        self.open(call, parent, false);
    }

    #[inline]
    fn exit(&mut self, place: Place, call: &mut Call, parent: Option<&mut Call>) {
        let Open { caller, is_outermost, has_entry, inner_calls } = std::mem::take(&mut call.data);
        let (Some(caller), calls) = (caller, u64::from(has_entry)) else { return };
        if is_outermost {
            self.outermost.close(call);
        }
        parent.into_iter().for_each(|parent| parent.data.inner_calls += inner_calls + calls);
        let (total, own) = match call.start {
            _ if !self.is_timed => (inner_calls + calls, calls),
            Some(start) => (place.ticks.saturating_sub(start), call.own_ticks),
            None => (0, 0),
        };
        let cost = if is_outermost || call.start.is_none() { total } else { 0 };
        self.add((caller, call.function), Edge { calls, cost }, own);
    }

    fn lose_track(&mut self, place: Place, call: &mut Call, parent: Option<&mut Call>) {
        self.exit(place, call, parent);
    }

    fn event(&mut self, _: Place, what: &What, _: Option<&mut Call>) {
        match *what {
            What::Call { function, caller: Caller::Named(caller) } => self.count(caller, function, 1),
            What::Call { function, .. } => self.count(TOP, function, 1),
            _ => {}
        }
    }
}

/// Spells each name once, and gives it a number.
struct Text<'a> {
    trace: &'a Trace,
    sink: Sink<&'a File>,
    files: FxHashMap<&'a str, usize>,
    functions: FxHashMap<&'a str, usize>,
}

impl Text<'_> {
    /// Names the function's file and the function, and returns its line.
    fn position(&mut self, [file_key, function_key]: [&str; 2], function: Function) -> u32 {
        let (name, source) = match function {
            TOP => ("(top)", None),
            _ => (self.trace.name(function), self.trace.source(function)),
        };
        let path = source.map_or("???", |source| source.path);
        for (key, text, numbers) in [(file_key, path, &mut self.files), (function_key, name, &mut self.functions)] {
            let next = numbers.len() + 1;
            match *numbers.entry(text).or_insert(next) {
                known if known < next => writeln!(self.sink, "{key}=({known})"),
                // A number with nothing after it refers to an earlier name.
                _ if text.trim().is_empty() => writeln!(self.sink, "{key}=({next}) _"),
                _ => writeln!(self.sink, "{key}=({next}) {text}"),
            }
        }
        source.and_then(|source| source.line).unwrap_or(0)
    }

    fn graph(&mut self, Graph { is_timed, own, edges, .. }: Graph) {
        let trace = self.trace;
        let cost = |cost: u64| if is_timed { trace.duration(cost) } else { cost };
        writeln!(self.sink, "# callgrind format\nversion: 1\ncreator: elftrace");
        if let [only] = &Origins::of(trace).builds[..] {
            writeln!(self.sink, "cmd: {}", only.path);
        }
        let total = own.iter().fold(0u64, |sum, &own| sum.saturating_add(cost(own)));
        let event = if is_timed { "Nanoseconds" } else { "Calls" };
        writeln!(self.sink, "positions: line\nevents: {event}\nsummary: {total}");

        let mut edges: Vec<_> = edges.into_iter().collect();
        edges.sort_unstable_by_key(|&((caller, callee), _)| (caller.0, callee.0));
        let mut functions: Vec<_> = edges.iter().flat_map(|&((caller, callee), _)| [caller.0, callee.0]).collect();
        functions.sort_unstable();
        functions.dedup();
        let mut edges = edges.into_iter().peekable();
        for function in functions.into_iter().map(Function) {
            writeln!(self.sink);
            let line = self.position(["fl", "fn"], function);
            writeln!(self.sink, "{line} {}", own.get(function.0 as usize).map_or(0, |&own| cost(own)));
            while let Some(((_, callee), edge)) = edges.next_if(|&((caller, _), _)| caller == function) {
                if edge.calls > 0 || edge.cost > 0 {
                    let target = self.position(["cfi", "cfn"], callee);
                    // A call that began before the window has no entry, but with a count of 0 its cost is the caller's.
                    writeln!(self.sink, "calls={} {target}\n{line} {}", edge.calls.max(1), cost(edge.cost));
                }
            }
        }
    }
}
