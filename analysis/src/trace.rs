//! Opens a trace, and sorts its chunks.

use crate::Error;
use crate::image::Image;
use crate::limits::{self, MAX_BLOCK, MAX_CHUNKS};
use crate::mapped::Ring;
use crate::stream::Stream;
use crate::symbols::Symbols;
use elftrace_format::filter::{Settings, Text, clock};
use elftrace_format::trace::{self, CHUNK_ALIGN, CHUNK_SIZE, Chunk, Counters, HEADER_SIZE, Header, kind, layout};
use rustix::process::{Flock, FlockType, fcntl_getlk};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use zerocopy::{FromBytes, IntoBytes};

/// Which events of a trace to read. The default is those of the top instance.
#[derive(Clone, Debug, Default)]
pub struct Part {
    pub instance: Option<String>,
    /// Those of the last snapshot.
    pub snapshot: bool,
}

pub struct Trace {
    pub(crate) file: File,
    pub(crate) header: Header,
    pub(crate) symbols: Symbols,
    /// By ID.
    pub(crate) table_chunks: BTreeMap<u64, Placed>,
    pub(crate) streams: Vec<Stream>,
    /// What `profile` counted, by site number.
    pub(crate) counters: Vec<(Counters, Vec<u64>)>,
    pub(crate) filter: Vec<u8>,
    /// The last settings of each instance, by ID, and the ID of the one that is read.
    pub(crate) instances: BTreeMap<u32, Settings>,
    pub(crate) instance: u32,
    /// The bodies of the stack tracer's chunks.
    pub(crate) deepest_stacks: Vec<Vec<u8>>,
    /// Some process is still writing.
    pub(crate) live: bool,
    /// Where a recording stops making sense. What comes before is read.
    pub damaged_at: Option<u64>,
}

impl Trace {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::open_part(path, &Part::default())
    }

    pub fn open_part(path: &Path, part: &Part) -> Result<Self, Error> {
        // Opening a FIFO must not wait for a writer.
        let file = File::options().read(true).custom_flags(rustix::fs::OFlags::NONBLOCK.bits() as i32).open(path)?;
        let header = read_header(&file)?;
        let live = fcntl_getlk(&file, &Flock::from(FlockType::WriteLock)).is_ok_and(|holder| holder.is_some());
        let (chunks, damaged_at) = match header.layout {
            layout::RECORDING => consecutive_chunks(&file, header.end.load(Relaxed))?,
            _ => (
                linked_chunks(&file, header.last_chunk.load(Relaxed), 0)?
                    .into_iter()
                    .map(|chunk| (chunk.id, chunk))
                    .collect(),
                None,
            ),
        };
        let (symbols, table_chunks, streams, counters, filter, instances, deepest_stacks) = Default::default();
        let instance = Settings::new(part.instance.as_deref().unwrap_or_default().as_bytes()).id();
        let mut trace = Self {
            file,
            header,
            symbols,
            table_chunks,
            streams,
            counters,
            filter,
            instances,
            instance,
            deepest_stacks,
            live,
            damaged_at,
        };
        let mut recorded = BTreeMap::<u64, Vec<_>>::new();
        for (offset, chunk) in chunks {
            if chunk.instance != instance && matches!(chunk.kind, kind::WORDS | kind::RING | kind::COUNTERS) {
                continue;
            }
            if chunk.kind == kind::WORDS {
                recorded.entry(chunk.id).or_default().push(offset + CHUNK_SIZE..offset + CHUNK_SIZE + chunk.size);
            } else {
                trace.add(offset, &chunk)?.ok_or(Error::Damaged(offset))?;
            }
        }
        if let Some(name) = part.instance.clone().filter(|_| instance != 0 && !trace.instances.contains_key(&instance))
        {
            return Err(Error::NoInstance { name, known: trace.instance_names() });
        }
        trace.streams.extend(recorded.into_values().map(Stream::Recorded));
        trace.symbols.images.values_mut().for_each(Image::index);
        Ok(trace)
    }

    /// `None` if the chunk makes no sense.
    fn add(&mut self, offset: u64, chunk: &Chunk) -> Result<Option<()>, Error> {
        limits::check_size(chunk)?;
        let body = || read_body(&self.file, offset, chunk);
        Ok(match chunk.kind {
            kind::FILTER => {
                self.filter = body()?;
                Some(())
            }
            kind::TABLE => {
                self.table_chunks.insert(chunk.id, (offset, *chunk));
                self.symbols.add_table(chunk.id, &body()?)?
            }
            kind::SETTINGS => Settings::read_from_prefix(&body()?)
                .ok()
                .map(|(settings, _)| _ = self.instances.insert(chunk.instance, settings)),
            kind::DEEPEST_STACK => {
                self.deepest_stacks.push(body()?);
                Some(())
            }
            kind::IMAGE => self.symbols.add_image(chunk.id, &body()?),
            kind::MODULE => self.symbols.add_module(&body()?),
            kind::RING if offset == chunk.id => {
                Ring::map(&self.file, chunk, false)?.map(|ring| self.streams.push(Stream::of(ring, self.live)))
            }
            kind::COUNTERS => Counters::read_from_prefix(&body()?).ok().map(|(counters, counts)| {
                self.counters
                    .push((counters, counts.as_chunks().0.iter().map(|count| u64::from_ne_bytes(*count)).collect()));
            }),
            _ => Some(()),
        })
    }

    pub fn instance_names(&self) -> Vec<String> {
        let named = self.instances.values().filter(|settings| !settings.name().is_empty());
        named.map(|settings| Text(settings.name()).to_string()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Those of the instance that is read.
    pub(crate) fn settings(&self) -> Settings {
        self.instances.get(&self.instance).copied().unwrap_or_else(|| Settings::new(b""))
    }

    /// False for the `counter` clock, which gives only order.
    pub(crate) fn has_time(&self) -> bool {
        self.header.clock.load(Relaxed) != clock::COUNTER
    }

    /// The nanoseconds that some ticks take.
    pub(crate) fn duration(&self, ticks: u64) -> u64 {
        let length = if self.has_time() { self.header.tick_length.load(Relaxed) } else { 0 };
        ((u128::from(ticks) * u128::from(length)) >> 32) as u64
    }

    /// `CLOCK_MONOTONIC` at a reading of the clock.
    pub(crate) fn time(&self, ticks: u64) -> u64 {
        let since_start = self.duration(ticks.saturating_sub(self.header.start_ticks.load(Relaxed)));
        self.header.start_ns.load(Relaxed).saturating_add(since_start)
    }
}

fn read_value<T: FromBytes + IntoBytes>(file: &File, offset: u64) -> io::Result<T> {
    let mut value = T::new_zeroed();
    file.read_exact_at(value.as_mut_bytes(), offset).map(|()| value)
}

pub(crate) fn read_body(file: &File, offset: u64, chunk: &Chunk) -> io::Result<Vec<u8>> {
    let mut body = Vec::new();
    body.try_reserve_exact(chunk.size as usize)?;
    body.resize(chunk.size as usize, 0);
    file.read_exact_at(&mut body, offset + CHUNK_SIZE).map(|()| body)
}

/// Whether `file` starts as a trace of any version does.
pub(crate) fn has_magic(file: &File) -> io::Result<bool> {
    match read_value::<[u8; 8]>(file, 0) {
        Err(error) if matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::NotSeekable) => Ok(false),
        start => Ok(trace::MAGIC == start?),
    }
}

