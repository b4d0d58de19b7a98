//! Makes, finds and checks single frames.

use super::columns::{Decoder, first_item};
use crate::Error;
use crate::limits::{self, MAX_BLOCK};
use elftrace_format::recording::{FRAME_SIZE, Frame, MARK, STATE_AT, State, encoding, kind};
use elftrace_format::ring::PAD;
use elftrace_format::trace::{HEADER_SIZE, Header};
use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use zerocopy::{FromBytes, FromZeros, IntoBytes};

/// How far into a file with a damaged start a frame is looked for.
const FIRST_FRAME_WITHIN: u64 = 4 << 20;

fn check_of(frame: &Frame) -> u32 {
    crc32fast::hash(&frame.as_bytes()[std::mem::offset_of!(Frame, body_check)..])
}

/// Completes `frame` for a body made of `parts`.
pub fn seal(frame: Frame, parts: &[&[u8]]) -> Frame {
    let mut sum = crc32fast::Hasher::new();
    parts.iter().for_each(|part| sum.update(part));
    let size = parts.iter().map(|part| part.len() as u32).sum();
    with_room(Frame { mark: MARK, body_check: sum.finalize(), size, ..frame }, size)
}

pub fn with_room(frame: Frame, room: u32) -> Frame {
    let frame = Frame { room, ..frame };
    Frame { check: check_of(&frame), ..frame }
}

/// The intact head of a frame that `bytes` start with.
pub fn parse(bytes: &[u8]) -> Option<Frame> {
    let (frame, _) = Frame::read_from_prefix(bytes).ok().filter(|_| bytes.starts_with(&MARK))?;
    (frame.check == check_of(&frame) && frame.size <= frame.room).then_some(frame)
}

/// Fills as much of `bytes` as the file has. A part of a disk that cannot be read counts as damage.
fn read_some<'a>(file: &File, offset: u64, bytes: &'a mut [u8]) -> &'a [u8] {
    let mut len = 0;
    while let Some(Ok(more @ 1..)) = (len < bytes.len()).then(|| file.read_at(&mut bytes[len..], offset + len as u64)) {
        len += more;
    }
    &bytes[..len]
}

/// The first frame that starts from `offset` on and before `end`.
fn search(file: &File, offset: u64, end: u64) -> Option<(u64, Frame)> {
    const STEP: usize = 16 << 10;
    let mut buffer = vec![0; STEP + FRAME_SIZE as usize];
    (offset..end).step_by(STEP).find_map(|start| {
        let bytes = read_some(file, start, &mut buffer);
        let mut marks = bytes.iter().enumerate().filter(|(_, byte)| **byte == MARK[0]);
        marks.find_map(|(at, _)| Some((start + at as u64, parse(&bytes[at..])?)))
    })
}

/// Whether a file that does not start as any trace is a damaged recording, and not one that only contains a recording.
pub fn has_frames(file: &File) -> bool {
    let len = file.metadata().map_or(0, |about| about.len());
    let mut start = [0; 8];
    search(file, 0, len.min(FIRST_FRAME_WITHIN)).is_some_and(|(offset, frame)| {
        let is_first = frame.kind == kind::STATE && frame.room as u64 == HEADER_SIZE - STATE_AT - FRAME_SIZE;
        !is_first || offset <= STATE_AT || read_some(file, 0, &mut start) == elftrace_format::trace::MAGIC
    })
}

/// Replaces `words` with those of a block. Returns false, and leaves none, if it makes no sense.
pub fn unpack_block(frame: &Frame, body: &[u8], words: &mut Vec<u64>) -> bool {
    thread_local!(static DECODER: RefCell<Decoder> = RefCell::default());
    let is_sound = match frame.encoding {
        encoding::COLUMNS => DECODER.with_borrow_mut(|decoder| decoder.decode(body, words)).is_some(),
        encoding::PLAIN | encoding::PAGES if body.len().is_multiple_of(8) => {
            words.resize(body.len() / 8, 0);
            words.as_mut_bytes().copy_from_slice(body);
            frame.encoding == encoding::PLAIN || strip_pages(words, frame.page_words.into())
        }
        _ => false,
    };
    words.truncate(if is_sound { usize::MAX } else { 0 });
    is_sound
}

/// Takes out the numbers of the pages, and what follows their last items.
fn strip_pages(words: &mut Vec<u64>, page_words: usize) -> bool {
    if page_words == 0 || !words.len().is_multiple_of(page_words) {
        return false;
    }
    let mut len = 0;
    for start in (0..words.len()).step_by(page_words) {
        let mut end = start + 1;
        while let Some(item) = first_item(&words[end..start + page_words]).filter(|item| *item != [PAD]) {
            end += item.len();
        }
        words.copy_within(start + 1..end, len);
        len += end - start - 1;
    }
    words.truncate(len);
    true
}

