//! Takes the words of one ring, and makes blocks of them.
//!
//! Whole pages are read where they are, and handed back to the writer once they are saved. Only the page that is still
//! being written is copied.

use super::context::{Context, items};
use super::output::Output;
use crate::Waits;
use crate::mapped::Ring;
use crate::recording::columns::{Encoder, first_item};
use crate::recording::frames::seal;
use elftrace_format::recording::{Frame, encoding};
use elftrace_format::ring::{self, Item};
use elftrace_format::trace::{Chunk, kind};
use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::{Duration, Instant};
use zerocopy::IntoBytes;

/// The longest that an event waits to be saved. Each block costs some 200 bytes, so a slow thread gets few.
const PATIENCE: Duration = Duration::from_millis(50);
/// Smaller pages share a page of memory with their neighbours, and are not worth lending.
const LENT_WORDS: usize = 512;

/// What the blocks of all rings are made with.
pub struct Tools<'a> {
    pub output: &'a mut Output,
    pub encoder: &'a mut Encoder,
    pub memory: &'a File,
    pub block_words: u64,
}

/// What a ring has held so far.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub written: u64,
    dropped: u64,
    pub waits: Waits,
}

impl Tally {
    /// For an item that is no plain event.
    fn note(&mut self, item: &[u64]) {
        self.written += u64::from(ring::extent(item[0]).1);
        match Item::read(item) {
            Some((Item::Thread(thread), _)) => self.dropped = thread.dropped,
            Some((Item::Wait(ticks), _)) => self.waits.add(ticks),
            _ => {}
        }
    }

    /// Counts the items of `words`, and returns how many words they take without the padding.
    fn count(&mut self, words: &[u64]) -> usize {
        let mut rest = words;
        loop {
            let events = rest.iter().take_while(|word| (1..ring::OTHER).contains(word)).count();
            (self.written, rest) = (self.written + events as u64, &rest[events..]);
            let Some(item) = first_item(rest).filter(|item| *item != [ring::PAD]) else {
                return words.len() - rest.len();
            };
            self.note(item);
            rest = &rest[item.len()..];
        }
    }
}

pub struct Drained {
    chunk: Chunk,
    ring: Ring,
    /// The next word to take.
    page: u64,
    word: usize,
    context: Context,
    taken_at: Instant,
    pub tally: Tally,
    /// Its events that are in the recording.
    pub saved: u64,
    /// The first page of each block that a pipe refers to, and where that block ends in the stream.
    lent: VecDeque<(u64, u64)>,
}

impl Drained {
    pub fn new(chunk: Chunk, ring: Ring) -> Self {
        let (context, tally, lent) = Default::default();
        Self { chunk, ring, page: 1, word: 1, context, taken_at: Instant::now(), tally, saved: 0, lent }
    }

    pub fn newest(&self) -> u64 {
        self.ring.newest()
    }

    /// Its events that are known of, kept or lost.
    pub fn total(&self) -> u64 {
        self.tally.written.saturating_add(self.tally.dropped)
    }

    pub fn has_lent(&self) -> bool {
        !self.lent.is_empty()
    }

    /// Reads up to page `newest`, so that one busy thread cannot starve the others. Unless it is to take `all`, a few
    /// pages are left to grow into a larger block.
    pub fn drain(&mut self, newest: u64, all: bool, tools: &mut Tools) -> io::Result<()> {
        let per_block = (tools.block_words / self.ring.page_words() as u64).max(1);
        let (is_due, enough) =
            (all || self.taken_at.elapsed() >= PATIENCE, per_block.min(self.ring.pages().div_ceil(4)));
        // More than the ring holds can only come from a program that has written over its header.
        let newest = newest.min(self.page + self.ring.pages());
        let is_full = newest.saturating_sub(self.ring.header().drained.load(Relaxed)) >= self.ring.pages();
        let least = if is_due || is_full { 1 } else { enough };
        while newest.saturating_sub(self.page) >= least {
            self.take_pages((newest - self.page).min(per_block), tools)?;
        }
        if is_due && self.page == newest {
            self.take_start_of_page(tools)?;
        }
        self.hand_back(tools.output);
        Ok(())
    }

    /// Lets the writer have the pages that are done with.
    fn hand_back(&mut self, output: &Output) {
        if self.has_lent() {
            let read = output.sink.unread().map_or(u64::MAX, |unread| output.sink.end.saturating_sub(unread));
            self.lent.drain(..self.lent.partition_point(|&(_, end)| end <= read));
        }
        let done = self.lent.front().map_or(self.page, |&(first, _)| first) - 1;
        self.ring.header().drained.store(done, Release);
    }

