//! The call tree: a row for each path of calls. A function that calls itself stays in its row.
//!
//! A trace can have more paths than a pass has room for. A path gets its tally at its first call or never, so those
//! that have one are exact. The next pass keeps the large ones, and spends its room where large ones may be missing.

use super::keyed::{By, Key, Keyed, ROOM, Under};
use super::table::CSV_HEADING;
use super::tally::Tally;
use super::{Columns, Order, Row, Scope, Table};
use crate::{Error, Trace};
use serde::Serialize;
use std::fmt;
use std::io::{self, Write};

const MAX_PASSES: usize = 16;
/// Unless a share is given, a tree with more rows than this keeps those that have [`DEFAULT_SHARE`] percent.
const SMALL_TREE: usize = 100;
const DEFAULT_SHARE: f64 = 0.5;

/// Which paths are left out. Their time stays in their callers' totals.
#[derive(Clone, Copy, Debug)]
pub struct Pruning {
    /// The most levels.
    pub depth: u32,
    /// The least part of all time, in percent.
    pub min_share: Option<f64>,
}

#[derive(Serialize)]
pub struct Branch {
    /// From 0.
    pub depth: usize,
    #[serde(flatten)]
    pub row: Row,
}

#[derive(Serialize)]
pub struct Tree {
    /// Each row is followed by those of its callees.
    pub tree: Vec<Branch>,
    /// The percentage of all time below which paths are left out.
    pub min_share: f64,
    /// Some paths were too deep.
    pub cut_at_depth: bool,
    /// False if paths that should be here found no room.
    pub complete: bool,
    pub lost: u64,
    #[serde(skip)]
    columns: Columns,
}

#[derive(Clone, Copy, Default)]
struct Node {
    depth: u32,
    /// How far it is below the nodes that the pass began with.
    novelty: usize,
    /// It needs no more children.
    is_sealed: bool,
    lacks_children: bool,
}

/// Decides which paths get a tally.
#[derive(Default)]
pub struct Paths {
    root: Node,
    /// By tally.
    nodes: Vec<Node>,
    max_depth: u32,
    cut_at_depth: bool,
}

fn parent(key: &Key) -> Option<usize> {
    if let Under::Slot(slot) = key.under { Some(slot as usize) } else { None }
}

impl Paths {
    pub fn add_under(&mut self, under: Under) -> Option<()> {
        let count = self.nodes.len();
        let parent = if let Under::Slot(slot) = under { &mut self.nodes[slot as usize] } else { &mut self.root };
        self.cut_at_depth |= parent.depth >= self.max_depth;
        if parent.is_sealed || parent.depth >= self.max_depth {
            return None;
        }
        // Some room is held back for high nodes, or the first busy subtree would take it all.
        if count >= ROOM / 2 + 2 * ROOM / (4 + parent.novelty) {
            parent.lacks_children = true;
            return None;
        }
        let node = Node { depth: parent.depth + 1, novelty: parent.novelty + 1, ..Node::default() };
        self.nodes.push(node);
        Some(())
    }

    /// The start of another pass, if a path of weight `least` may be missing.
    fn narrowed(&self, keys: &[Key], tallies: &[Tally], weights: &Weights, least: u64) -> Option<(Self, Vec<Key>)> {
        let is_open = |index: usize| {
            let Tally { total, own, .. } = tallies[index];
            let unexplained = total.saturating_sub(own).saturating_sub(weights.below[index]);
            self.nodes[index].lacks_children && weights.all[index] >= least && (total == 0 || unexplained >= least)
        };
        if !self.root.lacks_children && !(0..keys.len()).any(is_open) {
            return None;
        }
        let root = Node { is_sealed: !self.root.lacks_children, ..Node::default() };
        let mut next = Self { root, nodes: Vec::new(), ..*self };
        let (mut kept, mut slots) = (Vec::new(), vec![Under::Nothing; keys.len()]);
        for (index, key) in keys.iter().enumerate() {
            // A small child of an open node stays, so that it does not grow again.
            if weights.all[index] >= least || parent(key).map_or(self.root.lacks_children, is_open) {
                slots[index] = Under::Slot(kept.len() as u32);
                kept.push(Key { under: parent(key).map_or(Under::Nothing, |parent| slots[parent]), ..*key });
                next.nodes.push(Node { depth: self.nodes[index].depth, is_sealed: !is_open(index), ..Node::default() });
            }
        }
        Some((next, kept))
    }
}

