//! Finds what a function does with its return address, by following which registers point into its frame.
//!
//! One pass in address order is enough, as compilers reach each instruction with one stack depth. A wrong "yes" costs
//! the function its exit events. A wrong "no" shows it a thunk's address in place of its caller's.

use std::collections::BTreeMap;

use iced_x86::{Code, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpKind, Register};

use super::listing::{Listing, is_direct_jump, is_nop, writes};
use crate::arch::ReturnAddressUse;
use crate::scan::Callee;

const WORD: i32 = 8;
/// Bytes. With the next, it keeps the work linear, should many functions jump into one that is huge.
const MAX_OTHER_PARTS: usize = 64 << 10;
const MAX_PARTS: usize = 256;
const KEPT_BY_CALLS: [Register; 7] =
    [Register::RSP, Register::RBP, Register::RBX, Register::R12, Register::R13, Register::R14, Register::R15];
const ARGUMENTS: [Register; 6] =
    [Register::RDI, Register::RSI, Register::RDX, Register::RCX, Register::R8, Register::R9];

/// For each general register, how far above the return address it points, if that is known.
#[derive(Clone, Copy, Default)]
struct Pointers([Option<i32>; 16]);

/// What the registers hold at places that a branch leads to.
type Arrivals = BTreeMap<u64, Pointers>;
/// A jump out of the code at hand, and its address.
type Exit = (Callee, Pointers, u64);

pub fn return_address_use(listing: &Listing) -> ReturnAddressUse {
    let image = listing.image;
    let mut entry = Pointers::default();
    entry.set(Register::RSP, Some(0));
    let mut usage = ReturnAddressUse::default();
    let (mut exits, at_end) = sweep(listing, Arrivals::from([(listing.body.address.0, entry)]), &mut usage);
    usage.ends_in_frame = at_end.is_some_and(|pointers| pointers.depth() != 0);
    usage.jumps_in_frame = exits.iter().filter(|exit| exit.1.depth() != 0).map(|exit| exit.2).collect();

    // A jump that takes the frame along is no tail call. It goes to another part of the function.
    let destination = |&(callee, ..): &Exit| if let Callee::Code(address) = callee { Some(address) } else { None };
    let (mut seen, mut budget) = (vec![listing.body.address], MAX_OTHER_PARTS.max(listing.body.code.len()));
    while let Some(part) = exits.iter().find_map(|exit| {
        let body = &image.bodies()[image.body_index(destination(exit)?)?];
        let is_part = exit.1.depth() > 0 || body.is_cold_part();
        (is_part && seen.len() <= MAX_PARTS && body.code.len() <= budget && !seen.contains(&body.address))
            .then_some(body)
    }) {
        seen.push(part.address);
        budget -= part.code.len();
        let inside = exits.extract_if(.., |exit| destination(exit).is_some_and(|to| part.range().contains(&to.0)));
        let arrivals = inside.filter_map(|exit| Some((destination(&exit)?.0, exit.1))).collect();
        exits.extend(sweep(&Listing::new(part, image), arrivals, &mut usage).0);
    }
    usage.tail_calls = exits.into_iter().filter(|exit| exit.1.depth() <= 0).map(|exit| exit.0).collect();
    usage
}

/// Notes what `listing` does with the return address. Returns its jumps to other code, and what holds at its end.
fn sweep(listing: &Listing, mut arrivals: Arrivals, usage: &mut ReturnAddressUse) -> (Vec<Exit>, Option<Pointers>) {
    let mut factory = InstructionInfoFactory::new();
    let mut exits = Vec::new();
    // What the instruction before leaves, if it runs into this one.
    let mut falling: Option<Pointers> = None;
    // For code that no forward branch leads to: the cases of a jump table, landing pads, and loop bodies.
    let mut whole_frame = Pointers::default();

    for instruction in listing.instructions.iter().filter(|instruction| !is_nop(instruction)) {
        while let Some(arrival) = arrivals.first_entry().filter(|arrival| *arrival.key() <= instruction.ip()) {
            let mut arrival = arrival.remove();
            falling.iter().for_each(|other| arrival.join(other));
            falling = Some(arrival);
        }
        let now = falling.get_or_insert(whole_frame);
        usage.touched |= now.touches_return_address(instruction);
        usage.is_unusual |= now.is_unusual(instruction);

        let flow = instruction.flow_control();
        if flow == FlowControl::Next {
            now.step(instruction, &mut factory);
            continue;
        }
        let is_call = matches!(flow, FlowControl::Call | FlowControl::IndirectCall);
        match listing.local_target(instruction) {
            Some(target) if target > instruction.ip() => {
                // A retpoline calls a label of its own.
                let mut taken = *now;
                taken.add(Register::RSP, if is_call { -WORD } else { 0 });
                arrivals.entry(target).and_modify(|first| first.join(&taken)).or_insert(taken);
            }
            None if is_direct_jump(instruction) || flow == FlowControl::IndirectBranch => {
                exits.push((listing.callee(instruction), *now, instruction.ip()));
            }
            _ => {}
        }
        // At a call, or a jump to a shared one, there may be arguments on top of the frame.
        let is_settled = matches!(flow, FlowControl::ConditionalBranch | FlowControl::IndirectBranch);
        if now.depth() > whole_frame.depth() && (is_settled || whole_frame.depth() <= 0) {
            whole_frame = now.frame();
        }
        match flow {
            _ if is_call => *now = now.only(&KEPT_BY_CALLS),
            FlowControl::UnconditionalBranch | FlowControl::IndirectBranch | FlowControl::Return => falling = None,
            _ => {}
        }
    }
    (exits, falling)
}