pub type Watcher = Box<dyn Fn(Option<f64>) + Send + Sync>;

/// The file of a recording, and what its readers have found.
pub struct Source {
    pub file: File,
    /// It is being written, so a frame that changes in place or is the last may be half made.
    pub live: bool,
    damaged_at: AtomicU64,
    watcher: OnceLock<(Watcher, u64)>,
    /// The bytes of blocks that this pass has read.
    passed: AtomicU64,
}

impl Source {
    pub fn new(file: &File, live: bool) -> io::Result<Arc<Self>> {
        let (watcher, passed) = Default::default();
        Ok(Arc::new(Self { file: file.try_clone()?, live, damaged_at: u64::MAX.into(), watcher, passed }))
    }

    pub fn len(&self) -> u64 {
        self.file.metadata().map_or(0, |about| about.len())
    }

    pub fn note_damage(&self, offset: u64) {
        self.damaged_at.fetch_min(offset, Relaxed);
    }

    pub fn damaged_at(&self) -> Option<u64> {
        Some(self.damaged_at.load(Relaxed)).filter(|&offset| offset != u64::MAX)
    }

    pub fn watch(&self, watcher: Watcher) {
        let _ = self.watcher.set((watcher, self.len()));
    }

    /// A pass has read some more bytes, or has ended.
    pub fn advance(&self, bytes: Option<u64>) {
        if let Some((watcher, len)) = self.watcher.get() {
            let passed = bytes.map(|bytes| self.passed.load(Relaxed) + bytes);
            self.passed.store(passed.unwrap_or(0), Relaxed);
            watcher(passed.map(|passed| (passed as f64 / *len as f64).min(1.0)));
        }
    }

    pub fn frame(&self, offset: u64) -> Option<Frame> {
        parse(read_some(&self.file, offset.min(i64::MAX as u64), &mut [0; FRAME_SIZE as usize]))
    }

    /// The next frame from `offset` on that is all within `len`. What is passed over on the way is noted as damage.
    pub fn next_frame(&self, offset: u64, len: u64) -> Option<(u64, Frame)> {
        let (at, frame) =
            self.frame(offset).map(|frame| (offset, frame)).or_else(|| search(&self.file, offset, len))?;
        if at != offset && !self.live {
            self.note_damage(offset);
        }
        (at + frame.span() <= len).then_some((at, frame))
    }

    /// Replaces `body` with that of `frame`, as it is stored. Returns whether it is intact.
    pub fn stored(&self, offset: u64, frame: &Frame, body: &mut Vec<u8>) -> bool {
        let size = frame.size as usize;
        if size as u64 > MAX_BLOCK && size as u64 > self.len()
            || body.try_reserve(size.saturating_sub(body.len())).is_err()
        {
            return false;
        }
        body.resize(size, 0);
        read_some(&self.file, offset + FRAME_SIZE, body).len() == size && crc32fast::hash(body) == frame.body_check
    }

    /// Replaces `words` with those of the block `frame`. `body` is room to work in. Returns whether it is intact.
    pub fn block(&self, offset: u64, frame: &Frame, body: &mut Vec<u8>, words: &mut Vec<u64>) -> bool {
        u64::from(frame.size) <= MAX_BLOCK && self.stored(offset, frame, body) && unpack_block(frame, body, words)
    }

    /// The frame at `offset` and its unpacked body, if they are intact.
    pub fn read(&self, offset: u64) -> Result<Option<(Frame, Vec<u8>)>, Error> {
        let (Some(frame), mut body) = (self.frame(offset), Vec::new()) else { return Ok(None) };
        if frame.encoding == encoding::PLAIN {
            limits::check_size(frame.kind, frame.size.into())?;
        }
        if !self.stored(offset, &frame, &mut body) {
            return Ok(None);
        }
        Ok(match (frame.encoding, zstd::zstd_safe::get_frame_content_size(&body)) {
            (encoding::PLAIN, _) => Some((frame, body)),
            (encoding::ZSTD, Ok(Some(size))) => {
                limits::check_size(frame.kind, size)?;
                zstd::bulk::decompress(&body, size.min(limits::MAX_BODY) as usize).ok().map(|body| (frame, body))
            }
            _ => None,
        })
    }

    /// The sequence and the content of the state at `offset`.
    pub fn state(&self, offset: u64) -> Option<(u64, State, Header)> {
        let (frame, body) = self.read(offset).ok()?.filter(|(frame, _)| frame.kind == kind::STATE)?;
        let ((state, stored), mut header) = (State::read_from_prefix(&body).ok()?, Header::new_zeroed());
        let len = stored.len().min(size_of::<Header>());
        header.as_mut_bytes()[..len].copy_from_slice(&stored[..len]);
        header.layout = elftrace_format::trace::layout::FRAMES;
        Some((frame.sequence, state, header))
    }
}
