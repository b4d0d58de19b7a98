//! The blocks of one ring in a recording: finds them through the index, and decodes them ahead of their use.

use super::frames::Source;
use elftrace_format::recording::{Entry, Frame};
use elftrace_format::ring::Tag;
use elftrace_format::trace::kind;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, Sender, channel, sync_channel};
use zerocopy::{FromZeros, IntoBytes};

/// The most rings that are decoded ahead at one time, which bounds the memory for that.
const MAX_AHEAD: usize = 4;
/// The decoded blocks that wait for each of them.
const QUEUED: usize = 2;
/// Smaller blocks are not worth a switch of threads.
const LARGE_WORDS: usize = 16 << 10;

static AHEAD: AtomicUsize = AtomicUsize::new(0);

/// Some blocks that follow each other in a ring.
#[derive(Clone, Copy)]
pub struct Run {
    /// Where the first starts.
    pub ticks: u64,
    /// The offset of their entries in an index, and how many there are. With none, the offset of a single block.
    pub offset: u64,
    pub entries: u32,
}

#[derive(Clone)]
pub struct Framed {
    pub source: Arc<Source>,
    pub id: u64,
    pub runs: Arc<[Run]>,
    /// Its events, kept or lost.
    pub total: u64,
}

impl Framed {
    /// Starts at the last block that begins before `from`.
    pub fn reader(&self, from: u64) -> Reader {
        let run = self.runs.iter().take_while(|run| run.ticks < from).count().saturating_sub(1);
        let walk =
            Walk { ring: self.clone(), from, run, offsets: Vec::new(), last: Frame::default(), has_ended: false };
        Reader { source: self.source.clone(), way: Way::Here(walk), large: 0 }
    }
}

struct Walk {
    ring: Framed,
    from: u64,
    /// The next run, and the blocks that are left of the one before, last first.
    run: usize,
    offsets: Vec<u64>,
    /// The last intact block.
    last: Frame,
    has_ended: bool,
}

impl Walk {
    fn next_offset(&mut self) -> io::Result<Option<u64>> {
        while self.offsets.is_empty() {
            let Some(run) = self.ring.runs.get(self.run) else { return Ok(None) };
            self.run += 1;
            if run.entries == 0 {
                return Ok(Some(run.offset));
            }
            let mut entries = vec![Entry::new_zeroed(); run.entries as usize];
            self.ring.source.file.read_exact_at(entries.as_mut_bytes(), run.offset)?;
            let early = entries.iter().take_while(|entry| entry.ticks < self.from).count();
            self.offsets.extend(entries[early.saturating_sub(1)..].iter().rev().map(|entry| entry.offset));
        }
        Ok(self.offsets.pop())
    }

    /// Replaces `words` with the next intact block, and returns its size in the file.
    fn next(&mut self, words: &mut Vec<u64>) -> io::Result<Option<u64>> {
        let mut body = Vec::new();
        while let Some(offset) = self.next_offset()? {
            let Framed { source, id, .. } = &self.ring;
            let is_next = |it: &Frame| (it.kind, it.id) == (kind::WORDS, *id) && it.sequence > self.last.sequence;
            match source.frame(offset).filter(is_next).filter(|frame| source.block(offset, frame, &mut body, words)) {
                Some(_) if words.is_empty() => {}
                Some(frame) => {
                    self.last = frame;
                    return Ok(Some(frame.span()));
                }
                None => source.note_damage(offset),
            }
        }
        // A gap shows in the counts that the next block starts with. After the last, it has to be said.
        *words = vec![Tag::Dropped.word(self.ring.total.saturating_sub(self.last.written))];
        Ok((!std::mem::replace(&mut self.has_ended, true)).then_some(0))
    }
}

type Decoded = (io::Result<Option<u64>>, Vec<u64>);

enum Way {
    Here(Walk),
    /// A thread decodes, and gets the used buffers back. It ends when these are dropped.
    Ahead(Receiver<Decoded>, Sender<Vec<u64>>),
}

pub struct Reader {
    source: Arc<Source>,
    way: Way,
    /// The large blocks so far. Every ring's first is read at the start of a pass, however late it is.
    large: usize,
}

impl Reader {
    /// Replaces `words` with the next block. Returns false past the last.
    pub fn next(&mut self, words: &mut Vec<u64>) -> io::Result<bool> {
        let size = match &mut self.way {
            Way::Here(walk) => walk.next(words)?,
            Way::Ahead(decoded, used) => {
                let (size, block) = decoded.recv().unwrap_or((Ok(None), Vec::new()));
                let _ = used.send(std::mem::replace(words, block));
                size?
            }
        };
        self.large += usize::from(words.len() >= LARGE_WORDS);
        match size {
            Some(_) => self.source.advance(size),
            None => words.clear(),
        }
        if self.large >= 2 && matches!(self.way, Way::Here(_)) {
            self.go_ahead();
        }
        Ok(size.is_some())
    }

    /// Stays as it is if no thread can be had.
    fn go_ahead(&mut self) {
        if AHEAD.fetch_update(Relaxed, Relaxed, |count| (count < MAX_AHEAD).then_some(count + 1)).is_err() {
            return;
        }
        let ((give, given), (send, decoded), (used, spare)) = (channel::<Walk>(), sync_channel(QUEUED), channel());
        let thread = std::thread::Builder::new().spawn(move || {
            for mut walk in given.iter().take(1) {
                loop {
                    let mut words = spare.try_recv().unwrap_or_default();
                    let size = walk.next(&mut words);
                    let is_last = !matches!(size, Ok(Some(_)));
                    if send.send((size, words)).is_err() || is_last {
                        break;
                    }
                }
            }
            AHEAD.fetch_sub(1, Relaxed);
        });
        if thread.is_err() {
            AHEAD.fetch_sub(1, Relaxed);
        } else if let Way::Here(walk) = std::mem::replace(&mut self.way, Way::Ahead(decoded, used)) {
            let _ = give.send(walk);
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.source.advance(None);
    }
}
