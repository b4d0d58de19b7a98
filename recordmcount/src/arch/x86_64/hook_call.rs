//! Finds the call that `-pg` puts in a function, or the NOP that has taken its place.
//!
//! It is the function's first call, and no path avoids it. A program may also call something named `mcount` itself,
//! and removing that call would break it, so the code around the call has to look like a compiler's.

use std::collections::HashMap;

use elftrace_format::sites::Kind;
use iced_x86::{Code, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use super::listing::{Listing, is, is_nop, span, writes};
use super::{Found, GOT_CALL, JUMP};
use crate::scan::{Callee, Operand, hook_named};
use crate::{LinkAddr, Skip};

pub fn find(listing: &Listing) -> Result<Found, Skip> {
    let code = listing.after_landing_pad();
    let leaves = |i: &Instruction| !matches!(i.flow_control(), FlowControl::Next | FlowControl::ConditionalBranch);
    let (head, rest) = code.split_at(code.iter().position(leaves).unwrap_or(code.len()));

    let listed = head.iter().find(|nop| is_nop(nop) && nop.len() >= JUMP && listing.image.lists(LinkAddr(nop.ip())));
    let nop_site = |nop: &Instruction| {
        let found = Found { kind: Kind::NopMcount, address: nop.ip(), len: nop.len(), replace: false, hop: false };
        // A merged run of patchable NOPs looks the same.
        if listing.body.recorded_kind() == Some(Kind::Patchable) { Err(Skip::NoSite) } else { Ok(found) }
    };
    if let Some(nop) = listed {
        return nop_site(nop);
    }
    call_site(listing, head, rest).or_else(|skip| unlisted_nop(listing, head).map_or(Err(skip), nop_site))
}

/// The site, if `rest` starts with its call.
fn call_site(listing: &Listing, head: &[Instruction], rest: &[Instruction]) -> Result<Found, Skip> {
    let call = rest.first().filter(|call| call.mnemonic() == Mnemonic::Call).ok_or(Skip::NoSite)?;
    let Callee::Hook(kind) = listing.callee(call) else {
        return Err(if is_far_hook_call(listing, head, call) { Skip::FarCall } else { Skip::NoSite });
    };
    let avoidable = head.iter().any(|branch| {
        branch.flow_control() == FlowControl::ConditionalBranch
            && listing.local_target(branch).is_none_or(|target| target > call.ip())
    });
    let follows_prologue = kind == Kind::Mcount
        && head.iter().any(sets_frame_pointer)
        && !avoidable
        && !passes_argument(head)
        && !uses_result(&rest[1..]);
    if !follows_prologue && !is_at_entry(head) && !listing.image.lists(LinkAddr(call.ip())) {
        return Err(Skip::NoSite);
    }
    let address = relaxed_start(listing, head, call).unwrap_or(call.ip());
    Ok(Found { kind, address, len: (call.next_ip() - address) as usize, replace: true, hop: false })
}

/// mold relaxes a call through the GOT to `nop; call`. Both belong to the site.
fn relaxed_start(listing: &Listing, head: &[Instruction], call: &Instruction) -> Option<u64> {
    let (nop, earlier) = head.split_last().filter(|(nop, _)| is_nop(nop) && nop.len() == 1)?;
    let is_padding = !earlier.last().is_some_and(is_nop) || listing.image.lists(LinkAddr(nop.ip()));
    let is_own_site = listing.image.elf.is_object() || listing.image.lists(LinkAddr(call.ip()));
    (call.len() == JUMP && is_padding && !is_own_site).then_some(nop.ip())
}

/// The NOP of `-mnop-mcount`, or ours in place of a call, where no table lists it.
fn unlisted_nop<'a>(listing: &Listing, head: &'a [Instruction]) -> Option<&'a Instruction> {
    let index = head.iter().position(|instruction| !is_prologue(instruction))?;
    let (prologue, nop) = (&head[..index], &head[index]);
    let is_marker = is_nop(nop) && [JUMP, GOT_CALL].contains(&nop.len()) && nop.memory_displacement64() == 0;
    let is_placed = is_at_entry(prologue) || prologue.iter().any(sets_frame_pointer);
    (is_marker && is_placed && !listing.aligns_loop(nop) && super::nops::listed_start(listing).is_none()).then_some(nop)
}

/// Whether nothing of the function's own has run. A nested function saves its static chain around the call.
fn is_at_entry(head: &[Instruction]) -> bool {
    head.iter().all(|i| is_nop(i) || i.mnemonic() == Mnemonic::Endbr64 || is(i, Mnemonic::Push, Register::R10))
}

