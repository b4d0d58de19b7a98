//! The entry sled of `-fxray-instrument`: a short jump over one NOP. It stays as it is, so XRay can still use it.

use elftrace_format::sites::Kind;
use iced_x86::Code;

use super::Found;
use super::listing::{Listing, is_nop};

const SLED: usize = 11;

pub fn find(listing: &Listing) -> Option<Found> {
    let [jump, nop, ..] = listing.after_landing_pad() else { return None };
    let is_sled = jump.code() == Code::Jmp_rel8_64
        && is_nop(nop)
        && jump.len() + nop.len() == SLED
        && jump.near_branch_target() == nop.next_ip()
        && listing.image.elf.section_named("xray_instr_map").is_some();
    is_sled.then_some(Found { kind: Kind::Xray, address: jump.ip(), len: SLED, replace: false, hop: false })
}
