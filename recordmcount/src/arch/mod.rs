//! All that differs between CPUs. A CPU answers questions about its code; what to do with the answers is shared.

mod x86_64;

use elftrace_format::sites::{Kind, Patch};
use object::Endian;
use object::elf::{self, RelocationType};

pub use self::x86_64::{Moved, Step};
use crate::elf::Elf;
use crate::scan::{Body, Callee, Image};
use crate::{Calls, Edit, Error, LinkAddr, Skip};

pub trait Arch: Sync {
    /// Reads one function.
    fn inspect(&self, body: &Body, image: &Image, calls: Calls) -> Findings;
    /// The GOT slot that the PLT entry at `address` jumps through.
    fn plt_slot(&self, code: &[u8], address: LinkAddr) -> Option<LinkAddr>;
    /// Which of the C library's profiling hooks `code` is, for a static program that has lost its symbols.
    fn recognize_hook(&self, code: &[u8]) -> Option<Kind>;
    fn relocation_meaning(&self, kind: RelocationType) -> Meaning;
    /// The relocations that fill in a whole address, and a 32-bit distance.
    fn table_relocations(&self) -> TableRelocations;
}

pub struct Findings {
    pub marker: Result<Marker, Skip>,
    pub return_address: ReturnAddressUse,
}

/// What the compiler left in a function: a call to a profiling hook, or NOPs.
pub struct Marker {
    pub kind: Kind,
    /// Where it is, and its bytes while it is off.
    pub off: Edit,
    pub patch: Result<Patch, Skip>,
}

#[derive(Default)]
pub struct ReturnAddressUse {
    /// The function itself reads or writes it.
    pub touched: bool,
    /// Those that inherit it.
    pub tail_calls: Vec<Callee>,
}

/// What a relocation stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// The symbol's address, plus the addend.
    Absolute,
    /// The distance to the symbol, or to its PLT entry.
    Distance,
    /// The distance to the symbol's GOT slot.
    DistanceToSlot,
    /// The load bias, plus the addend.
    Rebased,
    Other,
}

pub struct TableRelocations {
    pub address: RelocationType,
    pub distance: RelocationType,
}

pub fn of(file: &Elf) -> Result<&'static dyn Arch, Error> {
    let name = match (file.header.e_machine, file.encoding.word) {
        (elf::EM_X86_64, 8) if file.encoding.endian.is_little_endian() => return Ok(&x86_64::X86_64),
        (elf::EM_X86_64, 4) => "x32",
        (elf::EM_386, _) => "i386",
        (elf::EM_AARCH64, _) => "AArch64",
        (elf::EM_ARM, _) => "ARM",
        (elf::EM_RISCV, _) => "RISC-V",
        (elf::EM_MIPS, _) => "MIPS",
        (elf::EM_PPC | elf::EM_PPC64, _) => "PowerPC",
        (other, _) => return Err(Error::Foreign(format!("ELF machine {}", other.0))),
    };
    Err(Error::Foreign(name.to_owned()))
}
