//! One file or pipe of frames, with its index.

use crate::recording::frames::{seal, with_room};
use elftrace_format::recording::{Entry, FRAME_SIZE, Frame, kind};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::pipe::{SpliceFlags, fcntl_setpipe_size, splice};
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, IoSlice};
use std::os::unix::fs::{FileExt, FileTypeExt};
use zerocopy::IntoBytes;

/// The frames that an index lists, and so about the most that a reader of an unfinished recording has to look at.
const SECTION: usize = 4096;
/// The most that Linux lets anyone ask for by default.
const PIPE_BYTES: usize = 1 << 20;

/// A frame and its body.
pub type Packed = (Frame, Vec<u8>);

pub struct Sink {
    pub file: File,
    /// It is only ever appended to.
    pub is_stream: bool,
    pub is_pipe: bool,
    pub end: u64,
    /// The offset of the last index, and the frames since.
    pub index: u64,
    entries: Vec<Entry>,
    /// For what changes, by kind and ID: the offset and size of its two rooms, first the one to write next.
    rooms: HashMap<(u32, u64), [(u64, u32); 2]>,
    /// The descriptions that it has only one copy of.
    pub single: Vec<Packed>,
}

impl Sink {
    pub fn new(file: File, is_stream: bool, start: &[u8]) -> io::Result<Self> {
        let is_pipe = file.metadata()?.file_type().is_fifo();
        if is_pipe {
            let _ = fcntl_setpipe_size(&file, PIPE_BYTES);
        }
        let (entries, rooms, single) = Default::default();
        let mut sink = Self { file, is_stream, is_pipe, end: 0, index: 0, entries, rooms, single };
        sink.write(&[start]).map(|()| sink)
    }

    /// Its size once it is indexed.
    pub fn size(&self) -> u64 {
        self.end + FRAME_SIZE + size_of_val(&self.entries[..]) as u64
    }

    /// Makes `call` until it has moved some bytes.
    fn patiently(&self, mut call: impl FnMut() -> rustix::io::Result<usize>) -> io::Result<usize> {
        loop {
            match call() {
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => _ = poll(&mut [PollFd::new(&self.file, PollFlags::OUT)], None),
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                result => return Ok(result?),
            }
        }
    }

    /// A file that cannot take all of it gets none.
    fn write(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        let mut parts: Vec<_> = parts.iter().filter(|part| !part.is_empty()).map(|part| IoSlice::new(part)).collect();
        let (mut rest, mut at) = (&mut parts[..], self.end);
        while !rest.is_empty() {
            let written = match self.is_stream {
                true => self.patiently(|| rustix::io::writev(&self.file, rest))?,
                false => {
                    let written = self.patiently(|| rustix::io::pwritev(&self.file, rest, at));
                    written.inspect_err(|_| _ = self.file.set_len(self.end))?
                }
            };
            IoSlice::advance_slices(&mut rest, written);
            at += written as u64;
        }
        self.end = at;
        Ok(())
    }

    /// `parts` fill the frame's room.
    pub fn append(&mut self, frame: &Frame, parts: &[&[u8]]) -> io::Result<()> {
        let offset = self.end;
        self.write(&[&[frame.as_bytes()], parts].concat())?;
        self.list(frame, offset)
    }

    /// The same for a pipe, where the parts are at `offsets` in `memory`. The pipe refers to those pages, and does not
    /// copy them, so they must stay as they are until they have been [read](Self::unread).
    pub fn lend(&mut self, frame: &Frame, memory: &File, offsets: &[u64]) -> io::Result<()> {
        let (offset, part) = (self.end, u64::from(frame.size) / offsets.len() as u64);
        self.write(&[frame.as_bytes()])?;
        for run in offsets.chunk_by(|one, next| one + part == *next) {
            let (mut at, end) = (run[0], run[0] + run.len() as u64 * part);
            while let len @ 1.. = (end - at) as usize {
                let moved =
                    self.patiently(|| splice(memory, Some(&mut at), &self.file, None, len, SpliceFlags::empty()));
                self.end += moved? as u64;
            }
        }
        self.list(frame, offset)
    }

    /// The bytes that are still in the pipe. `None` once it has no reader.
    pub fn unread(&self) -> Option<u64> {
        let mut pipe = [PollFd::new(&self.file, PollFlags::empty())];
        let is_closed = poll(&mut pipe, Some(&Default::default())) == Ok(1);
        rustix::io::ioctl_fionread(&self.file).ok().filter(|_| !is_closed)
    }

    fn list(&mut self, frame: &Frame, offset: u64) -> io::Result<()> {
        self.entries.push(frame.entry(offset));
        if self.entries.len() >= SECTION { self.write_index() } else { Ok(()) }
    }

    /// How much it would grow to [replace](Self::replace) a frame with this one.
    pub fn growth(&self, frame: &Frame) -> u64 {
        match self.rooms.get(&(frame.kind, frame.id)) {
            Some([(_, room), _]) if frame.size <= *room => 0,
            _ if self.is_stream => frame.span(),
            // With room to grow, so that it leaves few rooms behind.
            _ => FRAME_SIZE + u64::from(frame.size.saturating_add(frame.size / 2).saturating_add(64)),
        }
    }

    /// Writes a newer frame of its kind and ID. The one before stays whole meanwhile.
    pub fn replace(&mut self, frame: &Frame, body: &[u8]) -> io::Result<()> {
        if self.is_stream {
            return self.append(frame, &[body]);
        }
        let [mut next, other] = self.rooms.get(&(frame.kind, frame.id)).copied().unwrap_or_default();
        match self.growth(frame) {
            0 => self.file.write_all_at(&[with_room(*frame, next.1).as_bytes(), body].concat(), next.0)?,
            span => {
                next = (self.end, (span - FRAME_SIZE) as u32);
                self.append(&with_room(*frame, next.1), &[body, &vec![0; next.1 as usize - body.len()]])?;
            }
        }
        self.rooms.insert((frame.kind, frame.id), [other, next]);
        Ok(())
    }

    fn write_index(&mut self) -> io::Result<()> {
        let (mut entries, offset) = (std::mem::take(&mut self.entries), self.end);
        entries.sort_by_key(|entry| (entry.kind, entry.id, entry.offset));
        let frame = seal(Frame { kind: kind::INDEX, id: self.index, ..Frame::default() }, &[entries.as_bytes()]);
        self.write(&[frame.as_bytes(), entries.as_bytes()]).inspect_err(|_| self.entries = entries.clone())?;
        self.index = offset;
        Ok(())
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.write_index()?;
        self.write(&[seal(Frame { kind: kind::END, id: self.index, ..Frame::default() }, &[]).as_bytes()])
    }
}
