//! Turns a finished plan into bytes. Nothing is decided here.

use std::borrow::Cow;

use object::Endianness;
use object::write::elf::{Encoder, FileHeader, FileHeaderLayout, ProgramHeader, SectionHeader};

use crate::Error;

/// Bytes, and where in the output file they go.
pub struct Piece<'a> {
    pub offset: u64,
    pub bytes: Cow<'a, [u8]>,
}

/// The whole output, with every offset and address settled.
pub struct Plan<'a> {
    pub encoder: Encoder<Endianness>,
    pub header: FileHeader,
    pub layout: FileHeaderLayout,
    pub segments: Vec<ProgramHeader>,
    pub sections: Vec<SectionHeader>,
    /// Each is written over the earlier ones, and the headers over them all. What none covers is zero.
    pub pieces: Vec<Piece<'a>>,
}

pub fn write(plan: Plan) -> Result<Vec<u8>, Error> {
    let Plan { encoder, header, layout, segments, sections, mut pieces } = plan;
    let (mut front, mut section_table) = (Vec::new(), Vec::new());
    encoder.file_header(&mut front, &header, &layout).map_err(Error::damaged)?;
    segments.iter().for_each(|segment| encoder.program_header(&mut front, segment));
    sections.iter().for_each(|section| encoder.section_header(&mut section_table, section));
    pieces.push(Piece { offset: 0, bytes: front.into() });
    pieces.push(Piece { offset: layout.e_shoff, bytes: section_table.into() });

    let size = pieces.iter().map(|piece| piece.offset as usize + piece.bytes.len()).max().unwrap_or(0);
    let mut output = vec![0; size];
    for Piece { offset, bytes } in pieces {
        output[offset as usize..][..bytes.len()].copy_from_slice(&bytes);
    }
    Ok(output)
}
