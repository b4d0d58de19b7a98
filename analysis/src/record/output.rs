//! Where a recording's frames go. It is readable at every moment, and stops growing before it does any harm.
//!
//! To keep only the newest part, a second file is begun when the first is half full. It gets the descriptions, then
//! every frame that the first gets, and takes the path when the first is full. So no file is ever changed under a
//! reader, and the program never waits for a copy.

use super::Keeping;
use super::place::Place;
use super::sink::{Packed, Sink};
use crate::recording;
use crate::recording::frames::{seal, with_room};
use crate::{Error, Stop};
use elftrace_format::recording::{Entry, FRAME_SIZE, Frame, STATE_AT, State, encoding, kind};
use elftrace_format::trace::{Chunk, HEADER_SIZE, Header, MAX_SNAPSHOTS, layout};
use rustix::fs::fstatvfs;
use rustix::process::{Resource, getrlimit};
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use zerocopy::IntoBytes;

/// Free space that is left alone: this much, or a twentieth of a smaller disk.
const KEPT_FREE: u64 = 1 << 30;
/// Part of the size limit, kept for saying how much each ring lost, and part of that for the last state and the end.
const LAST_WORDS: u64 = 4096;
const ENDING: u64 = 1024;
/// The second copies of the descriptions are written each time that this much has been.
const COPIES_APART: u64 = 256 << 10;

pub struct Output {
    pub sink: Sink,
    /// `None` for a stream.
    pub place: Option<Place>,
    pub compresses: bool,
    size_limit: u64,
    newest: Option<Newest>,
    sequence: u64,
    copied_at: u64,
    /// As they were last written: the state at the start of the file, and the header of the last one among the frames.
    state: (State, Vec<u8>),
    appended: Vec<u8>,
    /// For [`Header::snapshots`].
    pub snapshots: [u64; MAX_SNAPSHOTS],
    pub stopped: Option<Stop>,
    pub is_shortened: bool,
}

/// What it takes to keep only the newest part.
#[derive(Default)]
struct Newest {
    max_size: u64,
    next: Option<Sink>,
    /// What every file starts with, and about the most room that this comes to take.
    descriptions: Vec<Packed>,
    changing: BTreeMap<(u32, u64), Packed>,
    fixed: u64,
}

/// The size past which a write raises `SIGXFSZ`.
pub fn file_size_limit() -> u64 {
    getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX)
}

fn pack(frame: Frame, body: &[u8]) -> Packed {
    let (encoding, body) = match zstd::bulk::compress(body, 1) {
        Ok(packed) if packed.len() < body.len() => (encoding::ZSTD, packed),
        _ => (encoding::PLAIN, body.to_vec()),
    };
    (seal(Frame { encoding, ..frame }, &[&body]), body)
}

fn pack_state(sequence: u64, state: &State, header: &[u8]) -> Packed {
    pack(Frame { kind: kind::STATE, sequence, ..Frame::default() }, &[state.as_bytes(), header].concat())
}

/// A recording's first bytes, up to the end of its state.
fn start_with((frame, body): &Packed) -> Vec<u8> {
    [&recording::start(), with_room(*frame, (HEADER_SIZE - STATE_AT - FRAME_SIZE) as u32).as_bytes(), body].concat()
}

fn new_sink(file: File, is_stream: bool) -> io::Result<Sink> {
    let state = State { end: if is_stream { u64::MAX } else { 0 }, ..State::default() };
    let mut start = start_with(&pack_state(0, &state, Header::new(layout::FRAMES).as_mut_bytes()));
    start.resize(HEADER_SIZE as usize, 0);
    Sink::new(file, is_stream, &start)
}

impl Output {
    /// With no `path`, it goes to the standard output.
    pub fn create(path: Option<&Path>, keeping: &Keeping) -> Result<Self, Error> {
        let mut place = path.map(Place::take).transpose()?;
        let sink = match &mut place {
            Some(place) => new_sink(place.new_file()?, false).and_then(|sink| place.show(&sink.file).map(|()| sink))?,
            None => new_sink(io::stdout().as_fd().try_clone_to_owned()?.into(), true)?,
        };
        let is_file = sink.file.metadata()?.is_file();
        Ok(Self {
            sink,
            place,
            compresses: keeping.compresses,
            size_limit: keeping.size_limit.min(if is_file { file_size_limit() } else { u64::MAX }),
            newest: keeping
                .max_size
                .filter(|_| path.is_some())
                .map(|max_size| Newest { max_size, ..Newest::default() }),
            sequence: 0,
            copied_at: 0,
            state: Default::default(),
            appended: Vec::new(),
            snapshots: [0; MAX_SNAPSHOTS],
            stopped: None,
            is_shortened: false,
        })
    }