impl Pointers {
    fn get(&self, register: Register) -> Option<i32> {
        register.is_gpr64().then(|| self.0[register.number()])?
    }

    fn set(&mut self, register: Register, offset: Option<i32>) {
        if register.is_gpr() {
            self.0[register.full_register().number()] = offset;
        }
    }

    fn add(&mut self, register: Register, amount: i32) {
        self.set(register, self.get(register).and_then(|offset| offset.checked_add(amount)));
    }

    fn only(&self, registers: &[Register]) -> Self {
        let mut kept = Self::default();
        registers.iter().for_each(|&register| kept.set(register, self.get(register)));
        kept
    }

    /// Forgets what another way here disagrees with, but for the frame: that way may follow a call that never returns.
    fn join(&mut self, other: &Self) {
        let frame = self.frame();
        for ((own, other), frame) in self.0.iter_mut().zip(other.0).zip(frame.0) {
            if *own != other {
                *own = frame;
            }
        }
    }

    /// What holds throughout a function's body. Without a frame pointer, `%rbp` is a register like any other.
    fn frame(&self) -> Self {
        let has_frame_pointer = self.get(Register::RBP) == Some(-WORD);
        self.only(if has_frame_pointer { &[Register::RSP, Register::RBP] } else { &[Register::RSP] })
    }

    /// The size of the frame: the most there can be after `alloca`, and -1 if nothing is known.
    fn depth(&self) -> i64 {
        match (self.get(Register::RSP), self.get(Register::RBP)) {
            (Some(top), _) => -i64::from(top),
            (None, Some(_)) => i64::MAX,
            (None, None) => -1,
        }
    }

    /// Where the instruction's memory operand points.
    fn operand(&self, instruction: &Instruction) -> Option<i32> {
        let is_plain = instruction.memory_index() == Register::None && instruction.segment_prefix() == Register::None;
        self.get(instruction.memory_base())
            .filter(|_| is_plain)?
            .checked_add(instruction.memory_displacement32() as i32)
    }

    /// To realign its stack, gcc pushes a copy of the return address, and builds the frame on that.
    fn copies_return_address(&self, instruction: &Instruction) -> bool {
        instruction.code() == Code::Push_rm64 && self.depth() < 0 && self.operand(instruction) == Some(0)
    }

    fn touches_return_address(&self, instruction: &Instruction) -> bool {
        match instruction.mnemonic() {
            Mnemonic::Pop => self.get(Register::RSP) == Some(0),
            Mnemonic::Lea => false,
            // A memory barrier or a stack probe, which changes nothing.
            Mnemonic::Or | Mnemonic::Add if instruction.try_immediate(1).is_ok_and(|value| value == 0) => false,
            _ => self.operand(instruction) == Some(0) && !self.copies_return_address(instruction),
        }
    }

    /// See [`ReturnAddressUse::is_unusual`].
    fn is_unusual(&self, instruction: &Instruction) -> bool {
        match instruction.code() {
            // With a frame pointer, this is how a variable-length array ends.
            Code::Mov_rm64_r64 | Code::Mov_r64_rm64 | Code::Xchg_rm64_r64 => {
                instruction.op0_register() == Register::RSP
                    && self.get(instruction.op1_register()).is_none()
                    && self.get(Register::RSP).is_some()
                    && self.get(Register::RBP).is_none()
            }
            Code::Retnq => self.get(Register::RSP).is_some_and(|top| top > 0),
            Code::Call_rel32_64 | Code::Call_rm64 | Code::Jmp_rel8_64 | Code::Jmp_rel32_64 | Code::Jmp_rm64 => {
                ARGUMENTS.into_iter().any(|register| self.get(register) == Some(0))
            }
            _ => false,
        }
    }

    /// Runs an instruction that does not branch.
    fn step(&mut self, instruction: &Instruction, factory: &mut InstructionInfoFactory) {
        let destination = instruction.op0_register();
        let immediate = || instruction.immediate(1) as i32;
        match instruction.code() {
            _ if self.copies_return_address(instruction) => self.set(Register::RSP, Some(0)),
            Code::Mov_rm64_r64 | Code::Mov_r64_rm64 => self.set(destination, self.get(instruction.op1_register())),
            Code::Lea_r64_m => self.set(destination, self.operand(instruction)),
            Code::Add_rm64_imm8 | Code::Add_rm64_imm32 => self.add(destination, immediate()),
            Code::Sub_rm64_imm8 | Code::Sub_rm64_imm32 => self.add(destination, immediate().wrapping_neg()),
            // The end of a loop that probes a large frame, page by page.
            Code::Cmp_rm64_r64 | Code::Cmp_r64_rm64 if destination == Register::RSP => {
                self.set(destination, self.get(instruction.op1_register()).or(self.get(destination)));
            }
            // Speculative load hardening, which changes it only on a path that is never taken.
            Code::Or_rm64_r64 if destination == Register::RSP => {}
            Code::Leaveq => {
                self.set(Register::RSP, self.get(Register::RBP));
                self.add(Register::RSP, WORD);
                self.set(Register::RBP, None);
            }
            _ if instruction.is_stack_instruction() => {
                self.add(Register::RSP, instruction.stack_pointer_increment());
                if instruction.mnemonic() == Mnemonic::Pop && instruction.op0_kind() == OpKind::Register {
                    self.set(destination, None);
                }
            }
            _ => {
                let info = factory.info_options(instruction, iced_x86::InstructionInfoOptions::NO_MEMORY_USAGE);
                for used in info.used_registers().iter().filter(|used| writes(used.access())) {
                    self.set(used.register(), None);
                }
            }
        }
    }
}
