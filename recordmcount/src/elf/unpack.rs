//! Compressed sections.

use std::borrow::Cow;
use std::io::Read;

use object::elf::{ELFCOMPRESS_ZLIB, ELFCOMPRESS_ZSTD, SHF_COMPRESSED};

use super::{Elf, Section};

/// A section may unpack to this many times its size. Real ones come to about 5.
const MAX_EXPANSION: usize = 256;

impl Elf<'_> {
    /// A section's content. `None` if it is damaged, or compressed in an unknown way.
    pub fn unpack<'a>(&self, section: &Section<'a>) -> Option<Cow<'a, [u8]>> {
        let (method, packed) = match section.data.strip_prefix(b"ZLIB") {
            _ if section.has(SHF_COMPRESSED) => {
                (self.encoding.read_u32(section.data)?, section.data.get(3 * self.encoding.word..)?)
            }
            Some(sized) if section.name.starts_with(b".zdebug") => (ELFCOMPRESS_ZLIB.0, sized.get(8..)?),
            _ => return Some(section.data.into()),
        };
        let limit = packed.len().saturating_mul(MAX_EXPANSION);
        if method == ELFCOMPRESS_ZLIB.0 {
            return miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(packed, limit).ok().map(Cow::Owned);
        }
        // Linkers that compress in parallel write a frame for each part.
        let (mut rest, mut content) = ((method == ELFCOMPRESS_ZSTD.0).then_some(packed)?, Vec::new());
        while !rest.is_empty() && content.len() < limit {
            let frame = ruzstd::decoding::StreamingDecoder::new(&mut rest).ok()?;
            frame.take((limit - content.len()) as u64).read_to_end(&mut content).ok()?;
        }
        Some(content.into())
    }
}
