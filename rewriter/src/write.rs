//! Turns a finished plan into bytes. Nothing is decided here.

use std::ops::Range;

use object::Endianness;
use object::write::elf::{Encoder, FileHeader, FileHeaderLayout, ProgramHeader, SectionHeader};

use crate::Error;

/// A range of the input that stays whole, and where in the output it goes.
pub struct Run {
    pub from: Range<u64>,
    pub to: u64,
}

/// New bytes, and where in the output they go.
pub struct Piece {
    pub offset: u64,
    pub bytes: Vec<u8>,
}

/// The whole output, with every offset and address settled.
pub struct Plan {
    pub encoder: Encoder<Endianness>,
    pub header: FileHeader,
    pub layout: FileHeaderLayout,
    pub segments: Vec<ProgramHeader>,
    pub sections: Vec<SectionHeader>,
    /// In the order of both files. None starts, in the output, before the one before it ends in the input.
    pub runs: [Run; 3],
    /// Each is written over the runs and the earlier ones, and the headers over them all. What none covers is zero.
    pub pieces: Vec<Piece>,
}

/// Turns `file` from the input into the output, so that a large one is in memory only once.
pub fn write(plan: Plan, mut file: Vec<u8>) -> Result<Vec<u8>, Error> {
    let Plan { encoder, header, layout, segments, sections, runs, mut pieces } = plan;
    let (mut front, mut section_table) = (Vec::new(), Vec::new());
    encoder.file_header(&mut front, &header, &layout).map_err(Error::damaged)?;
    segments.iter().for_each(|segment| encoder.program_header(&mut front, segment));
    sections.iter().for_each(|section| encoder.section_header(&mut section_table, section));
    pieces.push(Piece { offset: 0, bytes: front });
    pieces.push(Piece { offset: layout.e_shoff, bytes: section_table });

    let ends = pieces.iter().map(|piece| piece.offset + piece.bytes.len() as u64);
    let size = ends.chain(runs.iter().map(|run| run.to + (run.from.end - run.from.start))).max().unwrap_or(0) as usize;
    file.reserve_exact(size.saturating_sub(file.len()));
    file.resize(size.max(file.len()), 0);
    for Run { from, to } in runs.iter().rev().filter(|run| run.from.start != run.to) {
        file.copy_within(from.start as usize..from.end as usize, *to as usize);
    }
    file.truncate(size);
    let mut end = 0;
    for Run { from, to } in runs {
        file[end.min(to as usize)..to as usize].fill(0);
        end = (to + (from.end - from.start)) as usize;
    }
    for Piece { offset, bytes } in pieces {
        file[offset as usize..][..bytes.len()].copy_from_slice(&bytes);
    }
    Ok(file)
}