/// In ticks, by tally. A call with no time of its own, whose entry was lost, weighs what those below it do.
struct Weights {
    all: Vec<u64>,
    below: Vec<u64>,
    whole: u64,
}

impl Weights {
    fn of(keys: &[Key], tallies: &[Tally]) -> Self {
        let (mut all, mut below, mut whole) = (vec![0; keys.len()], vec![0u64; keys.len()], 0u64);
        // A child comes after its parent.
        for (index, key) in keys.iter().enumerate().rev() {
            all[index] = tallies[index].total.max(below[index]);
            let sum = parent(key).map_or(&mut whole, |parent| &mut below[parent]);
            *sum = sum.saturating_add(all[index]);
        }
        Self { all, below, whole }
    }
}

impl Tree {
    /// `order` is that of each row's callees.
    pub fn of(trace: &Trace, scope: &Scope, pruning: Pruning, order: &Order) -> Result<Self, Error> {
        trace.need_nesting("--tree")?;
        let (mut paths, mut keys) = (Paths { max_depth: pruning.depth, ..Paths::default() }, Vec::new());
        let (mut passes, mut threshold) = (0, None);
        loop {
            let (tallies, walked) = Keyed::new(By::Path(paths), scope).tally(trace, keys)?;
            let Keyed { by: By::Path(used), keys: found, .. } = &tallies.grouping else { unreachable!("it was given") };
            let weights = Weights::of(found, &tallies.all);
            let (min_share, least) = *threshold.get_or_insert_with(|| {
                let share = pruning.min_share.unwrap_or(if found.len() > SMALL_TREE { DEFAULT_SHARE } else { 0.0 });
                (share, (weights.whole as f64 * share / 100.0) as u64)
            });
            passes += 1;
            match used.narrowed(found, &tallies.all, &weights, least) {
                Some(next) if passes < MAX_PASSES && next.1.len() < found.len().min(ROOM * 9 / 10) => {
                    (paths, keys) = next
                }
                next => {
                    let is_shown = |&index: &usize| {
                        weights.all[index] >= least && (weights.all[index] > 0 || tallies.all[index].calls > 0)
                    };
                    let row = |index: usize| {
                        (parent(&found[index]), index, tallies.all[index].row(trace, found[index].function))
                    };
                    let tree = arrange((0..found.len()).filter(is_shown).map(row).collect(), order);
                    let (cut_at_depth, complete, columns) = (used.cut_at_depth, next.is_none(), Columns::of(trace));
                    return Ok(Self { tree, min_share, cut_at_depth, complete, lost: walked.lost, columns });
                }
            }
        }
    }
}

/// Each of `rows` has its parent's index and its own.
fn arrange(mut rows: Vec<(Option<usize>, usize, Row)>, order: &Order) -> Vec<Branch> {
    rows.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| order.compare(&a.2, &b.2)));
    let children = |parent: Option<usize>| {
        let rest = &rows[rows.partition_point(|row| row.0 < parent)..];
        rest[..rest.partition_point(|row| row.0 == parent)].iter().take(order.limit.unwrap_or(usize::MAX))
    };
    let (mut tree, mut levels) = (Vec::new(), vec![children(None)]);
    while let Some(level) = levels.last_mut() {
        if let Some((_, index, row)) = level.next() {
            tree.push(Branch { depth: levels.len() - 1, row: row.clone() });
            levels.push(children(Some(*index)));
        } else {
            levels.pop();
        }
    }
    tree
}

impl fmt::Display for Tree {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.columns.heading(out, "Function")?;
        self.tree.iter().try_for_each(|branch| self.columns.line(out, &branch.row, branch.depth))?;
        if self.min_share > 0.0 {
            writeln!(out, "# paths with less than {}% of the time are left out; see --min-share", self.min_share)?;
        }
        if self.cut_at_depth {
            writeln!(out, "# deeper calls are left out; see --depth")?;
        }
        Ok(())
    }
}

impl Table for Tree {
    fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "depth,{CSV_HEADING}")?;
        self.tree
            .iter()
            .try_for_each(|branch| write!(out, "{},", branch.depth).and_then(|()| branch.row.write_csv(out)))
    }
}