    pub fn next_sequence(&mut self) -> u64 {
        self.sequence += 1;
        self.sequence
    }

    fn frame_like(&mut self, chunk: &Chunk) -> Frame {
        let Chunk { kind, instance, id, .. } = *chunk;
        Frame { kind, instance, id, sequence: self.next_sequence(), ..Frame::default() }
    }

    /// The most words that a block should have, so that it is a small part of the room that there is.
    pub fn block_words(&self) -> u64 {
        let room = self.size_limit.saturating_sub(self.sink.size()) / 2;
        room.min(self.newest.as_ref().map_or(u64::MAX, |newest| newest.max_size / 16))
            / if self.compresses { 1 } else { 8 }
    }

    /// Whether `bytes` more may be written. If not, the recording stops.
    fn admit(&mut self, bytes: u64) -> bool {
        if self.stopped.is_none() && self.turn_over(bytes).is_err() {
            self.stopped = Some(Stop::WriteFailed);
        }
        if self.stopped.is_none() {
            let (allowed, spare) = (self.allowed(LAST_WORDS), self.spare_space().unwrap_or(u64::MAX));
            let reason = if allowed <= spare { Stop::SizeLimit } else { Stop::LowSpace };
            self.stopped = (allowed.min(spare) < bytes).then_some(reason);
        }
        self.stopped.is_none()
    }

    fn allowed(&self, kept: u64) -> u64 {
        self.size_limit.saturating_sub(self.sink.size() + kept)
    }

    /// `None` for a pipe, or on a file system that gives no size.
    fn spare_space(&self) -> Option<u64> {
        self.sink.file.metadata().ok().filter(|about| about.is_file())?;
        let disk = fstatvfs(&self.sink.file).ok()?;
        let [free, all] = [disk.f_bavail, disk.f_blocks].map(|blocks| blocks.saturating_mul(disk.f_frsize));
        (all > 0).then(|| free.saturating_sub(KEPT_FREE.min(all / 20)))
    }

    /// Changes to the next file if `bytes` more would not fit, and begins the one after when it is time.
    fn turn_over(&mut self, bytes: u64) -> io::Result<()> {
        let (Some(newest), Some(place)) = (&mut self.newest, &mut self.place) else { return Ok(()) };
        let fixed = newest.fixed + HEADER_SIZE + LAST_WORDS;
        let most = newest.max_size.max(fixed + newest.max_size / 2);
        let single: u64 = self.sink.single.iter().map(|(frame, _)| frame.span()).sum();
        if let Some(next) = newest.next.take_if(|_| self.sink.size() + single + bytes + LAST_WORDS > most) {
            let state = State { index: next.index, end: next.end, ..self.state.0 };
            next.file.write_all_at(&start_with(&pack_state(self.sequence, &state, &self.state.1)), 0)?;
            place.show(&next.file)?;
            (self.sink, self.copied_at, self.is_shortened) = (next, 0, true);
        }
        if newest.next.is_none() && self.sink.size() + bytes >= fixed.midpoint(most) {
            let mut next = new_sink(place.new_file()?, false)?;
            let state = pack_state(self.sequence, &self.state.0, &self.state.1);
            newest.descriptions.iter().chain([&state]).try_for_each(|(frame, body)| next.append(frame, &[body]))?;
            newest.changing.values().try_for_each(|(frame, body)| next.replace(frame, body))?;
            next.single = newest.descriptions.clone();
            newest.next = Some(next);
        }
        Ok(())
    }

    /// Returns whether `write` succeeded for each file.
    fn in_each(&mut self, write: impl Fn(&mut Sink) -> io::Result<()>) -> bool {
        let next = self.newest.as_mut().and_then(|newest| newest.next.as_mut());
        let written = next.into_iter().chain([&mut self.sink]).try_for_each(write);
        written.inspect_err(|_| _ = self.stopped.get_or_insert(Stop::WriteFailed)).is_ok()
    }

    /// Adds a chunk that describes the events.
    pub fn describe(&mut self, chunk: &Chunk, body: &[u8]) {
        let packed = pack(self.frame_like(chunk), body);
        let write = |sink: &mut Sink| sink.append(&packed.0, &[&packed.1]).map(|()| sink.single.push(packed.clone()));
        if self.admit(packed.0.span())
            && self.in_each(write)
            && let Some(newest) = &mut self.newest
        {
            newest.fixed += 2 * (packed.0.span() + size_of::<Entry>() as u64);
            newest.descriptions.push(packed);
        }
    }

