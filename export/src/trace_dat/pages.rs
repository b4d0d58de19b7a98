//! The kernel's ring buffer pages, one stream of them for each thread. Little-endian, with 64-bit longs.
//!
//! A page is a time, a count of bytes, then events. An event is a word, with its length in the low 5 bits and the time
//! since the last event above, then its record. The file needs each stream in one piece, so pages wait in a scratch file.

use crate::sink::Sink;
use elftrace_analysis::Error;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

pub const PAGE: usize = 4096;
const HEADER: usize = 16;
/// Leaves room in a page for an event's words and for the count of lost events.
pub const MAX_RECORD: usize = PAGE - HEADER - 32;
const MAX_SHORT_RECORD: usize = 28 * 4;
const TIME_BITS: u32 = 27;
const TIME_EXTEND: u32 = 30;
/// In the count of bytes: events were lost before the page, and their number follows its data.
const LOST_AND_COUNTED: u64 = 3 << 30;
/// The most pages that are being filled at one time.
const MAX_OPEN: usize = 2048;

#[derive(Default)]
struct Stream {
    /// The one that is being filled, or empty.
    page: Vec<u8>,
    last_ns: u64,
    /// Before that page.
    lost: u64,
    /// Its pages in the scratch file.
    runs: Vec<Range<u32>>,
}

pub struct Pages {
    streams: Vec<Stream>,
    /// The streams that have memory for a page.
    open: Vec<usize>,
    scratch: Sink<File>,
    written: u32,
}

/// Pages that are all written.
pub struct Finished {
    scratch: File,
    /// Each stream that has pages, with their places.
    streams: Vec<(usize, Vec<Range<u32>>)>,
}

impl Pages {
    pub fn new(scratch: File) -> Self {
        Self { streams: Vec::new(), open: Vec::new(), scratch: Sink::new(scratch), written: 0 }
    }

    fn close_page(&mut self, id: usize) {
        let stream = &mut self.streams[id];
        let Some(len) = stream.page.len().checked_sub(HEADER) else { return };
        let commit = len as u64 | if stream.lost > 0 { LOST_AND_COUNTED } else { 0 };
        stream.page[8..HEADER].copy_from_slice(&commit.to_le_bytes());
        stream.page.extend(std::mem::take(&mut stream.lost).to_le_bytes());
        stream.page.resize(PAGE, 0);
        self.scratch.bytes.append(&mut stream.page);
        self.scratch.spill();
        match stream.runs.last_mut().filter(|run| run.end == self.written) {
            Some(run) => run.end += 1,
            None => stream.runs.push(self.written..self.written + 1),
        }
        self.written += 1;
    }

    fn close_all(&mut self) {
        while let Some(id) = self.open.pop() {
            self.close_page(id);
            self.streams[id].page = Vec::new();
        }
    }

    #[inline]
    fn stream(&mut self, id: usize) -> &mut Stream {
        if self.streams.len() <= id {
            self.streams.resize_with(id + 1, Stream::default);
        }
        &mut self.streams[id]
    }

    #[cold]
    fn start_page(&mut self, id: usize, ns: u64) {
        self.close_page(id);
        if self.streams[id].page.capacity() == 0 {
            if self.open.len() == MAX_OPEN {
                self.close_all();
            }
            self.streams[id].page.reserve_exact(PAGE);
            self.open.push(id);
        }
        let stream = &mut self.streams[id];
        stream.last_ns = ns.max(stream.last_ns);
        stream.page.extend([stream.last_ns, 0].map(u64::to_le_bytes).as_flattened());
    }

    /// The record is `parts` in a row, and at most [`MAX_RECORD`] long.
    #[inline(always)]
    pub fn add(&mut self, id: usize, ns: u64, parts: &[&[u8]]) {
        let len = parts.iter().map(|part| part.len()).sum::<usize>().next_multiple_of(4);
        let stream = self.stream(id);
        let is_far = ns.saturating_sub(stream.last_ns) >> TIME_BITS > u32::MAX.into();
        if stream.page.is_empty() || stream.page.len() - HEADER + len > MAX_RECORD || is_far {
            self.start_page(id, ns);
        }
        let Stream { page, last_ns, .. } = &mut self.streams[id];
        let mut step = ns.saturating_sub(*last_ns);
        *last_ns += step;
        let mut word = |word: u32| page.extend_from_slice(&word.to_le_bytes());
        if step >> TIME_BITS > 0 {
            word((step as u32) << 5 | TIME_EXTEND);
            word((std::mem::take(&mut step) >> TIME_BITS) as u32);
        }
        if len <= MAX_SHORT_RECORD {
            word((step as u32) << 5 | (len as u32 / 4));
        } else {
            word((step as u32) << 5);
            word(len as u32 + 4);
        }
        let end = page.len() + len;
        parts.iter().for_each(|part| page.extend_from_slice(part));
        page.resize(end, 0);
    }

    /// A reader tells of them at the stream's next event.
    pub fn lose(&mut self, id: usize, events: u64) {
        self.stream(id);
        self.close_page(id);
        self.streams[id].lost = self.streams[id].lost.saturating_add(events);
    }

    /// The streams that end in a loss, which no event follows.
    pub fn untold_losses(&self) -> Vec<(usize, u64)> {
        let untold = self.streams.iter().enumerate().filter(|(_, stream)| stream.lost > 0 && stream.page.is_empty());
        untold.map(|(id, stream)| (id, stream.last_ns)).collect()
    }

    pub fn is_ok(&self) -> bool {
        self.scratch.is_ok()
    }

    pub fn finish(mut self) -> Result<Finished, Error> {
        self.close_all();
        let streams = self.streams.into_iter().map(|stream| stream.runs).enumerate();
        Ok(Finished {
            scratch: self.scratch.finish()?,
            streams: streams.filter(|(_, runs)| !runs.is_empty()).collect(),
        })
    }
}

impl Finished {
    /// Each stream's ID and bytes.
    pub fn sizes(&self) -> impl ExactSizeIterator<Item = (usize, u64)> {
        self.streams.iter().map(|(id, runs)| (*id, runs.iter().map(|run| (run.len() * PAGE) as u64).sum()))
    }

    pub fn copy_to(&self, mut out: &File) -> io::Result<()> {
        self.streams.iter().flat_map(|(_, runs)| runs).try_for_each(|run| {
            (&self.scratch).seek(SeekFrom::Start(u64::from(run.start) * PAGE as u64))?;
            io::copy(&mut (&self.scratch).take((run.len() * PAGE) as u64), &mut out).map(drop)
        })
    }
}
