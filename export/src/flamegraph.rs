//! A flame graph in SVG, drawn by inferno from folded stacks.
//!
//! inferno needs all lines at once, so frames too narrow to see are added to their callers first.

use crate::folded::Lines;
use crate::tree::Tree;
use elftrace_analysis::{Bounds, Error, Trace, Walked};
use inferno::flamegraph::{self, Options, TextTruncateDirection};
use std::fs::File;
use std::io::BufWriter;

/// A frame is kept if it is wider than one part in this many, and the graph is within the limits.
const PARTS: u64 = 10_000;
/// A browser is slow with more.
const MAX_FRAMES: usize = 40_000;
const MAX_TEXT: usize = 12 << 20;

pub fn write(trace: &Trace, bounds: &Bounds, file: &File) -> Result<Walked, Error> {
    let (mut tree, walked) = Tree::grow(trace, bounds, |tree| {
        let mut totals = tree.totals();
        let middle = totals.len() / 2;
        tree.prune(*totals.select_nth_unstable(middle).1);
        true
    })?;
    let mut least = tree.totals()[0] / PARTS;
    loop {
        tree.prune(least);
        match tree.size() {
            (..=MAX_FRAMES, ..=MAX_TEXT) => break,
            _ => least = least.saturating_add(least / 2 + 1),
        }
    }
    let mut lines = Lines::new(trace, Vec::new());
    lines.drain(&mut tree);
    let text = lines.sink.finish()?;
    if text.is_empty() {
        return Err(Error::Unanswerable("has no calls to draw; elftrace info says what was traced".into()));
    }

    let (title, unit) = if trace.is_timed() { ("Time in calls", "ns") } else { ("Number of calls", "calls") };
    let mut options = Options::default();
    (options.title, options.count_name) = (title.into(), unit.into());
    (options.deterministic, options.min_width) = (true, 0.0);
    options.text_truncate_direction = TextTruncateDirection::Right;
    flamegraph::from_lines(&mut options, String::from_utf8_lossy(&text).lines(), BufWriter::new(file))
        .map(|()| walked)
        .map_err(Error::Output)
}
