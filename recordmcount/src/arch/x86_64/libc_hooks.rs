//! Knows glibc's `mcount` and `__fentry__` by what they do, for a static program with no symbols.
//!
//! Each makes a frame, saves every argument register, and passes two return addresses on: its own in `%rsi`, and
//! its caller's in `%rdi`. Compiled code never does all that.
//!
//! The hooks that `-lelftrace` links are known by the tag that follows them.

use elftrace_format::sites::Kind;
use iced_x86::{Code, Mnemonic, Register};

use super::listing::is;

const SAVED: [Register; 7] =
    [Register::RAX, Register::RCX, Register::RDX, Register::RSI, Register::RDI, Register::R8, Register::R9];

pub fn recognize(code: &[u8]) -> Option<Kind> {
    // cmpb $0,on(%rip); jne hook; ret
    if let [0x80, 0x3d, _, _, _, _, 0, 0x0f, 0x85, _, _, _, _, 0xc3, 0xcc, b'e', b'l', b'f', tag, ..] = *code {
        return Some(if tag == b'F' { Kind::Fentry } else { Kind::Mcount });
    }
    let mut code = super::decoder(code, 0).into_iter().skip_while(|i| i.mnemonic() == Mnemonic::Endbr64);
    let frame = code.next().filter(|first| is(first, Mnemonic::Sub, Register::RSP))?.try_immediate(1).ok()?;
    for register in SAVED {
        code.next().filter(|save| save.code() == Code::Mov_rm64_r64 && save.op1_register() == register)?;
    }
    let mut load = |register| {
        let load = code.next().filter(|load| is(load, Mnemonic::Mov, register))?;
        Some((load.memory_base(), load.memory_displacement64()))
    };
    match (load(Register::RSI)?, load(Register::RDI)?) {
        (own, _) if own != (Register::RSP, frame) => None,
        (_, (Register::RBP, 8)) => Some(Kind::Mcount),
        (_, (Register::RSP, offset)) if offset == frame.wrapping_add(8) => Some(Kind::Fentry),
        _ => None,
    }
}
