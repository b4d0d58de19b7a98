//! Turns sites on: a stub for each, then a jump to it over the site's NOP.
//!
//! No page is ever both writable and executable. All that could be refused is tried before the program's code changes.

use crate::arch::{self, Edit, PAGE, Routine, Stubs};
use crate::array::Array;
use crate::loaded::Loaded;
use crate::sys::{self, Errno, File, Result};
use core::ops::Range;
use elftrace_format::sites::{self, Header, MAX_MOVED};
use linux_raw_sys::elf::{PF_W, PF_X, PT_LOAD};
use linux_raw_sys::errno::ENOEXEC;
use linux_raw_sys::general::{O_WRONLY, PROT_EXEC, PROT_READ, PROT_WRITE};

/// Why a selected site stays off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeftOff {
    /// The code is not what the table expects.
    Changed,
    NoRoom,
}

/// An executable segment, and how it is protected.
#[derive(Clone, Copy)]
struct Segment {
    start: usize,
    end: usize,
    protection: u32,
}

pub struct Plan {
    segments: Array<Segment>,
    stubs: Stubs,
    edits: Array<Edit>,
}

impl Plan {
    /// For up to `sites` sites of the file whose ELF header is at `elf_header`.
    pub fn new(elf_header: usize, sites: usize) -> Result<Self> {
        Ok(Self { segments: code_segments(elf_header)?, stubs: Stubs::new(), edits: Array::new(2 * sites)? })
    }

    /// Plans to send site `number`, the function at `entry`, to `routine`. Returns where its body goes on.
    pub fn add(
        &mut self,
        number: u32,
        entry: usize,
        header: &Header,
        routine: Routine,
    ) -> core::result::Result<usize, LeftOff> {
        let patch = &header.patch;
        let at = entry.wrapping_add(patch.offset.into());
        let is_code = |start: usize, len: usize| {
            self.segments.iter().any(|segment| segment.start <= start && len <= segment.end.saturating_sub(start))
        };
        let far_jump = at.wrapping_add_signed(patch.hop_distance());
        if !is_code(at, patch.len.into())
            || !is_code(far_jump, arch::JUMP_SIZE)
            || patch.moved > MAX_MOVED.min(patch.len)
        {
            return Err(LeftOff::Changed);
        }
        // SAFETY: within a segment of code, as just checked.
        let code = unsafe { core::slice::from_raw_parts(at as *const u8, patch.len.into()) };
        let intact = match code.get(..patch.checked.into()) {
            Some([]) => !arch::looks_patched(code),
            known => known.is_some_and(|known| sites::checksum(known) == patch.check),
        };
        if !intact {
            return Err(LeftOff::Changed);
        }
        let resume = match header.body {
            0 => at + usize::from(patch.len),
            body => entry.wrapping_add_signed(body as isize),
        };
        let (stub, body) =
            self.stubs.add(number, routine, &code[..patch.moved.into()], resume).ok_or(LeftOff::NoRoom)?;
        let edits = arch::jump(at, patch, stub).ok_or(LeftOff::NoRoom)?;
        edits.into_iter().flatten().for_each(|edit| self.edits.push(edit));
        Ok(body)
    }

    pub fn is_empty(&self) -> bool {
        self.edits.is_empty()
    }

    /// Signals are blocked. `may_be_running` says that other threads could be in this file's code.
    pub fn apply(self, may_be_running: bool) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        self.stubs.seal()?;
        if may_be_running {
            // They would fault on a page that is not executable for a moment. A debugger's way in leaves it so.
            let memory = File::open(c"/proc/self/mem", O_WRONLY)?;
            return self.edits.iter().try_for_each(|edit| memory.write(edit.bytes(), edit.address as u64));
        }
        // A policy that lets code be made writable, and then not executable again, would kill the program.
        arch::try_edit_spare_page()?;
        let editor = arch::editor_page();
        for segment in self.segments.iter() {
            for part in [segment.start..segment.end.min(editor), segment.start.max(editor + PAGE)..segment.end] {
                if let Some(pages) = self.pages_edited(part) {
                    // SAFETY: the pages are code that no thread is running, and do not hold the editor.
                    unsafe { arch::edit_code(pages, segment.protection, &self.edits) }?;
                }
            }
        }
        Ok(())
    }

    fn pages_edited(&self, within: Range<usize>) -> Option<Range<usize>> {
        let edits = self.edits.iter().filter(|edit| within.contains(&edit.address));
        let first = edits.clone().map(|edit| edit.address).min()?;
        let end = edits.map(|edit| edit.address + edit.bytes().len()).max()?;
        Some(first / PAGE * PAGE..end.next_multiple_of(PAGE))
    }
}

pub fn has_other_threads() -> bool {
    // A directory has two links, and one more for each directory in it.
    sys::status(c"/proc/self/task").is_ok_and(|status| status.links > 3)
}

fn code_segments(elf_header: usize) -> Result<Array<Segment>> {
    let Loaded { headers, bias } = Loaded::at(elf_header).ok_or(Errno(ENOEXEC))?;
    let mut segments = Array::new(headers.len())?;
    for header in headers.iter().filter(|header| header.p_type == PT_LOAD && header.p_flags & PF_X != 0) {
        let start = bias.wrapping_add(header.p_vaddr);
        let protection = PROT_READ | PROT_EXEC | if header.p_flags & PF_W != 0 { PROT_WRITE } else { 0 };
        segments.push(Segment { start, end: start + header.p_memsz, protection });
    }
    Ok(segments)
}
