//! Reads the frames of a recording as they are written.

use super::contents::check_end;
use super::frames::Source;
use super::{Descriptions, first_state};
use crate::limits::MAX_BLOCK;
use crate::trace::{describes, is_live, open_file};
use crate::{Error, Trace};
use elftrace_format::recording::kind::{END, STATE};
use elftrace_format::ring::Tag;
use elftrace_format::trace::{HEADER_SIZE, kind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub struct Following {
    path: PathBuf,
    source: Arc<Source>,
    offset: u64,
    descriptions: Descriptions,
    /// The sequences of the last block and of the last state.
    last_block: u64,
    last_state: u64,
    has_end: bool,
}

impl Following {
    /// `None` if the trace is not in frames.
    pub fn new(trace: &Trace, path: &Path) -> Option<Self> {
        trace.source.clone().map(|source| Self {
            path: path.to_owned(),
            source,
            offset: HEADER_SIZE,
            descriptions: Descriptions::default(),
            last_block: 0,
            last_state: 0,
            has_end: false,
        })
    }

    /// Takes in some new frames, and returns whether there were any. `block` gets the ring and the words of each block,
    /// and the word that says how much the ring has lost.
    pub fn take(&mut self, trace: &mut Trace, mut block: impl FnMut(u64, &[u64], u64)) -> Result<bool, Error> {
        let (source, start, len) = (&*self.source, self.offset, self.source.len());
        let (mut body, mut words, mut taken, mut described) = (Vec::new(), Vec::new(), 0, Vec::new());
        let mut states = vec![first_state(source)];
        while let Some((at, frame)) = source.next_frame(self.offset, len).filter(|_| taken < MAX_BLOCK as usize / 8) {
            self.offset = at + frame.span();
            match frame.kind {
                END => self.has_end = true,
                STATE => states.push(source.state(at)),
                kind::WORDS if frame.instance == trace.instance && frame.sequence > self.last_block => {
                    if !source.block(at, &frame, &mut body, &mut words) {
                        source.note_damage(at);
                        continue;
                    }
                    block(frame.id, &words, Tag::Dropped.word(frame.total.saturating_sub(frame.written)));
                    (self.last_block, taken) = (frame.sequence, taken + words.len());
                }
                kind if describes(kind) => described.push(at),
                _ => {}
            }
        }
        self.descriptions.add(trace, source, described)?;
        let newest = states.into_iter().flatten().max_by_key(|state| state.0);
        if let Some((sequence, _, header)) = newest.filter(|state| state.0 >= self.last_state) {
            (self.last_state, trace.header) = (sequence, header);
        }
        Ok(self.offset != start)
    }

    /// Once nothing writes the file and all of it is taken: whether the recording goes on in a file that has replaced
    /// it, as with `--max-size`.
    pub fn goes_on(&mut self, trace: &mut Trace) -> Result<bool, Error> {
        let start = trace.header.start_ticks.load(Relaxed);
        if let Some(file) = open_file(&self.path, false).ok().filter(|_| !self.has_end) {
            let next = Source::new(&file, is_live(&file))?;
            let is_same_recording = first_state(&next).is_some_and(|(.., it)| it.start_ticks.load(Relaxed) == start);
            if is_same_recording && file.metadata()?.ino() != trace.file.metadata()?.ino() {
                (self.source, self.offset, trace.file) = (next, HEADER_SIZE, file);
                return Ok(true);
            }
        }
        check_end(&self.source, first_state(&self.source).map(|it| it.1).as_ref(), self.offset, self.has_end);
        self.source.damaged_at().map_or(Ok(false), |offset| Err(Error::Damaged(offset)))
    }
}
