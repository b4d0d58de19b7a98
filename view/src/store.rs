//! The summary's temporary files. They have no names, so nobody else can open them, and they go with the process.

use crate::IsWanted;
use crate::span::Span;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::FileExt;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

const SPANS_IN_BLOCK: usize = 1024;

/// Lists of spans that grow side by side in one file.
pub struct Shelves {
    file: File,
    size: u64,
    shelves: Vec<Shelf>,
}

#[derive(Default)]
struct Shelf {
    blocks: Vec<Block>,
    /// Too few for a block yet.
    rest: Vec<Span>,
}

/// Spans come nearly in the order of time, so a block's time is short.
struct Block {
    offset: u64,
    start: u64,
    end: u64,
}

impl Shelves {
    pub fn new(count: usize) -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile()?, size: 0, shelves: (0..count).map(|_| Shelf::default()).collect() })
    }

    pub fn push(&mut self, shelf: usize, span: Span) -> io::Result<()> {
        let Shelf { blocks, rest } = &mut self.shelves[shelf];
        rest.push(span);
        if rest.len() == SPANS_IN_BLOCK {
            self.file.write_all_at(rest.as_bytes(), self.size)?;
            let (start, end) =
                rest.iter().fold((u64::MAX, 0), |(start, end), it| (it.start.min(start), it.end.max(end)));
            blocks.push(Block { offset: self.size, start, end });
            self.size += rest.as_bytes().len() as u64;
            rest.clear();
        }
        Ok(())
    }

    /// Hands over those that overlap the ticks `from..=to`.
    pub fn read(&self, shelf: usize, from: u64, to: u64, take: &mut impl FnMut(&Span)) -> io::Result<()> {
        let (Shelf { blocks, rest }, mut spans) = (&self.shelves[shelf], Vec::new());
        for block in blocks.iter().filter(|block| block.start <= to && block.end >= from) {
            spans.resize(SPANS_IN_BLOCK, Span::default());
            self.file.read_exact_at(spans.as_mut_bytes(), block.offset)?;
            spans.iter().filter(|span| span.overlaps(from, to)).for_each(&mut *take);
        }
        rest.iter().filter(|span| span.overlaps(from, to)).for_each(take);
        Ok(())
    }
}

/// Comes before a marker's text.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Marker {
    pub ticks: u64,
    pub thread: u32,
    size: u32,
}

/// Every marker with its text. Readers see them after [`Self::flush`].
pub struct Markers {
    file: BufWriter<File>,
    size: u64,
}

/// Reads without the file's own position, which all threads share.
struct Reader<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.offset).inspect(|&size| self.offset += size as u64)
    }
}

fn read_marker(from: &mut impl Read, text: &mut Vec<u8>) -> io::Result<Marker> {
    let mut marker = Marker::new_zeroed();
    from.read_exact(marker.as_mut_bytes())?;
    text.resize(marker.size as usize, 0);
    from.read_exact(text).map(|()| marker)
}

impl Markers {
    pub fn new() -> io::Result<Self> {
        Ok(Self { file: BufWriter::new(tempfile::tempfile()?), size: 0 })
    }

    /// Returns what [`Self::text`] finds it by.
    pub fn push(&mut self, ticks: u64, thread: u32, text: &[u8]) -> io::Result<u64> {
        let offset = self.size;
        self.file.write_all(Marker { ticks, thread, size: text.len() as u32 }.as_bytes())?;
        self.file.write_all(text)?;
        self.size += (size_of::<Marker>() + text.len()) as u64;
        Ok(offset)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }

    pub fn text(&self, offset: u64) -> io::Result<Vec<u8>> {
        let mut text = Vec::new();
        read_marker(&mut Reader { file: self.file.get_ref(), offset }, &mut text).map(|_| text)
    }

    /// Up to `limit` of those whose text is `meant`.
    pub fn find(
        &self,
        meant: impl Fn(&[u8]) -> bool,
        limit: usize,
        is_wanted: IsWanted,
    ) -> io::Result<Vec<(Marker, Vec<u8>)>> {
        let mut reader = BufReader::with_capacity(64 << 10, Reader { file: self.file.get_ref(), offset: 0 });
        let (mut found, mut text, mut offset) = (Vec::new(), Vec::new(), 0);
        while offset < self.size && found.len() < limit && is_wanted() {
            let marker = read_marker(&mut reader, &mut text)?;
            offset += (size_of::<Marker>() + text.len()) as u64;
            found.extend(meant(&text).then(|| (marker, text.clone())));
        }
        Ok(found)
    }
}