    fn take_pages(&mut self, count: u64, tools: &mut Tools) -> io::Result<()> {
        let (first, word) = (self.page, std::mem::replace(&mut self.word, 1));
        // The rest of a page that was begun cannot go as a whole page.
        let count = if word > 1 && !tools.output.compresses { 1 } else { count };
        let pages: Vec<_> = (first..first + count).map(|number| self.ring.settled(number)).collect();
        let mut parts: Vec<_> = pages.iter().map(|page| &page[1..]).collect();
        parts[0] = &pages[0][word..];
        let prelude = if word > 1 { std::mem::take(&mut self.context).prelude(parts[0]) } else { Vec::new() };
        parts.insert(0, &prelude);
        let (mut block, page_words) = (Block::of(&self.chunk, &parts, self.tally), self.ring.page_words());
        let is_saved = match u16::try_from(page_words) {
            Ok(page_words) if word == 1 && !tools.output.compresses => {
                let offsets: Vec<_> =
                    (first..first + count).map(|it| self.chunk.id + self.ring.offset_of(it)).collect();
                let lends =
                    tools.output.sink.is_pipe && page_words as usize >= LENT_WORDS && tools.output.stopped.is_none();
                parts.iter().for_each(|part| _ = block.tally.count(part));
                let frame = Frame { encoding: encoding::PAGES, page_words, ..block.frame(tools.output) };
                let pages: Vec<_> = pages.iter().map(|page| page.as_bytes()).collect();
                let lent = lends.then_some((tools.memory, &offsets[..]));
                let is_saved = tools.output.add_block(&seal(frame, &pages), &pages, lent);
                self.lent.extend(lends.then_some((first, tools.output.sink.end)));
                is_saved
            }
            _ => block.save(&parts, tools)?,
        };
        self.page += count;
        self.account(block.tally, is_saved);
        self.hand_back(tools.output);
        Ok(())
    }

    fn take_start_of_page(&mut self, tools: &mut Tools) -> io::Result<()> {
        let mut words = Vec::new();
        let Some((end, _)) = self.ring.copy(self.page, self.word, &mut words).filter(|_| !words.is_empty()) else {
            return Ok(());
        };
        let prelude = if self.word > 1 { self.context.prelude(&words) } else { Vec::new() };
        let mut block = Block::of(&self.chunk, &[&prelude, &words], self.tally);
        let is_saved = block.save(&[&prelude, &words], tools)?;
        self.context.follow(&words);
        self.word = end;
        self.account(block.tally, is_saved);
        Ok(())
    }

    fn account(&mut self, tally: Tally, is_saved: bool) {
        (self.tally, self.taken_at) = (tally, Instant::now());
        self.saved = if is_saved { tally.written } else { self.saved };
    }

    /// Says how much was lost after the last block.
    pub fn finish(&mut self, output: &mut Output) {
        self.tally.dropped = self.ring.header().dropped.load(Relaxed);
        if self.saved > 0 && self.total() > self.saved {
            let Chunk { instance, id, .. } = self.chunk;
            let (written, total) = (self.saved, self.total());
            output.add_tally(Frame {
                kind: kind::WORDS,
                instance,
                id,
                ticks: u64::MAX,
                written,
                total,
                ..Frame::default()
            });
        }
    }
}

/// A block in the making.
struct Block {
    frame: Frame,
    tally: Tally,
}

impl Block {
    /// `tally` is the one before `parts`.
    fn of(ring: &Chunk, parts: &[&[u64]], tally: Tally) -> Self {
        let mut moments = parts.iter().flat_map(|part| items(part));
        let ticks = moments.find_map(|(item, _)| if let Item::Sync(moment) = item { Some(moment.ticks) } else { None });
        let (instance, id, ticks) = (ring.instance, ring.id, ticks.unwrap_or(0));
        Self { frame: Frame { kind: kind::WORDS, instance, id, ticks, ..Frame::default() }, tally }
    }

    /// Once its words are counted.
    fn frame(&self, output: &mut Output) -> Frame {
        let Tally { written, dropped, .. } = self.tally;
        Frame { sequence: output.next_sequence(), written, total: written.saturating_add(dropped), ..self.frame }
    }

    /// Returns whether the recording took it.
    fn save(&mut self, parts: &[&[u64]], tools: &mut Tools) -> io::Result<bool> {
        let mut body = Vec::new();
        if tools.output.compresses && tools.output.stopped.is_none() {
            for part in parts {
                self.tally.written += tools.encoder.push(part, |item| self.tally.note(item));
            }
            tools.encoder.finish(&mut body)?;
            self.frame.encoding = encoding::COLUMNS;
        } else {
            let counted: Vec<_> = parts.iter().map(|part| part[..self.tally.count(part)].as_bytes()).collect();
            if tools.output.stopped.is_some() {
                return Ok(false);
            }
            body = counted.concat();
        }
        let frame = seal(self.frame(tools.output), &[&body]);
        Ok(tools.output.add_block(&frame, &[&body], None))
    }
}
