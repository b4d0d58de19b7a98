//! The machine code that is written at run time: jumps over sites, stubs and thunks.

use super::PAGE;
use super::assembly::{self, FRAMED_BYTES, FRAMED_SLOT, OTHER_BYTES, STUB_BYTES};
use crate::arch::Routine;
use crate::sys;
use crate::thunks::{self, Link};
use core::mem::offset_of;
use elftrace_format::control::Edit;
use elftrace_format::sites::Patch;

pub const THUNK_SIZE: usize = 32;
/// Where in a thunk its call returns to.
pub const THUNK_RETURN: usize = 6;
/// The address in a thunk that stands for its second frame. No code is there.
pub const SECOND_FRAME: usize = 30;
/// Ends each thunk, so that a runtime also knows those of the other modules' runtimes.
const THUNK_SIGNATURE: [u8; 4] = *b"\xccelf";

pub const JUMP_SIZE: usize = 5;

const ADDR32: u8 = 0x67;
const CALL: u8 = 0xe8;
const JMP: u8 = 0xe9;
const JMP_SHORT: u8 = 0xeb;
const INT3: u8 = 0xcc;
/// `push %rbp; mov %rsp,%rbp`
const FRAME: [u8; 4] = [0x55, 0x48, 0x89, 0xe5];

/// Instructions, put together for a known address.
struct Code {
    address: usize,
    len: usize,
    bytes: [u8; 32],
}

impl Code {
    fn at(address: usize) -> Self {
        Self { address, len: 0, bytes: [INT3; 32] }
    }

    #[inline(always)]
    fn put(mut self, bytes: &[u8]) -> Self {
        self.bytes[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
        self
    }

    /// An instruction that ends in the distance to `target`. `None` if that is too far.
    #[inline(always)]
    fn to(self, opcode: &[u8], target: usize) -> Option<Self> {
        let end = self.address + self.len + opcode.len() + 4;
        let distance = i32::try_from(target.wrapping_sub(end) as isize).ok()?;
        Some(self.put(opcode).put(&distance.to_le_bytes()))
    }
}

/// The thunk for `address`. `thunks.s` describes it to unwinders, and `events.s` takes over from it.
pub fn thunk(address: usize, exit_routine: usize) -> [u8; THUNK_SIZE] {
    let link = address + thunks::BYTES;
    let code = || {
        Code::at(address)
            .to(&[0xff, 0x15], link + offset_of!(Link, body))? // call *body(%rip)
            .to(&[0xff, 0x35], link + offset_of!(Link, return_address))? // push return_address(%rip)
            .put(&[0x48, 0x89, 0x74, 0x24, -32i8 as u8]) // mov %rsi,-32(%rsp)
            .to(&[0x8b, 0x35], link + offset_of!(Link, exit))? // mov exit(%rip),%esi
            .to(&[JMP], exit_routine)
    };
    // The thunks, their links and the routine are in one file, whose parts reach each other.
    code().unwrap().put(&THUNK_SIGNATURE).bytes
}

/// The link of the thunk whose call returns to `address`. A function that has such a return address was reached by a
/// tail call from a traced one.
///
/// # Safety
/// `address` is in readable code.
#[inline]
pub unsafe fn link_of_thunk_return(address: usize) -> Option<*const Link> {
    // SAFETY: an aligned block lies in the same page as the address.
    let code = (address % THUNK_SIZE == THUNK_RETURN)
        .then(|| unsafe { &*((address - THUNK_RETURN) as *const [u8; THUNK_SIZE]) })?;
    let body = address.wrapping_add_signed(i32::from_le_bytes([code[2], code[3], code[4], code[5]]) as isize);
    (code.starts_with(&[0xff, 0x15]) && code.ends_with(&THUNK_SIGNATURE))
        .then(|| (body - offset_of!(Link, body)) as *const Link)
}

/// Whether someone else has put a breakpoint or a jump at the start of `code`.
pub fn looks_patched(code: &[u8]) -> bool {
    matches!(code.first(), Some(&(INT3 | JMP)))
}

fn edit(code: Code) -> Edit {
    let bytes = core::array::from_fn(|index| if index < code.len { code.bytes[index] } else { 0 });
    Edit { address: code.address as u64, len: code.len as u8, flags: 0, bytes }
}

/// The bytes that [`jump`] writes at the site, and in the padding.
pub fn jump_sizes(patch: &Patch) -> (usize, Option<usize>) {
    if patch.hop != 0 { (2, Some(JUMP_SIZE)) } else { (JUMP_SIZE + usize::from(patch.flags & Patch::CALL != 0), None) }
}

/// The edits that send the site at `at` to the stub with that number: the one in the padding, and the one at the site.
#[inline]
pub fn jump(at: usize, patch: &Patch, stub: u32) -> Option<[Option<Edit>; 2]> {
    let stub = assembly::stub_areas()[0] + stub.saturating_sub(1) as usize * STUB_ALIGN;
    let far = |opcode: &[u8]| Code::at(at.wrapping_add_signed(patch.hop_distance())).to(opcode, stub).map(edit);
    match (patch.flags & Patch::CALL != 0, patch.hop, patch.len) {
        // The prefix does nothing, and keeps the return address where it was.
        (true, 0, 6) => Some([None, Some(far(&[ADDR32, CALL])?)]),
        (false, 0, 5..) => Some([None, Some(far(&[JMP])?)]),
        (false, 1.., 2..) => {
            let short = Code::at(at).put(&[JMP_SHORT, i8::try_from(patch.hop_distance() - 2).ok()? as u8]);
            Some([Some(far(&[JMP])?), Some(edit(short))])
        }
        _ => None,
    }
}

/// A part of the runtime's `.bss` that is being filled with code.
struct Area {
    start: usize,
    size: usize,
    used: usize,
    /// This much is executable. What is added to its last page goes to a copy, which then takes the page's place.
    sealed: usize,
    copy: Option<usize>,
}

impl Area {
    /// Adds the code that `make` gives for the next multiple of `align`, and returns its address.
    fn add(&mut self, align: usize, make: impl FnOnce(Code) -> Option<Code>) -> Option<usize> {
        const BATCH: usize = 16 * PAGE;
        let mut offset = self.used.next_multiple_of(align);
        if offset < self.sealed && offset + size_of::<[u8; 32]>() > self.sealed {
            offset = self.sealed;
        }
        let code = make(Code::at(self.start + offset)).filter(|code| offset + code.bytes.len() <= self.size)?;
        if offset.is_multiple_of(BATCH) && offset > 0 {
            let _ = sys::populate(code.address, BATCH);
        }
        let place = if offset < self.sealed { self.last_page_copy()? + offset % PAGE } else { code.address };
        // SAFETY: within the copy, or within the part of the area that is still writable.
        unsafe { (place as *mut [u8; 32]).write(code.bytes) };
        self.used = offset + code.len;
        Some(code.address)
    }

