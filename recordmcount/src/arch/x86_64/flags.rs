//! Whether the status flags carry anything into a function or out of it. The runtime does not keep them.
//!
//! `syscall` counts as neither reading nor writing them: the kernel only puts them back.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, RflagsBits};

use crate::LinkAddr;
use crate::scan::Image;

const STATUS: u32 = RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::AF | RflagsBits::CF | RflagsBits::PF;
/// The instructions to follow. Code that passes flags tests them soon.
const HORIZON: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Read,
    /// On some path they may be left as they came.
    Kept,
    Overwritten,
}

/// What the code at `entry` does with the flags that it is given, also after it has jumped to another function.
pub fn on_entry(image: &Image, entry: LinkAddr) -> Use {
    let (mut found, mut budget) = (Use::Overwritten, HORIZON);
    let (mut next, mut pending) = (Some((entry.0, STATUS)), Vec::new());
    while let Some((address, mut given)) = next.take().or_else(|| pending.pop()) {
        for instruction in super::decoder(image.code_at(LinkAddr(address)), address) {
            if instruction.mnemonic() == Mnemonic::Syscall {
                continue;
            }
            if instruction.rflags_read() & given != 0 {
                return Use::Read;
            }
            given &= !instruction.rflags_modified();
            if given == 0 {
                break;
            }
            if budget == 0 {
                return Use::Kept;
            }
            budget -= 1;
            let is_direct = instruction.op0_kind() == OpKind::NearBranch64;
            match instruction.flow_control() {
                FlowControl::Next => continue,
                FlowControl::ConditionalBranch => {
                    pending.push((instruction.near_branch_target(), given));
                    continue;
                }
                FlowControl::UnconditionalBranch if is_direct => next = Some((instruction.near_branch_target(), given)),
                _ => found = Use::Kept,
            }
            break;
        }
    }
    found
}

/// Whether `code`, which follows a call, tests flags that it has not set.
pub fn are_read_by(code: &[Instruction]) -> bool {
    let mut given = STATUS;
    for instruction in code.iter().take(HORIZON).filter(|i| i.mnemonic() != Mnemonic::Syscall) {
        if instruction.rflags_read() & given != 0 {
            return true;
        }
        given &= !instruction.rflags_modified();
        if given == 0 || instruction.flow_control() != FlowControl::Next {
            break;
        }
    }
    false
}
