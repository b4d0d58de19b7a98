//! Keeps the last snapshot of each instance in the recording, by the same protocol as in a file of rings.

use super::output::Output;
use crate::Error;
use crate::snapshot::{self, Snapshot};
use crate::stream::Stream;
use elftrace_format::ring::{PAGES_OFFSET, RingHeader};
use elftrace_format::trace::{CHUNK_SIZE, Chunk, Header, kind};
use std::fs::File;
use std::io;
use std::sync::atomic::Ordering::Acquire;
use zerocopy::IntoBytes;

/// A chunk in the recording, and the snapshot that it is part of.
struct Room {
    offset: u64,
    size: usize,
    instance: u32,
    number: u32,
}

#[derive(Default)]
pub struct Snapshots {
    rooms: Vec<Room>,
}

impl Snapshots {
    /// Saves those in `rings` that are new. The recording's header must be written before the next call.
    pub fn save(&mut self, rings: &File, header: &Header, output: &mut Output, attempts: u32) -> Result<(), Error> {
        for (index, place) in header.snapshots.iter().enumerate() {
            let (word, saved) = (place.load(Acquire), output.snapshots[index]);
            let instance = (word >> 32) as u32;
            if word == 0 {
                output.snapshots[index] = 0;
            } else if word != saved && output.stopped.is_none() {
                let snapshot = match snapshot::read_within(rings, instance, true, attempts) {
                    Ok(None) | Err(Error::SnapshotChanges) => continue,
                    Ok(Some(snapshot)) => snapshot,
                    Err(error) => return Err(error),
                };
                if self.store(rings, instance, &snapshot, output)? {
                    output.snapshots[index] = u64::from(instance) << 32 | u64::from(snapshot.number);
                }
            }
        }
        Ok(())
    }

    /// Returns false if the recording has no room for all of it.
    fn store(&mut self, rings: &File, instance: u32, snapshot: &Snapshot, output: &mut Output) -> io::Result<bool> {
        let (number, shown) = (snapshot.number, output.snapshots.map(|word| word as u32));
        for stream in &snapshot.streams {
            let mut body = as_ring(rings, stream, number)?;
            let is_free = |room: &&mut Room| room.number != number && !shown.contains(&room.number);
            let fitting = self.rooms.iter_mut().filter(|room| room.instance == instance && room.size >= body.len());
            if let Some(room) = fitting.filter(is_free).min_by_key(|room| room.size) {
                room.number = number;
                if !output.overwrite(room.offset + CHUNK_SIZE, &body) {
                    return Ok(false);
                }
            } else {
                // With room to grow, so that a ring which is filling leaves few chunks behind.
                body.resize(body.len().next_multiple_of(body.len().next_power_of_two() / 4), 0);
                let chunk = Chunk { kind: kind::SNAPSHOT, instance, ..Chunk::default() };
                let Some(offset) = output.add(&chunk, &body) else { return Ok(false) };
                self.rooms.push(Room { offset, size: body.len(), instance, number });
            }
        }
        Ok(true)
    }
}

/// The body of a chunk with a page for each block of `stream`.
fn as_ring(rings: &File, stream: &Stream, number: u32) -> io::Result<Vec<u8>> {
    let (mut blocks, mut block) = (Vec::new(), Vec::new());
    while stream.read(rings, blocks.len(), &mut block)? {
        blocks.push(std::mem::take(&mut block));
    }
    let (pages, page_words) = (blocks.len() as u64, 2 + blocks.iter().map(Vec::len).max().unwrap_or(0));
    let mut header = RingHeader {
        page_words: page_words as u64,
        pages: pages.into(),
        newest: pages.into(),
        snapshot: number.into(),
        ..RingHeader::default()
    };
    let mut body = header.as_mut_bytes().to_vec();
    body.resize((PAGES_OFFSET - CHUNK_SIZE) as usize, 0);
    for (page, mut words) in (1..=pages).zip(blocks) {
        words.insert(0, page);
        words.resize(page_words, 0);
        body.extend(words.as_bytes());
    }
    Ok(body)
}
