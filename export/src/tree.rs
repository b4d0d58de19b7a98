//! Sums calls by their stacks, for the profile formats.
//!
//! A compiler or an interpreter has millions of stacks, so the tree has a size limit. At that, its user makes room:
//! by writing the sums out and starting again, or by adding the lightest stacks to their callers.

use elftrace_analysis::{Bounds, Caller, Error, Function, Place, Trace, Visitor, Walked, What};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

const MAX_NODES: usize = 200_000;
/// A format spells out each stack, so its size grows with the square of the depth. Past this many frames, a stack has
/// only [`OTHERS`] and its innermost.
const MAX_DEPTH: u32 = 512;
/// Stands for frames that are left out.
const OTHERS: Function = Function(u32::MAX);
const ROOT: u32 = 0;

#[derive(Clone, Copy)]
struct Node {
    parent: u32,
    function: Function,
    /// 0 for the root, and for a free node.
    depth: u32,
    /// The calls that refer to it.
    open: u32,
    calls: u64,
    own_ticks: u64,
}

const EMPTY: Node = Node { parent: ROOT, function: OTHERS, depth: 0, open: 0, calls: 0, own_ticks: 0 };

pub struct Tree<'a> {
    trace: &'a Trace,
    is_timed: bool,
    nodes: Vec<Node>,
    free: Vec<u32>,
    children: FxHashMap<(u32, Function), u32>,
    /// The ticks of each function that were handed out. Rounding this sum makes the parts add up to `report`'s figure.
    handed_out: FxHashMap<Function, u64>,
}

pub struct Stack<'a> {
    /// Innermost first. Each has a [name](frame_name).
    pub frames: &'a [Function],
    pub calls: u64,
    /// Its own nanoseconds, or its calls if the trace has no times.
    pub weight: u64,
}

pub fn frame_name(trace: &Trace, frame: Function) -> &str {
    if frame == OTHERS { "(...)" } else { trace.name(frame) }
}

/// A call's node, or the root if it has none yet.
type Call = elftrace_analysis::Call<u32>;

struct Growing<'a, F> {
    tree: Tree<'a>,
    limit: usize,
    make_room: F,
    goes_on: bool,
}

impl<'a> Tree<'a> {
    /// `make_room` returns false to give up.
    pub fn grow(
        trace: &'a Trace,
        bounds: &Bounds,
        make_room: impl FnMut(&mut Self) -> bool,
    ) -> Result<(Self, Walked), Error> {
        let (free, children, handed_out) = Default::default();
        let tree = Self { trace, is_timed: trace.is_timed(), nodes: vec![EMPTY], free, children, handed_out };
        let mut growing = Growing { tree, limit: MAX_NODES, make_room, goes_on: true };
        let (walked, mut tree) = (trace.walk(bounds, &mut growing)?, growing.tree);
        trace.counted(bounds)?.for_each(|(_, function, calls)| tree.count(ROOT, function, calls));
        tree.nodes.iter_mut().for_each(|node| node.open = 0);
        Ok((tree, walked))
    }

    #[inline]
    fn child(&mut self, parent: u32, function: Function) -> u32 {
        self.children.get(&(parent, function)).copied().unwrap_or_else(|| self.add_child(parent, function))
    }

    #[cold]
    fn add_child(&mut self, parent: u32, function: Function) -> u32 {
        let above = self.nodes[parent as usize];
        if above.depth == MAX_DEPTH && function != OTHERS {
            let others = self.child(parent, OTHERS);
            return self.child(others, function);
        } else if above.depth > MAX_DEPTH + 1 {
            return self.child(above.parent, function);
        }
        let id = self.free.pop().unwrap_or_else(|| {
            self.nodes.push(EMPTY);
            self.nodes.len() as u32 - 1
        });
        self.nodes[id as usize] = Node { parent, function, depth: above.depth + 1, ..EMPTY };
        self.children.insert((parent, function), id);
        id
    }

    fn count(&mut self, parent: u32, function: Function, calls: u64) {
        let id = self.child(parent, function);
        let node = &mut self.nodes[id as usize];
        node.calls = node.calls.saturating_add(calls);
    }

    /// All but the root, each before its parent.
    fn inner_first(&self) -> Vec<u32> {
        let mut ids: Vec<_> = self.children.values().copied().collect();
        ids.sort_unstable_by_key(|&id| Reverse(self.nodes[id as usize].depth));
        ids
    }

    /// The ticks or the calls of each node and all below it. The first is that of the whole tree.
    pub fn totals(&self) -> Vec<u64> {
        let mut totals: Vec<_> =
            self.nodes.iter().map(|it| if self.is_timed { it.own_ticks } else { it.calls }).collect();
        for id in self.inner_first() {
            let parent = self.nodes[id as usize].parent as usize;
            totals[parent] = totals[parent].saturating_add(totals[id as usize]);
        }
        totals
    }

