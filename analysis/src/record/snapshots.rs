//! Keeps the last snapshot of each instance in the recording.

use super::output::Output;
use crate::Error;
use crate::recording::columns::Encoder;
use crate::recording::frames::seal;
use crate::snapshot::{self, Snapshot};
use elftrace_format::recording::{Frame, encoding};
use elftrace_format::trace::{Chunk, Header, kind};
use std::fs::File;
use std::io;
use std::sync::atomic::Ordering::Acquire;
use zerocopy::IntoBytes;

/// A block is ended once it has this many words.
const BLOCK_WORDS: usize = 8 << 10;

/// Saves those in `rings` that are new.
pub fn save(
    rings: &File,
    header: &Header,
    output: &mut Output,
    encoder: &mut Encoder,
    attempts: u32,
) -> Result<(), Error> {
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
            let chunk = Chunk { kind: kind::SNAPSHOT, instance, id: instance.into(), ..Chunk::default() };
            let body = as_frames(rings, &snapshot, encoder)?;
            if body.len() <= crate::limits::MAX_BODY as usize && output.replace(&chunk, &body) {
                output.snapshots[index] = u64::from(instance) << 32 | u64::from(snapshot.number);
            }
        }
    }
    Ok(())
}

fn as_frames(rings: &File, snapshot: &Snapshot, encoder: &mut Encoder) -> io::Result<Vec<u8>> {
    let (mut frames, mut words, mut body) = (Vec::new(), Vec::new(), Vec::new());
    for (id, stream) in (0..).zip(&snapshot.streams) {
        let (mut cursor, mut goes_on) = (stream.cursor(rings, 0), true);
        while goes_on {
            let mut len = 0;
            while goes_on && len < BLOCK_WORDS {
                goes_on = cursor.next(&mut words)?;
                encoder.push(&words, |_| {});
                len += words.len();
            }
            encoder.finish(&mut body)?;
            let frame = Frame { kind: kind::WORDS, encoding: encoding::COLUMNS, id, ..Frame::default() };
            frames.extend(seal(frame, &[&body]).as_bytes().iter().chain(&body));
        }
    }
    Ok(frames)
}
