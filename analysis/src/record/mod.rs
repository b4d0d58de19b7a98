//! `record`: drains the rings of a process tree into a recording.
//!
//! The rings are in a memory file that only this process holds open, and that the traced processes reach through
//! `/proc`. So no page of them is ever written back to a disk, and they vanish however the recording ends.

mod output;
mod snapshots;

use crate::mapped::{Mapping, Ring};
use crate::trace::{linked_chunks, read_body};
use crate::{Error, Stop, snapshot};
use elftrace_format::ring::Tag;
use elftrace_format::sites;
use elftrace_format::trace::{CHUNK_SIZE, Chunk, HEADER_SIZE, Header, Module, kind, layout};
use output::Output;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::thread::futex;
use snapshots::Snapshots;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};
use zerocopy::IntoBytes;

/// The longest that an event waits to be saved.
const PATIENCE: futex::Timespec = futex::Timespec { tv_sec: 0, tv_nsec: 10_000_000 };
/// How often the counts of `profile` and the snapshots are saved.
const COUNTS_EVERY: Duration = Duration::from_millis(250);
/// A chunk is written once it has this many words.
const CHUNK_WORDS: usize = 32 << 10;

/// How a recording ended.
#[derive(Clone, Copy, Debug)]
pub struct Recorded {
    pub events: u64,
    pub lost: u64,
    pub stopped: Option<Stop>,
}

/// A ring, and how far it has been read.
struct Drained {
    chunk: Chunk,
    ring: Ring,
    page: u64,
    word: usize,
    /// Its events that are in the recording, and those that came after it had stopped.
    saved: u64,
    discarded: u64,
}

pub struct Recorder {
    /// The path under which a module is saved, given the one that it was mapped from.
    pub module_path: fn(&[u8]) -> &[u8],
    memory: File,
    shared: Mapping,
    output: Output,
    last_chunk: u64,
    rings: Vec<Drained>,
    /// Each chunk that changes in place, and where its copy is.
    counters: Vec<(Chunk, u64)>,
    counts_saved: Instant,
    snapshots: Snapshots,
    words: Vec<u64>,
}

impl Recorder {
    /// Starts an empty recording at `path`, of at most `size_limit` bytes, for programs that are to follow `filter`.
    pub fn create(path: &Path, filter: &[u8], size_limit: u64) -> Result<Self, Error> {
        let memory = File::from(memfd_create("elftrace rings", MemfdFlags::CLOEXEC).map_err(io::Error::from)?);
        let (mut header, chunk) = Header::with_filter(layout::DRAINED_RINGS, filter.len());
        header.out_checksum = sites::checksum(b"");
        if *header.end.get_mut() > output::file_size_limit() {
            return Err(io::Error::from(rustix::io::Errno::FBIG).into());
        }
        memory.write_all_at(header.as_mut_bytes(), 0)?;
        memory.write_all_at(&[chunk.as_bytes(), filter].concat(), chunk.id)?;
        Ok(Self {
            module_path: |path| path,
            shared: Mapping::new(&memory, 0, HEADER_SIZE, true)?,
            memory,
            output: Output::create(path, size_limit)?,
            last_chunk: 0,
            rings: Vec::new(),
            counters: Vec::new(),
            counts_saved: Instant::now(),
            snapshots: Snapshots::default(),
            words: Vec::new(),
        })
    }

    /// Keeps the program from warning of patterns that match nothing in it. See [`crate::Trace::unmatched_patterns`].
    pub fn silence_unmatched(&self) {
        self.shared.header().programs.store(1, Relaxed);
    }

    /// The value of `ELFTRACE_FILTER` that sends a program's events here, if `ELFTRACE_OUT` is not set.
    pub fn address(&self) -> PathBuf {
        // Not our own ID: /proc may belong to another PID namespace.
        let process = std::fs::read_link("/proc/self").unwrap_or_else(|_| std::process::id().to_string().into());
        Path::new("/proc").join(process).join("fd").join(self.memory.as_raw_fd().to_string())
    }

    /// For a program that could not be started: puts back the trace that the recording replaced, if any.
    pub fn cancel(self) -> Result<(), Error> {
        Ok(self.output.cancel()?)
    }

