//! The machine code that is written at run time: jumps over sites, stubs and thunks.

use super::PAGE;
use super::assembly::{self, FRAMED_BYTES, FRAMED_SLOT, OTHER_BYTES, STUB_BYTES};
use crate::arch::Routine;
use crate::sys;
use crate::thunks::{self, Link};
use core::mem::offset_of;
use elftrace_format::sites::Patch;

pub const THUNK_SIZE: usize = 32;
/// Where in a thunk its call returns to.
const THUNK_RETURN: usize = 6;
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

/// Whether a function that has this return address was reached by a tail call from a traced one.
///
/// # Safety
/// `address` is in readable code.
pub unsafe fn is_thunk_return(address: usize) -> bool {
    address % THUNK_SIZE == THUNK_RETURN && {
        // SAFETY: an aligned block lies in the same page as the address.
        let code = unsafe { &*((address - THUNK_RETURN) as *const [u8; THUNK_SIZE]) };
        code.starts_with(&[0xff, 0x15]) && code.ends_with(&THUNK_SIGNATURE)
    }
}

/// Whether someone else has put a breakpoint or a jump at the start of `code`.
pub fn looks_patched(code: &[u8]) -> bool {
    matches!(code.first(), Some(&(INT3 | JMP)))
}

/// Bytes to write over the program's code. `editor.s` reads these.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Edit {
    pub address: usize,
    pub(super) len: u8,
    pub(super) bytes: [u8; 7],
}

impl Edit {
    fn new(code: Code) -> Self {
        Self { address: code.address, len: code.len as u8, bytes: core::array::from_fn(|index| code.bytes[index]) }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}

/// The edits that send the site at `at` to `stub`, in the order to make them.
pub fn jump(at: usize, patch: &Patch, stub: usize) -> Option<[Option<Edit>; 2]> {
    let far = |opcode: &[u8]| Code::at(at.wrapping_add_signed(patch.hop_distance())).to(opcode, stub).map(Edit::new);
    match (patch.flags & Patch::CALL != 0, patch.hop, patch.len) {
        // The prefix does nothing, and keeps the return address where it was.
        (true, 0, 6) => Some([Some(far(&[ADDR32, CALL])?), None]),
        (false, 0, 5..) => Some([Some(far(&[JMP])?), None]),
        (false, 1.., 2..) => {
            let short = Code::at(at).put(&[JMP_SHORT, i8::try_from(patch.hop_distance() - 2).ok()? as u8]);
            Some([Some(far(&[JMP])?), Some(Edit::new(short))])
        }
        _ => None,
    }
}

/// A part of the runtime's `.bss` that is being filled with code.
struct Area {
    start: usize,
    used: usize,
    size: usize,
}

impl Area {
    /// Adds the code that `make` gives for the next multiple of `align`, and returns its address.
    fn add(&mut self, align: usize, make: impl FnOnce(Code) -> Option<Code>) -> Option<usize> {
        const BATCH: usize = 16 * PAGE;
        let offset = self.used.next_multiple_of(align);
        let code = make(Code::at(self.start + offset)).filter(|code| offset + code.bytes.len() <= self.size)?;
        if offset.is_multiple_of(BATCH) && offset > 0 {
            let _ = sys::populate(code.address, BATCH);
        }
        // SAFETY: within the area, which is writable until it is sealed.
        unsafe { (code.address as *mut [u8; 32]).write(code.bytes) };
        self.used = offset + code.len;
        Some(code.address)
    }
}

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
        let area = |start, size| Area { start, used: 0, size };
        Self { stubs: area(stubs, STUB_BYTES), framed: area(framed, FRAMED_BYTES), other: area(other, OTHER_BYTES) }
    }

    /// Adds the stub of site `number`. Returns its address, and that of the body: `moved`, then the code at `resume`.
    pub fn add(&mut self, number: u32, routine: Routine, moved: &[u8], resume: usize) -> Option<(usize, usize)> {
        let area = if moved.starts_with(&FRAME) { &mut self.framed } else { &mut self.other };
        let body =
            if moved.is_empty() { resume } else { area.add(FRAMED_SLOT, |code| code.put(moved).to(&[JMP], resume))? };
        let target = assembly::routine(routine);
        let stub = self.stubs.add(16, |code| match routine {
            // movl $number,-16(%rsp); call routine; jmp body
            Routine::Count | Routine::Call => code
                .put(&[0xc7, 0x44, 0x24, -16i8 as u8])
                .put(&number.to_le_bytes())
                .to(&[CALL], target)?
                .to(&[JMP], body),
            // movl $number,-8(%rsp); jmp routine
            _ => code.put(&[0xc7, 0x44, 0x24, -8i8 as u8]).put(&number.to_le_bytes()).to(&[JMP], target),
        })?;
        Some((stub, body))
    }

    pub fn seal(&self) -> sys::Result<()> {
        let mut used = [&self.stubs, &self.framed, &self.other].into_iter().filter(|area| area.used > 0);
        // SAFETY: all stubs are written.
        used.try_for_each(|area| unsafe { sys::make_executable(area.start, area.used) })
    }
}
