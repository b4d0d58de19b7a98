//! Decides what the output holds. Above the program, which keeps every address of its code and data, come:
//!
//! ```text
//! R X  the runtime's code           \
//! R    its constants and descriptor  > unless the linker added a runtime
//! R W  its data                     /
//! R    loader tables that gave way, the site table, __mcount_loc, the merged unwind data
//! ```

use std::collections::HashSet;

use elftrace_format::descriptor::Descriptor;
use elftrace_format::sites;
use object::{Endian, elf};
use recordmcount::{LinkAddr, Scan};
use zerocopy::IntoBytes;

use crate::arch::Arch;
use crate::draft::Draft;
use crate::elf::Elf;
use crate::room::Room;
use crate::runtime::{Found, Image};
use crate::write::Plan;
use crate::{Error, profiler, symbols, unwind};

const MCOUNT_LOC: &str = "__mcount_loc";
/// How far a site's jump, and a record's pointer to its function, can reach.
const REACH: u64 = i32::MAX as u64;

/// Plans the rewrite of `program`, with the runtime that was `linked` into it or else with our own.
/// Returns `None` if the link left nothing to do.
pub fn plan<'a>(
    program: &'a Elf<'a>,
    arch: &dyn Arch,
    scan: &Scan,
    linked: Option<Found>,
) -> Result<Option<Plan<'a>>, Error> {
    let mut edits: Vec<_> = scan.edits.iter().map(|edit| (edit.address.0, &edit.bytes[..])).collect();
    edits.extend(profiler::disarm(program, arch)?);
    edits.retain(|&(address, bytes)| !program.bytes_at(address).is_some_and(|code| code.starts_with(bytes)));
    if linked.is_some() && edits.is_empty() && lists_every_site(program, scan) {
        return Ok(None);
    }

    let image = linked.is_none().then(|| Image::new(arch));
    let lacks_index = program.segment(elf::PT_GNU_EH_FRAME).is_none();
    let added_headers = 1 + image.as_ref().map_or(0, |image| image.segments().count() + usize::from(lacks_index));
    let room = Room::find(program, arch.page_size(), added_headers)?;
    let mut draft = Draft::new(program, arch.page_size(), room.shift);
    for (address, bytes) in edits {
        draft.patch(address, bytes)?;
    }
    room.clear(&mut draft);
    let embedded = image.as_ref().map(|image| image.embed(&mut draft)).transpose()?;

    draft.open_segment(elf::PF_R, draft.in_free_page(0));
    room.resettle(&mut draft)?;
    let table = add_site_table(&mut draft, scan)?;
    add_mcount_loc(&mut draft, scan);

    let runtime = linked.or(embedded.as_ref().map(|embedded| embedded.found)).expect("one or the other");
    let own_address = draft.sections[runtime.section].header.sh_addr;
    let distance = |address: u64| address.wrapping_sub(own_address) as i64;
    let table = &draft.sections[table].header;
    let mut descriptor = Descriptor { table: distance(table.sh_addr), table_size: table.sh_size, ..runtime.descriptor };
    if let Some((image, embedded)) = image.as_ref().zip(embedded.as_ref()) {
        unwind::merge(&mut draft, &image.file, embedded.bias)?;
        descriptor.program_entry = distance(program.header.e_entry);
        draft.entry = image.file.header.e_entry.wrapping_add(embedded.bias);
    }
    draft.sections[runtime.section].data = descriptor.as_bytes().to_vec().into();

    symbols::update(&mut draft, embedded.as_ref().map_or(&[], |embedded| &embedded.symbols))?;
    draft.finish().map(Some)
}

/// The functions that the table gathered by the linker lets a runtime turn on.
pub fn listed_sites(program: &Elf) -> HashSet<LinkAddr> {
    let Some(table) = program.section(sites::SECTION) else { return HashSet::new() };
    let records = sites::records(table.data).flatten().filter(|placed| placed.record.is_site());
    records.map(|placed| LinkAddr(placed.entry(table.header.sh_addr))).collect()
}

fn lists_every_site(program: &Elf, scan: &Scan) -> bool {
    let listed = listed_sites(program);
    scan.functions.iter().all(|function| function.site.is_err() || listed.contains(&function.address))
}

fn add_site_table(draft: &mut Draft, scan: &Scan) -> Result<usize, Error> {
    let address = draft.next_address(sites::ALIGN as u64);
    let mut table = Vec::new();
    for function in &scan.functions {
        let record = address + table.len() as u64;
        // The runtime lies between the two, so it is within reach too.
        if record.abs_diff(function.address.0) > REACH {
            return Err(Error::TooLarge);
        }
        function.write_record(LinkAddr(record), &mut table);
    }
    Ok(draft.add_table(sites::SECTION, sites::ALIGN as u64, table))
}

/// Nothing relocates this table, so it holds link addresses.
fn add_mcount_loc(draft: &mut Draft, scan: &Scan) {
    let encoder = draft.input.encoder;
    let mut table = Vec::new();
    for &LinkAddr(address) in &scan.locations {
        if encoder.is_64() {
            table.extend(encoder.endian().write_u64(address));
        } else {
            table.extend(encoder.endian().write_u32(address as u32));
        }
    }
    let index = draft.add_table(MCOUNT_LOC, encoder.address_size(), table);
    draft.sections[index].header.sh_entsize = encoder.address_size();
}