    /// Saves what has come, then sleeps until a ring fills, a signal arrives or a moment has passed.
    /// Returns the reason if the recording has stopped. Events are then only counted.
    pub fn step(&mut self) -> Result<Option<Stop>, Error> {
        self.output.replaced = None;
        let rung = self.shared.header().doorbell.load(Acquire);
        self.drain()?;
        if self.counts_saved.elapsed() >= COUNTS_EVERY {
            self.snapshots.save(&self.memory, self.shared.header(), &mut self.output, 1)?;
            self.save_counts()?;
        }
        self.output.update_header(self.shared.header(), 0);
        let _ = futex::wait(&self.shared.header().doorbell, futex::Flags::empty(), rung, Some(&PATIENCE));
        Ok(self.output.stopped)
    }

    pub fn finish(mut self) -> Result<Recorded, Error> {
        self.drain()?;
        self.snapshots.save(&self.memory, self.shared.header(), &mut self.output, snapshot::ATTEMPTS)?;
        self.save_counts()?;
        let (mut lost, mut unplaced) = (self.shared.header().lost.load(Relaxed), 0);
        for drained in &self.rings {
            let dropped = drained.ring.header().dropped.load(Relaxed) + drained.discarded;
            lost += dropped;
            if dropped > 0 && (drained.saved == 0 || !self.output.add_last(&drained.chunk, Tag::Dropped.word(dropped)))
            {
                unplaced += dropped;
            }
        }
        self.output.update_header(self.shared.header(), unplaced);
        Ok(Recorded { events: self.rings.iter().map(|ring| ring.saved).sum(), lost, stopped: self.output.stopped })
    }

    fn drain(&mut self) -> Result<(), Error> {
        let last = self.shared.header().last_chunk.load(Acquire);
        for chunk in linked_chunks(&self.memory, last, self.last_chunk)? {
            if chunk.kind == kind::RING {
                let ring = Ring::map(&self.memory, &chunk, true)?.ok_or(Error::Damaged(chunk.id))?;
                self.rings.push(Drained { chunk, ring, page: 1, word: 1, saved: 0, discarded: 0 });
            } else if chunk.kind != kind::SNAPSHOT {
                let mut body = read_body(&self.memory, chunk.id, &chunk)?;
                if chunk.kind == kind::MODULE {
                    let path = body.split_off(size_of::<Module>().min(body.len()));
                    body.extend((self.module_path)(&path));
                }
                let copy = self.output.add(&chunk, &body);
                self.counters.extend(
                    copy.filter(|_| matches!(chunk.kind, kind::COUNTERS | kind::DEEPEST_STACK))
                        .map(|copy| (chunk, copy)),
                );
            }
        }
        self.last_chunk = last;
        self.rings.iter_mut().for_each(|ring| ring.drain(&mut self.words, &mut self.output));
        Ok(())
    }

    fn save_counts(&mut self) -> io::Result<()> {
        for (chunk, copy) in &self.counters {
            self.output.overwrite(copy + CHUNK_SIZE, &read_body(&self.memory, chunk.id, chunk)?);
        }
        self.counts_saved = Instant::now();
        Ok(())
    }
}

impl Drained {
    /// Reads up to the page that is the newest now, so that one busy thread cannot starve the others.
    fn drain(&mut self, words: &mut Vec<u64>, output: &mut Output) {
        let (newest, mut events) = (self.ring.newest(), 0);
        while self.page <= newest {
            let (end, more) = self.ring.copy(self.page, self.word, words).unwrap_or((self.word, 0));
            let is_last = self.page == newest;
            events += more;
            if is_last {
                self.word = end;
            } else {
                self.ring.header().drained.store(self.page, Release);
                (self.page, self.word) = (self.page + 1, 1);
            }
            if words.len() >= CHUNK_WORDS || is_last && !words.is_empty() {
                let saved = output.add_words(&self.chunk, words, events);
                self.saved += saved;
                self.discarded += std::mem::take(&mut events) - saved;
                words.clear();
            }
            if is_last {
                break;
            }
        }
    }
}