    fn last_page_copy(&mut self) -> Option<usize> {
        if self.copy.is_none() {
            let copy = *self.copy.insert(sys::reserve(PAGE).ok()?);
            // SAFETY: two pages, one of them new.
            unsafe { (copy as *mut [u8; PAGE]).copy_from((self.start + self.sealed - PAGE) as _, 1) };
        }
        self.copy
    }

    fn seal(&mut self) -> sys::Result<()> {
        // SAFETY: all code is written, and the copy has all that the page has, so a thread in it notices nothing.
        unsafe {
            if let Some(copy) = self.copy {
                sys::make_executable(copy, PAGE)?;
                sys::move_page(copy, self.start + self.sealed - PAGE)?;
                self.copy = None;
            }
            if self.used > self.sealed {
                sys::make_executable(self.start + self.sealed, self.used - self.sealed)?;
                self.sealed = self.used.next_multiple_of(PAGE);
            }
        }
        Ok(())
    }
}

const STUB_ALIGN: usize = 16;

/// The stubs of all sites, and their copies of moved instructions. The areas differ in what unwinders are told.
pub struct Stubs {
    stubs: Area,
    /// Moved instructions that start by making a frame.
    framed: Area,
    other: Area,
}

impl Stubs {
    pub fn new() -> Self {
        let [stubs, framed, other] = assembly::stub_areas();
        let area = |start, size| Area { start, size, used: 0, sealed: 0, copy: None };
        Self { stubs: area(stubs, STUB_BYTES), framed: area(framed, FRAMED_BYTES), other: area(other, OTHER_BYTES) }
    }

    /// Returns the address of code that runs `moved`, then that at `resume`.
    pub fn add_body(&mut self, moved: &[u8], resume: usize) -> Option<usize> {
        let area = if moved.starts_with(&FRAME) { &mut self.framed } else { &mut self.other };
        if moved.is_empty() { Some(resume) } else { area.add(FRAMED_SLOT, |code| code.put(moved).to(&[JMP], resume)) }
    }

    /// Adds a stub for site `number`, and returns the stub's own number, which is never 0.
    pub fn add(&mut self, number: u32, routine: Routine, body: usize) -> Option<u32> {
        let target = assembly::routine(routine);
        let stub = self.stubs.add(STUB_ALIGN, |code| match routine {
            // movl $number,-16(%rsp); call routine; jmp body
            Routine::Count | Routine::Call => code
                .put(&[0xc7, 0x44, 0x24, -16i8 as u8])
                .put(&number.to_le_bytes())
                .to(&[CALL], target)?
                .to(&[JMP], body),
            // movl $number,-8(%rsp); jmp routine
            _ => code.put(&[0xc7, 0x44, 0x24, -8i8 as u8]).put(&number.to_le_bytes()).to(&[JMP], target),
        })?;
        Some(1 + ((stub - self.stubs.start) / STUB_ALIGN) as u32)
    }

    pub fn seal(&mut self) -> sys::Result<()> {
        [&mut self.stubs, &mut self.framed, &mut self.other].into_iter().try_for_each(Area::seal)
    }
}