    /// Adds each node whose total is at most `least` to its parent, unless an open call needs it.
    pub fn prune(&mut self, least: u64) {
        let (totals, mut is_needed) = (self.totals(), vec![false; self.nodes.len()]);
        for id in self.inner_first() {
            let node = self.nodes[id as usize];
            if node.open > 0 || is_needed[id as usize] || totals[id as usize] > least {
                is_needed[node.parent as usize] = true;
                continue;
            }
            let parent = &mut self.nodes[node.parent as usize];
            parent.calls = parent.calls.saturating_add(node.calls);
            parent.own_ticks = parent.own_ticks.saturating_add(node.own_ticks);
            self.nodes[id as usize] = EMPTY;
            self.free.push(id);
        }
        // Entries that are removed one by one would leave marks behind, and make the table grow.
        self.children.clear();
        let kept = (0..).zip(&self.nodes).filter(|(_, node)| node.depth > 0);
        self.children.extend(kept.map(|(id, node)| ((node.parent, node.function), id)));
    }

    /// How many frames there are, and the bytes of the names in all stacks.
    pub fn size(&self) -> (usize, usize) {
        let mut lengths = vec![0; self.nodes.len()];
        for id in self.inner_first().into_iter().rev() {
            let node = self.nodes[id as usize];
            lengths[id as usize] = lengths[node.parent as usize] + frame_name(self.trace, node.function).len() + 1;
        }
        (self.children.len(), lengths.iter().sum())
    }

    /// Hands out each stack that has calls or time, and forgets it.
    pub fn drain(&mut self, mut take: impl FnMut(Stack)) {
        let mut frames = Vec::new();
        for id in 0..self.nodes.len() {
            let mut node = self.nodes[id];
            if node.calls == 0 && node.own_ticks == 0 {
                continue;
            }
            (self.nodes[id].calls, self.nodes[id].own_ticks) = (0, 0);
            let (calls, sum) = (node.calls, self.handed_out.entry(node.function).or_default());
            let before = std::mem::replace(sum, sum.saturating_add(node.own_ticks));
            let ns = self.trace.duration(*sum).saturating_sub(self.trace.duration(before));
            frames.clear();
            frames.push(node.function);
            while node.depth > 1 {
                node = self.nodes[node.parent as usize];
                frames.push(node.function);
            }
            take(Stack { frames: &frames, calls, weight: if self.is_timed { ns } else { calls } });
        }
        self.prune(0);
    }
}

impl<'a, F: FnMut(&mut Tree<'a>) -> bool> Growing<'a, F> {
    /// Only nodes that open calls refer to outlast this.
    #[inline]
    fn check_size(&mut self) {
        if self.tree.children.len() >= self.limit {
            self.goes_on = (self.make_room)(&mut self.tree);
            self.limit = MAX_NODES.max(self.tree.children.len() / 2 * 3);
        }
    }

    #[inline]
    fn node(&mut self, call: &mut Call, parent: Option<&mut Call>) -> &mut Node {
        if call.data == ROOT {
            self.check_size();
            call.data = self.tree.child(parent.map_or(ROOT, |parent| parent.data), call.function);
            self.tree.nodes[call.data as usize].open += 1;
        }
        &mut self.tree.nodes[call.data as usize]
    }

    #[inline]
    fn add_time(&mut self, call: &mut Call, parent: Option<&mut Call>) -> &mut Node {
        let node = self.node(call, parent);
        node.own_ticks = node.own_ticks.saturating_add(call.start.map_or(0, |_| call.own_ticks));
        node
    }
}

impl<'a, F: FnMut(&mut Tree<'a>) -> bool> Visitor for Growing<'a, F> {
    type Data = u32;

    #[inline]
    fn enter(&mut self, _: Place, call: &mut Call, parent: Option<&mut Call>) {
        self.node(call, parent).calls += 1;
    }

    fn resume(&mut self, _: Place, call: &mut Call, parent: Option<&mut Call>) {
        self.node(call, parent);
    }

    #[inline]
    fn exit(&mut self, _: Place, call: &mut Call, parent: Option<&mut Call>) {
        self.add_time(call, parent).open -= 1;
    }

    /// The call keeps its node, since it may go on to make others.
    fn lose_track(&mut self, _: Place, call: &mut Call, parent: Option<&mut Call>) {
        self.add_time(call, parent);
    }

    fn event(&mut self, _: Place, what: &What, inside: Option<&mut Call>) {
        let What::Call { function, caller } = *what else { return };
        self.check_size();
        let parent = match (inside, caller) {
            (Some(inside), _) => inside.data,
            (None, Caller::Named(caller)) => self.tree.child(ROOT, caller),
            (None, Caller::Address(_)) => ROOT,
        };
        self.tree.count(parent, function, 1);
    }

    fn goes_on(&mut self) -> bool {
        self.goes_on
    }
}
