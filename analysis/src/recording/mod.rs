//! Reads a [recording in frames](elftrace_format::recording).
//!
//! Damage is never an error here. What fails its checksum is noted and left out, and its events count as lost.

mod blocks;
pub mod columns;
mod contents;
mod following;
pub mod frames;

pub use blocks::{Framed, Reader};
pub use elftrace_format::recording::VERSION;
pub use following::Following;
pub use frames::{Source, has_frames, unpack_block};

use crate::stream::{Blocks, Stream};
use crate::trace::{Part, changes, describes, read_value};
use crate::{Error, Trace, snapshot};
use contents::Contents;
use elftrace_format::recording::kind::STATE;
use elftrace_format::recording::{Entry, FRAME_SIZE, Frame, STATE_AT, State};
use elftrace_format::trace::{self, Chunk, Header, kind, layout};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use zerocopy::{FromBytes, IntoBytes};

/// How often a frame that `record` may be rewriting is read.
const LIVE_ATTEMPTS: usize = 8;

/// The bytes that a recording starts with.
pub fn start() -> [u8; STATE_AT as usize] {
    let mut header = Header { version: VERSION, ..Header::new(layout::FRAMES) };
    std::array::from_fn(|at| header.as_mut_bytes()[at])
}

fn attempts(source: &Source) -> std::ops::Range<usize> {
    0..if source.live { LIVE_ATTEMPTS } else { 1 }
}

fn first_state(source: &Source) -> Option<(u64, State, Header)> {
    let state = attempts(source).find_map(|_| source.state(STATE_AT));
    if read_value(&source.file, 0).ok() != Some(start()) || state.is_none() && !source.live {
        source.note_damage(0);
    }
    state
}

/// Fills in `trace`, of which only the file is known.
pub fn open(trace: &mut Trace, source: &Arc<Source>, part: &Part) -> Result<(), Error> {
    let first = first_state(source);
    let Contents { rings, others } = Contents::find(source, first.as_ref().map(|(_, state, _)| state))?;
    let offsets = |wanted: fn(u32) -> bool| others.iter().filter(move |it| wanted(it.kind)).map(|entry| entry.offset);
    let state_at = |offset| source.state(offset).or_else(|| (None, source.note_damage(offset)).0);
    let states = offsets(|kind| kind == STATE).filter_map(state_at).chain(first);
    // With no clock, every time would be wrong.
    let (_, state, header) = states.max_by_key(|state| state.0).ok_or(Error::Damaged(STATE_AT))?;
    trace.header = header;
    Descriptions::default().add(trace, source, offsets(describes).collect())?;
    trace.check_instance(part)?;

    let mut rooms = BTreeMap::<_, Vec<_>>::new();
    for &Entry { offset, kind, instance, id, .. } in &others {
        let is_wanted = match kind {
            kind::COUNTERS => instance == trace.instance && !part.snapshot,
            kind::SNAPSHOT => instance == trace.instance && part.snapshot,
            kind => changes(kind),
        };
        if is_wanted {
            rooms.entry((kind, id)).or_default().push(offset);
        }
    }
    let mut has_snapshot = false;
    for offsets in rooms.values() {
        match newest(source, offsets)? {
            Some((frame, body)) if frame.kind == kind::SNAPSHOT => {
                (trace.streams, has_snapshot) = (snapshot_in(&body), true)
            }
            Some((frame, body)) => _ = trace.add_body(0, &as_chunk(&frame), body)?,
            None => {}
        }
    }
    if part.snapshot {
        let is_there = has_snapshot && snapshot::number(&trace.header, trace.instance) != 0;
        return if is_there { Ok(()) } else { Err(source.damaged_at().map_or(Error::NoSnapshot, Error::Damaged)) };
    }
    let placed = rings.values().fold(0u64, |sum, ring| sum.saturating_add(ring.total));
    trace.unplaced = trace.header.lost.load(Relaxed).saturating_add(state.total.saturating_sub(placed));
    for (id, ring) in rings.into_iter().filter(|(_, ring)| ring.instance == trace.instance) {
        let framed = Framed { source: source.clone(), id, runs: ring.runs.into(), total: ring.total };
        trace.streams.push(Stream::new(Blocks::Framed(framed)));
    }
    Ok(())
}

fn as_chunk(frame: &Frame) -> Chunk {
    Chunk { kind: frame.kind, instance: frame.instance, id: frame.id, ..Chunk::default() }
}

/// The intact frame with the highest sequence.
fn newest(source: &Source, offsets: &[u64]) -> Result<Option<(Frame, Vec<u8>)>, Error> {
    for _ in attempts(source) {
        let mut offsets = offsets.to_vec();
        offsets.sort_by_cached_key(|&offset| source.frame(offset).map_or(u64::MAX, |frame| frame.sequence));
        for offset in offsets.into_iter().rev() {
            match source.read(offset)? {
                None if source.live => {}
                None => source.note_damage(offset),
                found => return Ok(found),
            }
        }
    }
    Ok(None)
}

fn snapshot_in(mut body: &[u8]) -> Vec<Stream> {
    let mut rings = BTreeMap::<u64, Vec<_>>::new();
    while let Some(frame) = frames::parse(body) {
        let Some(whole) = body.split_off(..frame.span() as usize) else { break };
        rings.entry(frame.id).or_default().push((frame, whole[FRAME_SIZE as usize..].to_vec()));
    }
    rings.into_values().map(|blocks| Stream::new(Blocks::Packed(blocks))).collect()
}

/// The sequences of the descriptions that have been taken in.
#[derive(Default)]
struct Descriptions(HashSet<u64>);

impl Descriptions {
    /// Takes in the first intact copy of each frame at `offsets`, in the order in which they were made.
    fn add(&mut self, trace: &mut Trace, source: &Source, mut offsets: Vec<u64>) -> Result<(), Error> {
        let mut changed = BTreeSet::new();
        offsets.sort_by_cached_key(|&offset| source.frame(offset).map(|frame| frame.sequence));
        for offset in offsets {
            let Some((frame, body)) = source.read(offset)? else {
                source.note_damage(offset);
                continue;
            };
            if self.0.insert(frame.sequence) {
                let module = trace::Module::read_from_prefix(&body).ok().filter(|_| frame.kind == kind::MODULE);
                changed.extend(module.map(|(module, _)| module.image));
                if trace.add_body(offset, &as_chunk(&frame), body)?.is_none() {
                    source.note_damage(offset);
                }
            }
        }
        trace.index_images(changed);
        Ok(())
    }
}
