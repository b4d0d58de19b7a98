//! Finds the frames of a recording: through the indexes where they are intact, and else one by one.
//!
//! Of the blocks it keeps one [`Run`] for each ring and index, so its size hardly depends on that of the recording.

use super::blocks::Run;
use super::frames::Source;
use crate::Error;
use crate::limits::{self, MAX_BLOCK, MAX_CHUNKS};
use elftrace_format::recording::{Entry, FRAME_SIZE, Frame, State, kind};
use elftrace_format::trace::HEADER_SIZE;
use elftrace_format::trace::kind::WORDS;
use std::collections::BTreeMap;
use zerocopy::{FromBytes, IntoBytes};

#[derive(Default)]
pub struct Ring {
    pub instance: u32,
    pub runs: Vec<Run>,
    pub total: u64,
}

#[derive(Default)]
pub struct Contents {
    /// By ID.
    pub rings: BTreeMap<u64, Ring>,
    /// The frames that are no blocks.
    pub others: Vec<Entry>,
}

/// The entries of the index at `offset`, if it is intact and lists frames of the section from `start`.
fn index_at(source: &Source, offset: u64, frame: &Frame, start: u64) -> Option<Vec<Entry>> {
    let mut body = Vec::new();
    if frame.kind != kind::INDEX || u64::from(frame.size) > MAX_BLOCK || !source.stored(offset, frame, &mut body) {
        return None;
    }
    let entries: Vec<_> = body.chunks(size_of::<Entry>()).flat_map(Entry::read_from_bytes).collect();
    entries.iter().all(|entry| (start..offset).contains(&entry.offset)).then_some(entries)
}

/// Notes the damage if frames that should go on stop at `offset`.
pub fn check_end(source: &Source, state: Option<&State>, offset: u64, has_end: bool) {
    // Past the end that the state gives, `record` was killed in the middle of a write.
    if !has_end && state.is_none_or(|state| offset < state.end) {
        source.note_damage(offset.min(source.len()));
    }
}

impl Contents {
    /// `state` is the one at the start of the file.
    pub fn find(source: &Source, state: Option<&State>) -> Result<Self, Error> {
        let len = source.len();
        let end = source.frame(len.saturating_sub(FRAME_SIZE)).filter(|frame| frame.kind == kind::END);
        let last_index = end.map_or(state.map_or(0, |state| state.index), |end| end.id);
        let (mut contents, mut offset) = Self::indexed(source, last_index).unwrap_or((Self::default(), HEADER_SIZE));
        let (mut found, mut start, mut has_end) = (Vec::new(), offset, false);
        while let Some((at, frame)) = source.next_frame(offset, len).filter(|_| !has_end) {
            (offset, has_end) = (at + frame.span(), frame.kind == kind::END);
            if frame.kind != kind::INDEX {
                found.push(frame.entry(at));
                limits::at_most((found.len() + contents.others.len()) as u64, MAX_CHUNKS, "chunks or more")?;
                continue;
            }
            // If bytes have gone missing or come in, the index no longer says where the frames are.
            let is_true = |entries: &Vec<Entry>| {
                found.sort_by_key(|entry| (entry.kind, entry.id, entry.offset));
                let place = |it: &Entry| (it.kind, it.id, it.offset);
                found.iter().all(|entry| entries.binary_search_by_key(&place(entry), place).is_ok())
            };
            match index_at(source, at, &frame, start).filter(is_true) {
                Some(entries) => contents.add_index(at, &entries),
                None => {
                    source.note_damage(at);
                    found.iter().for_each(|entry| contents.add(entry, entry.offset, 0));
                }
            }
            found.clear();
            start = offset;
        }
        found.iter().for_each(|entry| contents.add(entry, entry.offset, 0));
        check_end(source, state, offset, has_end && offset == len);
        Ok(contents)
    }

    /// All that the indexes up to the one at `last` list, and where that one ends.
    fn indexed(source: &Source, last: u64) -> Option<(Self, u64)> {
        let (mut chain, mut offset) = (Vec::new(), last);
        while offset != 0 {
            let frame = source.frame(offset).filter(|frame| frame.id < offset)?;
            chain.push((offset, frame));
            offset = frame.id;
        }
        let (mut contents, mut start) = (Self::default(), HEADER_SIZE);
        for (offset, frame) in chain.iter().rev() {
            contents.add_index(*offset, &index_at(source, *offset, frame, start)?);
            start = offset + frame.span();
        }
        Some((contents, start))
    }

    fn add_index(&mut self, offset: u64, entries: &[Entry]) {
        let mut at = offset + FRAME_SIZE;
        for run in entries.chunk_by(|one, next| (one.kind, next.kind, one.id) == (WORDS, WORDS, next.id)) {
            self.add(&Entry { total: run[run.len() - 1].total, ..run[0] }, at, run.len() as u32);
            at += run.as_bytes().len() as u64;
        }
    }

    fn add(&mut self, entry: &Entry, offset: u64, entries: u32) {
        if entry.kind != WORDS {
            return self.others.push(*entry);
        }
        let ring = self.rings.entry(entry.id).or_default();
        (ring.instance, ring.total) = (entry.instance, ring.total.max(entry.total));
        ring.runs.push(Run { ticks: entry.ticks, offset, entries });
    }
}
