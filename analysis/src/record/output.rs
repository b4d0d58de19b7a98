//! The file of a recording. It is readable at every moment, and stops growing before it does any harm.

use crate::limits::MAX_CHUNKS;
use crate::trace::has_magic;
use crate::{Error, Stop};
use elftrace_format::ring;
use elftrace_format::trace::{CHUNK_ALIGN, CHUNK_SIZE, Chunk, HEADER_SIZE, Header, MAX_SNAPSHOTS, kind, layout};
use rustix::fs::{FlockOperation, fcntl_lock, fstatvfs};
use rustix::process::{Resource, getrlimit};
use std::fs::{self, File};
use std::io::{self, IoSlice};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use tempfile::TempPath;
use zerocopy::IntoBytes;

/// Free space that is left alone: this much, or a twentieth of a smaller disk.
const KEPT_FREE: u64 = 1 << 30;
/// Part of the size limit, kept for saying how much each ring lost.
const LAST_WORDS: u64 = 4096;

pub struct Output {
    file: File,
    path: PathBuf,
    /// The trace that was at `path`, until the program is known to have started.
    pub replaced: Option<TempPath>,
    end: u64,
    chunks: u64,
    size_limit: u64,
    /// As it was last written.
    header: Vec<u8>,
    /// For [`Header::snapshots`].
    pub snapshots: [u64; MAX_SNAPSHOTS],
    pub stopped: Option<Stop>,
}

/// The size past which a write raises `SIGXFSZ`.
pub fn file_size_limit() -> u64 {
    getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX)
}

impl Output {
    pub fn create(path: &Path, size_limit: u64) -> Result<Self, Error> {
        match fs::symlink_metadata(path) {
            Ok(old) if !old.is_file() || old.len() > 0 && !has_magic(&File::open(path)?)? => {
                return Err(Error::WouldOverwrite);
            }
            _ => {}
        }
        let folder = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
        let mut hidden = tempfile::Builder::new();
        let beside = hidden.prefix(".elftrace").tempfile_in(&folder)?;
        let mut start = Header::new(layout::RECORDING).as_mut_bytes().to_vec();
        start.resize(HEADER_SIZE as usize, 0);
        beside.as_file().write_all_at(&start, 0)?;
        // Tells readers, and programs that would write a trace to the same path, that the file is in use.
        let _ = fcntl_lock(beside.as_file(), FlockOperation::NonBlockingLockShared);
        let replaced = hidden.make_in(&folder, |aside| fs::hard_link(path, aside)).ok().map(|old| old.into_temp_path());
        let file = beside.persist(path).map_err(|error| error.error)?;
        Ok(Self {
            file,
            path: path.to_owned(),
            replaced,
            end: HEADER_SIZE,
            chunks: 0,
            size_limit: size_limit.min(file_size_limit()),
            header: Vec::new(),
            snapshots: [0; MAX_SNAPSHOTS],
            stopped: None,
        })
    }

    /// Leaves the path as it was found.
    pub fn cancel(self) -> io::Result<()> {
        self.replaced.as_ref().map_or_else(|| fs::remove_file(&self.path), |old| fs::rename(old, &self.path))
    }

    /// Appends a chunk and returns its offset, unless the recording has stopped or does so now.
    pub fn add(&mut self, chunk: &Chunk, body: &[u8]) -> Option<u64> {
        (self.admit(body.len()) == body.len() && self.stopped.is_none())
            .then(|| self.append(chunk.kind, chunk, body))?
    }

    /// Appends as many whole items of a ring's `words` as there is room for. Returns how many of its `events` that is.
    pub fn add_words(&mut self, ring: &Chunk, words: &[u64], events: u64) -> u64 {
        let room = self.admit(size_of_val(words)) / 8;
        let (len, events) = if room == words.len() { (room, events) } else { whole_items(&words[..room]) };
        if len > 0 && self.append(kind::WORDS, ring, words[..len].as_bytes()).is_some() { events } else { 0 }
    }

