//! What one screen of the timeline shows: some rows of some threads, over a time, in cells of a few pixels.

use crate::IsWanted;
use crate::span::{Sink, Span, Spans, row};
use crate::summary::Summary;
use elftrace_analysis::{Bounds, Error, Task, TaskId, Tasks, Trace};
use std::ops::Range;

pub const MAX_ROWS: usize = 1024;
/// Rows times cells. A screen that asks for more gets longer cells.
const MAX_CELLS: usize = 150_000;

/// A thread's notes, and its calls at some depths.
pub struct Lane {
    pub thread: usize,
    pub depths: Range<u16>,
}

impl Lane {
    pub fn rows(&self) -> usize {
        usize::from(row::FIRST_CALLS) + self.depths.len()
    }
}

/// Gathers spans into the crowds of this screen.
struct Grid<'a> {
    lanes: &'a [Lane],
    /// By thread: its lane, and the first of its rows.
    places: Vec<Option<(u32, u32)>>,
    from: u64,
    to: u64,
    /// A cell is `1 << shift` ticks. Cells start at multiples of that, so crowds stay the same as the view moves.
    shift: u32,
    cells: usize,
    crowds: Vec<Span>,
    alone: Vec<Span>,
}

impl Grid<'_> {
    #[inline(always)]
    fn add(&mut self, span: &Span) {
        let Some(&Some((lane, first))) = self.places.get(span.thread as usize) else { return };
        let depths = &self.lanes[lane as usize].depths;
        let row = match span.row.checked_sub(row::FIRST_CALLS) {
            Some(depth) if depths.contains(&depth) => span.row - depths.start,
            Some(_) => return,
            None => span.row,
        };
        // Only the calls of fibers, which overlap, can be more than the cells.
        if span.count == 1 && span.length() >> self.shift > 0 && self.alone.len() < MAX_CELLS {
            return self.alone.push(*span);
        }
        let cell = (((span.end >> self.shift) - (self.from >> self.shift)) as usize).min(self.cells - 1);
        self.crowds[(first as usize + usize::from(row)) * self.cells + cell].absorb(span);
    }
}

/// Takes from a walk the calls that the summary does not have.
struct ShortCalls<'a, 'b> {
    grid: &'a mut Grid<'b>,
    shorter_than: u64,
    /// The summary's threads, and its number for each of this walk's.
    known: &'a Tasks,
    numbers: Vec<u32>,
    is_wanted: IsWanted<'a>,
}

impl Sink for ShortCalls<'_, '_> {
    fn thread(&mut self, id: TaskId, task: &Task) {
        self.numbers.resize(self.numbers.len().max(id.0 + 1), 0);
        self.numbers[id.0] = self.known.find(task).0 as u32;
    }

    #[inline(always)]
    fn call(&mut self, span: Span) {
        if span.length() < self.shorter_than && span.overlaps(self.grid.from, self.grid.to) {
            self.grid.add(&Span { thread: self.numbers[span.thread as usize], ..span });
        }
    }

    fn goes_on(&mut self) -> bool {
        (self.is_wanted)()
    }
}

pub struct Screen<'a> {
    /// Of threads that the summary has, with at most [`MAX_ROWS`] rows.
    pub lanes: &'a [Lane],
    pub from: u64,
    pub to: u64,
    /// At most, and at least half as many.
    pub cells: usize,
}

impl Screen<'_> {
    /// By thread, row and start. `whole` is what the summary was made of.
    pub fn spans(
        &self,
        trace: &Trace,
        whole: &Bounds,
        summary: &Summary,
        is_wanted: IsWanted,
    ) -> Result<Vec<Span>, Error> {
        let &Self { lanes, from, to, .. } = self;
        let (mut places, mut rows) = (vec![None; summary.threads.len()], 0);
        for (number, lane) in (0..).zip(lanes) {
            places[lane.thread] = Some((number, rows as u32));
            rows += lane.rows();
        }
        let cells = self.cells.clamp(4, MAX_CELLS / rows.max(1));
        let shift = (to - from).div_ceil(cells as u64).max(1).next_power_of_two().ilog2();
        let cells = ((to >> shift) - (from >> shift)) as usize + 1;
        let crowds = vec![Span::default(); rows * cells];
        let mut grid = Grid { lanes, places, from, to, shift, cells, crowds, alone: Vec::new() };
        summary.read(shift, from, to, &mut |span| grid.add(span))?;

        let finest = summary.finest_cell();
        if 1 << shift < finest && !lanes.is_empty() {
            // With this margin, a call that the walk cuts is either off the screen or long enough for the summary.
            let (first, last) = (*whole.ticks.start(), *whole.ticks.end());
            let ticks = from.saturating_sub(finest).max(first)..=to.saturating_add(finest).min(last);
            let known = &summary.walked.tasks;
            let threads = lanes.iter().map(|lane| &known.all[lane.thread]).map(|task| (task.pid, task.tid)).collect();
            let short = ShortCalls { grid: &mut grid, shorter_than: finest, known, numbers: vec![0], is_wanted };
            if !ticks.is_empty() {
                trace.walk(&Bounds { threads: Some(threads), ticks }, &mut Spans(short))?;
            }
        }
        let mut spans = grid.crowds;
        spans.retain(|crowd| crowd.count > 0);
        spans.append(&mut grid.alone);
        spans.sort_unstable_by_key(|span| (span.thread, span.row, span.start, !span.end));
        Ok(spans)
    }
}
