//! The words of one ring, in order and a block at a time, wherever they are kept.

use crate::mapped::Ring;
use crate::recording::{Framed, Reader, unpack_block};
use elftrace_format::recording::Frame;
use elftrace_format::ring::Tag;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Relaxed;
use zerocopy::IntoBytes;

/// The most copies that are made of a ring that is being written.
const LIVE_ATTEMPTS: u32 = 4;

pub struct Stream {
    blocks: Blocks,
    /// How many of the ring's first events, kept or lost, have been consumed and are to be passed over.
    pub consumed: u64,
    /// They were consumed by this reader, which so knows what calls are open after them.
    pub is_continued: bool,
}

pub enum Blocks {
    /// A ring that nobody writes any more.
    Ring(Ring),
    /// The pages of a ring that is still being written, so that every pass sees the same events.
    Copied(Vec<Vec<u64>>),
    /// Parts of a recording of format 1.
    Recorded(Vec<Range<u64>>),
    /// Frames of a later recording.
    Framed(Framed),
    /// The same, in memory.
    Packed(Vec<(Frame, Vec<u8>)>),
}

impl Stream {
    pub fn new(blocks: Blocks) -> Self {
        Self { blocks, consumed: 0, is_continued: false }
    }

    pub fn of(ring: Ring, live: bool) -> Self {
        let consumed = ring.header().consumed.load(Relaxed);
        if !live {
            return Self { consumed, ..Self::new(Blocks::Ring(ring)) };
        }
        let mut blocks = copy_live(&ring);
        // The writer laps a reader that loses the CPU for a moment, and leaves it next to nothing.
        for _ in 1..LIVE_ATTEMPTS {
            if blocks.len() > ring.held().count() / 2 {
                break;
            }
            blocks = std::cmp::max_by_key(blocks, copy_live(&ring), Vec::len);
        }
        Self { consumed, ..Self::new(Blocks::Copied(blocks)) }
    }

    /// Goes on after the `consumed` events, of which `words` may repeat some.
    pub fn resumed(words: Vec<u64>, consumed: u64, is_continued: bool) -> Self {
        Self { blocks: Blocks::Copied(vec![words]), consumed, is_continued }
    }

    /// Its blocks, less any that are known to have only events from before `from`.
    pub fn cursor<'a>(&'a self, file: &'a File, from: u64) -> Cursor<'a> {
        let reader = if let Blocks::Framed(framed) = &self.blocks { Some(framed.reader(from)) } else { None };
        Cursor { stream: self, file, index: 0, reader }
    }

    /// Replaces `words` with block `index`, which may be empty. Returns false past the last.
    fn read(&self, file: &File, index: usize, words: &mut Vec<u64>) -> io::Result<bool> {
        words.clear();
        match &self.blocks {
            Blocks::Ring(ring) => match ring.held().nth(index) {
                Some(number) => _ = ring.copy(number, 1, words),
                None if index == ring.held().count() => words.push(dropped_word(ring)),
                None => return Ok(false),
            },
            Blocks::Copied(blocks) if index < blocks.len() => words.extend(&blocks[index]),
            Blocks::Recorded(parts) if index < parts.len() => {
                words.resize(((parts[index].end - parts[index].start) / 8) as usize, 0);
                file.read_exact_at(words.as_mut_bytes(), parts[index].start)?;
            }
            Blocks::Packed(blocks) if index < blocks.len() => {
                _ = unpack_block(&blocks[index].0, &blocks[index].1, words)
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

pub struct Cursor<'a> {
    stream: &'a Stream,
    file: &'a File,
    index: usize,
    reader: Option<Reader>,
}

impl Cursor<'_> {
    /// Replaces `words` with the next block, which may be empty. Returns false past the last.
    pub fn next(&mut self, words: &mut Vec<u64>) -> io::Result<bool> {
        if let Some(reader) = &mut self.reader {
            return reader.next(words);
        }
        self.stream.read(self.file, self.index, words).inspect(|&more| self.index += usize::from(more))
    }
}

/// Newest first: the writer overtakes the copy from the oldest end.
fn copy_live(ring: &Ring) -> Vec<Vec<u64>> {
    let mut blocks = vec![vec![dropped_word(ring)]];
    blocks.extend(ring.held().rev().map_while(|number| {
        let mut words = Vec::new();
        ring.copy(number, 1, &mut words).map(|_| words)
    }));
    blocks.reverse();
    blocks
}

/// What ends a ring's words: a full ring has no room to say how much it dropped.
pub fn dropped_word(ring: &Ring) -> u64 {
    Tag::Dropped.word(ring.header().dropped.load(Relaxed))
}
