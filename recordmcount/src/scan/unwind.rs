//! The code ranges in `.eh_frame`, which outlive stripping.

use super::Image;
use super::tables::Tables;
use crate::LinkAddr;
use crate::arch::Meaning;
use crate::elf::{Relocation, Section};

/// The start and size of each range. Unwind data only adds to the symbols, so a part that makes no sense is left out.
pub fn ranges(image: &Image, tables: &Tables) -> Vec<(LinkAddr, u64)> {
    let sections = &image.elf.sections;
    if image.elf.is_object() {
        let of_section = |(index, relocations): &(usize, Vec<_>)| unlinked(image, &sections[*index], relocations);
        tables.unwind_relocations.iter().flat_map(of_section).collect()
    } else {
        image.frames.ranges().collect()
    }
}

/// In an object, an FDE's start is a relocation against a local symbol in code, and its size is the next field.
fn unlinked(image: &Image, section: &Section, relocations: &[Relocation]) -> Vec<(LinkAddr, u64)> {
    let range = |relocation: &Relocation| {
        let is_start = image.arch.relocation_meaning(relocation.kind) == Meaning::Distance
            && image.symbol_of(relocation)?.is_local();
        let size = section.data.get(usize::try_from(relocation.offset).ok()?..)?.get(size_of::<u32>()..)?;
        is_start.then_some((image.target_of(relocation)?, image.elf.encoding.read_u32(size)?.into()))
    };
    relocations.iter().filter_map(range).collect()
}
