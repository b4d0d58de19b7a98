//! The file of a recording. It is readable at every moment, and stops growing before it does any harm.

use crate::trace::has_magic;
use crate::{Error, Stop};
use elftrace_format::trace::{CHUNK_ALIGN, CHUNK_SIZE, Chunk, HEADER_SIZE, Header, kind, layout};
use rustix::fs::{FlockOperation, fcntl_lock, fstatvfs};
use rustix::process::{Resource, getrlimit};
use std::fs::{self, File};
use std::io::IoSlice;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use zerocopy::IntoBytes;

/// Free space that is left alone: this much, or a twentieth of a smaller disk.
const KEPT_FREE: u64 = 1 << 30;
/// Part of the size limit, kept for saying how much each ring lost.
const LAST_WORDS: u64 = 4096;

pub struct Output {
    file: File,
    end: u64,
    size_limit: u64,
    /// As it was last written.
    header: Vec<u8>,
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
        let beside = tempfile::Builder::new().prefix(".elftrace").tempfile_in(folder)?;
        let mut start = Header::new(layout::RECORDING).as_mut_bytes().to_vec();
        start.resize(HEADER_SIZE as usize, 0);
        beside.as_file().write_all_at(&start, 0)?;
        // Tells readers, and programs that would write a trace to the same path, that the file is in use.
        let _ = fcntl_lock(beside.as_file(), FlockOperation::NonBlockingLockShared);
        let file = beside.persist(path).map_err(|error| error.error)?;
        Ok(Self {
            file,
            end: HEADER_SIZE,
            size_limit: size_limit.min(file_size_limit()),
            header: Vec::new(),
            stopped: None,
        })
    }

    /// Appends a chunk and returns its offset, unless the recording has stopped or does so now.
    pub fn add(&mut self, kind: u32, id: u64, body: &[u8]) -> Option<u64> {
        let size = CHUNK_SIZE + body.len() as u64;
        self.stopped = self.stopped.or_else(|| {
            let over_limit = (self.end + size + LAST_WORDS > self.size_limit).then_some(Stop::SizeLimit);
            over_limit.or_else(|| self.would_leave_too_little(size).then_some(Stop::LowSpace))
        });
        self.stopped.is_none().then(|| self.append(kind, id, body))?
    }

    /// Appends a ring's last word, even if the recording has stopped.
    pub fn add_last(&mut self, ring: u64, word: u64) -> bool {
        self.end + CHUNK_SIZE + 8 <= self.size_limit && self.append(kind::WORDS, ring, word.as_bytes()).is_some()
    }

    fn would_leave_too_little(&self, size: u64) -> bool {
        // Some file systems give no size at all.
        fstatvfs(&self.file).is_ok_and(|disk| {
            let [free, all] = [disk.f_bavail, disk.f_blocks].map(|blocks| blocks.saturating_mul(disk.f_frsize));
            all > 0 && free < size + KEPT_FREE.min(all / 20)
        })
    }

    fn append(&mut self, kind: u32, id: u64, body: &[u8]) -> Option<u64> {
        let (chunk, offset) = (Chunk { kind, id, size: body.len() as u64, ..Chunk::default() }, self.end);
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
        self.end += size;
        Some(offset)
    }

    pub fn overwrite(&mut self, offset: u64, bytes: &[u8]) {
        if self.file.write_all_at(bytes, offset).is_err() {
            self.stopped.get_or_insert(Stop::WriteFailed);
        }
    }

    /// Copies the clock and the counts from the header of the rings, and adds `more_lost`.
    pub fn update_header(&mut self, rings: &Header, more_lost: u64) {
        let copy = |field: &AtomicU64| AtomicU64::new(field.load(Relaxed));
        let mut header = Header {
            machine: rings.machine.load(Relaxed).into(),
            start_ticks: copy(&rings.start_ticks),
            start_ns: copy(&rings.start_ns),
            tick_length: copy(&rings.tick_length),
            measured_over: copy(&rings.measured_over),
            lost: (rings.lost.load(Relaxed) + more_lost).into(),
            untimed: copy(&rings.untimed),
            stopped: self.stopped.map_or(0, |stop| stop as u32).into(),
            end: self.end.into(),
            ..Header::new(layout::RECORDING)
        };
        if self.header != header.as_mut_bytes() {
            self.header = header.as_mut_bytes().to_vec();
            self.overwrite(0, header.as_mut_bytes());
        }
    }
}