fn read_header(file: &File) -> Result<Header, Error> {
    if !has_magic(file)? {
        return Err(Error::NotATrace);
    }
    let header: Header = read_value(file, 0).or(Err(Error::Damaged(file.metadata()?.len())))?;
    match (header.byte_order, header.version, header.layout) {
        (order, ..) if order == trace::BYTE_ORDER.swap_bytes() => Err(Error::OtherByteOrder),
        (trace::BYTE_ORDER, version, _) if version > trace::VERSION => Err(Error::NewerFormat(version)),
        (trace::BYTE_ORDER, trace::VERSION, layout::RINGS | layout::DRAINED_RINGS | layout::RECORDING) => Ok(header),
        _ => Err(Error::Damaged(trace::MAGIC.len() as u64)),
    }
}

/// The chunk at `offset`, if all of it is within the file's `len` bytes.
fn whole_chunk(file: &File, offset: u64, len: u64) -> io::Result<Option<Chunk>> {
    let Some(room) = len.checked_sub(offset.saturating_add(CHUNK_SIZE)) else { return Ok(None) };
    let chunk: Chunk = read_value(file, offset)?;
    Ok((offset.is_multiple_of(CHUNK_ALIGN) && chunk.kind != 0 && chunk.size <= room).then_some(chunk))
}

/// The chunks of a file of rings that were linked in after `known`, up to `last`. Oldest first.
pub(crate) fn linked_chunks(file: &File, last: u64, known: u64) -> Result<Vec<Chunk>, Error> {
    let (len, mut chunks, mut seen) = (file.metadata()?.len(), Vec::new(), HashSet::new());
    let (mut offset, mut total) = (last, 0);
    while offset != known {
        let chunk = whole_chunk(file, offset, len)?.filter(|chunk| chunk.id == offset && seen.insert(offset));
        // Chunks do not overlap, which also bounds the work that a damaged file can ask for.
        let chunk = chunk.filter(|chunk| total + chunk.size <= len).ok_or(Error::Damaged(offset.min(len)))?;
        (offset, total) = (chunk.previous, total + chunk.size);
        chunks.push(chunk);
        limits::at_most(chunks.len() as u64, MAX_CHUNKS, "chunks or more")?;
    }
    chunks.reverse();
    Ok(chunks)
}

/// A chunk, and its offset.
type Placed = (u64, Chunk);

/// The chunks of a recording, and where they stop if that is before `end`. Past it, a write may have been cut short.
fn consecutive_chunks(file: &File, end: u64) -> Result<(Vec<Placed>, Option<u64>), Error> {
    let (len, mut chunks, mut offset) = (file.metadata()?.len(), Vec::new(), HEADER_SIZE);
    while let Some(chunk) =
        whole_chunk(file, offset, len)?.filter(|chunk| chunk.kind != kind::WORDS || chunk.size <= MAX_BLOCK)
    {
        chunks.push((offset, chunk));
        limits::at_most(chunks.len() as u64, MAX_CHUNKS, "chunks or more")?;
        offset = (offset + CHUNK_SIZE + chunk.size).next_multiple_of(CHUNK_ALIGN);
    }
    Ok((chunks, (offset < end).then_some(offset.min(len))))
}