    /// Saves the newest body of a chunk that changes. Returns false if there is no room for it.
    pub fn replace(&mut self, chunk: &Chunk, body: &[u8]) -> bool {
        let (frame, body) = pack(self.frame_like(chunk), body);
        let growth = self.sink.growth(&frame);
        if growth > 0 && !self.admit(growth) || !self.in_each(|sink| sink.replace(&frame, &body)) {
            return false;
        }
        if let Some(newest) = &mut self.newest {
            let rooms = |frame: &Frame| 3 * frame.span();
            let old = newest.changing.insert((frame.kind, frame.id), (frame, body));
            newest.fixed = newest.fixed + rooms(&frame) - old.map_or(0, |(old, _)| rooms(&old));
        }
        true
    }

    /// Adds a sealed block. With `lent`, its parts go from those offsets of that file to the pipe with no copy.
    pub fn add_block(&mut self, frame: &Frame, parts: &[&[u8]], lent: Option<(&File, &[u64])>) -> bool {
        if self.sink.end - self.copied_at >= COPIES_APART {
            self.copy_descriptions();
        }
        self.admit(frame.span())
            && self.in_each(|sink| match lent {
                Some((memory, offsets)) => sink.lend(frame, memory, offsets),
                None => sink.append(frame, parts),
            })
    }

    /// Adds a block with no words, even if the recording has stopped.
    pub fn add_tally(&mut self, frame: Frame) {
        let frame = seal(Frame { sequence: self.next_sequence(), ..frame }, &[]);
        if self.is_writable() && self.allowed(ENDING) >= frame.span() {
            self.in_each(|sink| sink.append(&frame, &[]));
        }
    }

    /// A stream cannot take back half a frame.
    fn is_writable(&self) -> bool {
        !self.sink.is_stream || self.stopped != Some(Stop::WriteFailed)
    }

    fn copy_descriptions(&mut self) {
        for (frame, body) in std::mem::take(&mut self.sink.single) {
            let room = self.allowed(LAST_WORDS).min(self.spare_space().unwrap_or(u64::MAX));
            if self.stopped.is_none() && room >= frame.span() && self.sink.append(&frame, &[&body]).is_err() {
                self.stopped = Some(Stop::WriteFailed);
            }
        }
        self.copied_at = self.sink.end;
    }

    /// Saves the clock and the counts from the header of the rings, and `total`, the events of all rings.
    ///
    /// A change of the clock also goes among the frames, where a stream needs it and damage to the start cannot reach
    /// it. So does any other change, if it is `due`.
    pub fn save_state(&mut self, rings: &Header, total: u64, due: bool) {
        let copy = |field: &AtomicU64| AtomicU64::new(field.load(Relaxed));
        let mut header = Header {
            machine: rings.machine.load(Relaxed).into(),
            clock: rings.clock.load(Relaxed).into(),
            call_cost: rings.call_cost.each_ref().map(|part| part.load(Relaxed).into()),
            start_ticks: copy(&rings.start_ticks),
            start_ns: copy(&rings.start_ns),
            tick_length: copy(&rings.tick_length),
            measured_over: copy(&rings.measured_over),
            lost: copy(&rings.lost),
            untimed: copy(&rings.untimed),
            stopped: self.stopped.map_or(0, |stop| stop as u32).into(),
            snapshots: self.snapshots.map(AtomicU64::new),
            lossy: rings.lossy,
            ..Header::new(layout::FRAMES)
        };
        let header = &*header.as_mut_bytes();
        let compared = if due && self.sink.is_stream { header.len() } else { std::mem::offset_of!(Header, lost) };
        if self.appended.get(..compared) != header.get(..compared) {
            let (frame, body) = pack_state(self.next_sequence(), &State { total, ..State::default() }, header);
            self.appended = header.to_vec();
            if self.admit(frame.span()) {
                self.in_each(|sink| sink.append(&frame, &[&body]));
            }
        }
        let state = State { total, index: self.sink.index, end: self.sink.end };
        if (&self.state.0, &self.state.1[..]) != (&state, header) {
            self.state = (state, header.to_vec());
            self.rewrite_start();
        }
    }

    fn rewrite_start(&mut self) {
        let start = start_with(&pack_state(self.next_sequence(), &self.state.0, &self.state.1));
        if !self.sink.is_stream && self.sink.file.write_all_at(&start, 0).is_err() {
            self.stopped.get_or_insert(Stop::WriteFailed);
        }
    }

    /// Once the last state is saved.
    pub fn finish(&mut self) {
        self.copy_descriptions();
        let (frame, body) = pack_state(self.next_sequence(), &self.state.0, &self.state.1);
        if self.is_writable() && self.allowed(FRAME_SIZE + size_of::<Entry>() as u64) >= frame.span() {
            let finished = self.sink.append(&frame, &[&body]).and_then(|()| self.sink.finish());
            self.stopped = self.stopped.or(finished.err().map(|_| Stop::WriteFailed));
        }
        (self.state.0.index, self.state.0.end) = (self.sink.index, self.sink.end);
        self.rewrite_start();
    }
}