fn sets_frame_pointer(instruction: &Instruction) -> bool {
    is(instruction, Mnemonic::Mov, Register::RBP) && instruction.op1_register() == Register::RSP
}

/// Whether gcc could have put it in a prologue: it saves registers, or makes, aligns or probes the frame.
fn is_prologue(instruction: &Instruction) -> bool {
    let on_stack = matches!(instruction.memory_base(), Register::RSP | Register::RBP);
    match instruction.mnemonic() {
        Mnemonic::Push | Mnemonic::Endbr64 => true,
        Mnemonic::Sub | Mnemonic::Add | Mnemonic::And | Mnemonic::Cmp => instruction.op0_register() == Register::RSP,
        Mnemonic::Lea => instruction.memory_base() == Register::RSP,
        Mnemonic::Or | Mnemonic::Movaps | Mnemonic::Movups => on_stack && instruction.op0_kind() == OpKind::Memory,
        Mnemonic::Jne => instruction.near_branch_target() < instruction.ip(),
        _ => sets_frame_pointer(instruction),
    }
}

/// The first of `code` to use any part of `register`, and whether it only writes it.
fn first_use<'a>(
    mut code: impl Iterator<Item = &'a Instruction>,
    register: Register,
) -> Option<(&'a Instruction, bool)> {
    let mut factory = InstructionInfoFactory::new();
    code.find_map(|instruction| {
        let uses = factory.info(instruction).used_registers().iter();
        let uses = uses.filter(|used| used.register().full_register() == register);
        uses.map(|used| used.access() == OpAccess::Write).reduce(|a, b| a && b).map(|written| (instruction, written))
    })
}

/// Whether `head` leaves a value in the first argument's register that only the callee could want.
fn passes_argument(head: &[Instruction]) -> bool {
    first_use(head.iter().rev(), Register::RDI).is_some_and(|(_, written)| written)
}

/// Whether the code after a call takes its result. At a function's entry only `%al` can be live.
fn uses_result(after: &[Instruction]) -> bool {
    let straight = after.iter().take_while(|instruction| instruction.flow_control() == FlowControl::Next);
    first_use(straight, Register::RAX).is_some_and(|(user, written)| {
        let is_wide = |register| matches!(register, Register::EAX | Register::RAX);
        // Other instructions read it only to pad the stack, or in idioms that ignore its value.
        matches!(user.mnemonic(), Mnemonic::Mov | Mnemonic::Add | Mnemonic::Cmp | Mnemonic::Test)
            && !written
            && (is_wide(user.op0_register()) || is_wide(user.op1_register()))
    })
}

/// Whether `call` goes to a hook whose address `head` has worked out in registers.
fn is_far_hook_call(listing: &Listing, head: &[Instruction], call: &Instruction) -> bool {
    let image = listing.image;
    if call.code() != Code::Call_rm64 || call.is_ip_rel_memory_operand() {
        return false;
    }
    if image.elf.is_object() {
        let loads = head.iter().filter(|load| load.code() == Code::Mov_r64_imm64);
        let mut symbols = loads.flat_map(|load| image.relocations_in(span(load))).filter_map(|r| image.symbol_of(r));
        return symbols.any(|symbol| hook_named(symbol.name).is_some());
    }
    let constants = constants(head);
    let value = |register| if register == Register::None { Some(0) } else { constants.get(&register).copied() };
    let operand = match call.op0_kind() {
        OpKind::Register => value(call.op0_register()).map(LinkAddr).map(Operand::Direct),
        _ => call
            .virtual_address(0, 0, |register, _, _| value(register).or(register.is_segment_register().then_some(0)))
            .map(LinkAddr)
            .map(Operand::Through),
    };
    operand.is_some_and(|operand| matches!(image.follow(operand), Callee::Hook(_)))
}

/// The registers that hold a known address after `head`.
fn constants(head: &[Instruction]) -> HashMap<Register, u64> {
    let mut factory = InstructionInfoFactory::new();
    let mut known: HashMap<Register, u64> = HashMap::new();
    for instruction in head {
        let operands = known.get(&instruction.op0_register()).zip(known.get(&instruction.op1_register()));
        let value = match instruction.code() {
            Code::Mov_r64_imm64 => Some(instruction.immediate64()),
            Code::Lea_r64_m if instruction.is_ip_rel_memory_operand() => Some(instruction.ip_rel_memory_address()),
            Code::Add_rm64_r64 | Code::Add_r64_rm64 => operands.map(|(a, b)| a.wrapping_add(*b)),
            _ => None,
        };
        for used in factory.info(instruction).used_registers().iter().filter(|used| writes(used.access())) {
            known.remove(&used.register().full_register());
        }
        known.extend(value.map(|value| (instruction.op0_register(), value)));
    }
    known
}