    /// How much of a body of `len` bytes may be added. If that is not all of it, the recording stops.
    fn admit(&mut self, len: usize) -> usize {
        if self.stopped.is_some() {
            return 0;
        }
        let is_full = self.chunks + LAST_WORDS >= MAX_CHUNKS;
        let allowed = if is_full { 0 } else { self.size_limit.saturating_sub(self.end + LAST_WORDS) };
        let spare = self.spare_space().unwrap_or(u64::MAX);
        let room = allowed.min(spare).saturating_sub(CHUNK_SIZE);
        self.stopped = (room < len as u64).then_some(if allowed <= spare { Stop::SizeLimit } else { Stop::LowSpace });
        room.min(len as u64) as usize
    }

    /// Appends a ring's last word, even if the recording has stopped.
    pub fn add_last(&mut self, ring: &Chunk, word: u64) -> bool {
        self.end + CHUNK_SIZE + 8 <= self.size_limit
            && self.chunks < MAX_CHUNKS
            && self.append(kind::WORDS, ring, word.as_bytes()).is_some()
    }

    /// `None` on a file system that gives no size.
    fn spare_space(&self) -> Option<u64> {
        let disk = fstatvfs(&self.file).ok()?;
        let [free, all] = [disk.f_bavail, disk.f_blocks].map(|blocks| blocks.saturating_mul(disk.f_frsize));
        (all > 0).then(|| free.saturating_sub(KEPT_FREE.min(all / 20)))
    }

    /// The new chunk has the ID and the instance of `like`.
    fn append(&mut self, kind: u32, like: &Chunk, body: &[u8]) -> Option<u64> {
        let (chunk, offset) = (Chunk { kind, size: body.len() as u64, previous: 0, ..*like }, self.end);
        let size = (CHUNK_SIZE + chunk.size).next_multiple_of(CHUNK_ALIGN);
        let padding = &[0; CHUNK_ALIGN as usize][..(size - CHUNK_SIZE - chunk.size) as usize];
        let (mut parts, mut at) = (&mut [chunk.as_bytes(), body, padding].map(IoSlice::new)[..], offset);
        while at < offset + size {
            match rustix::io::pwritev(&self.file, parts, at) {
                Ok(written @ 1..) => {
                    IoSlice::advance_slices(&mut parts, written);
                    at += written as u64;
                }
                Err(rustix::io::Errno::INTR) => {}
                _ => {
                    let _ = self.file.set_len(offset);
                    self.stopped.get_or_insert(Stop::WriteFailed);
                    return None;
                }
            }
        }
        (self.end, self.chunks) = (self.end + size, self.chunks + 1);
        Some(offset)
    }

    /// Returns false if that failed.
    pub fn overwrite(&mut self, offset: u64, bytes: &[u8]) -> bool {
        self.file.write_all_at(bytes, offset).inspect_err(|_| _ = self.stopped.get_or_insert(Stop::WriteFailed)).is_ok()
    }

    /// Copies the clock and the counts from the header of the rings, and adds `more_lost`.
    pub fn update_header(&mut self, rings: &Header, more_lost: u64) {
        let copy = |field: &AtomicU64| AtomicU64::new(field.load(Relaxed));
        let mut header = Header {
            machine: rings.machine.load(Relaxed).into(),
            clock: rings.clock.load(Relaxed).into(),
            call_cost: rings.call_cost.each_ref().map(|part| part.load(Relaxed).into()),
            start_ticks: copy(&rings.start_ticks),
            start_ns: copy(&rings.start_ns),
            tick_length: copy(&rings.tick_length),
            measured_over: copy(&rings.measured_over),
            lost: (rings.lost.load(Relaxed) + more_lost).into(),
            untimed: copy(&rings.untimed),
            stopped: self.stopped.map_or(0, |stop| stop as u32).into(),
            end: self.end.into(),
            snapshots: self.snapshots.map(AtomicU64::new),
            ..Header::new(layout::RECORDING)
        };
        if self.header != header.as_mut_bytes() {
            self.header = header.as_mut_bytes().to_vec();
            self.overwrite(0, header.as_mut_bytes());
        }
    }
}

/// How many of `words` make whole items, and how many events those are.
fn whole_items(words: &[u64]) -> (usize, u64) {
    let (mut at, mut events) = (0, 0);
    while let Some((_, len)) = ring::Item::read(&words[at..]) {
        (at, events) = (at + len, events + u64::from(ring::extent(words[at]).1));
    }
    (at, events)
}
