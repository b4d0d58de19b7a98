//! Finds what a function does with its return address, by following which registers point into its frame.
//!
//! One pass in address order is enough, as compilers reach each instruction with one stack depth. A wrong "yes" costs
//! the function its exit events. A wrong "no" shows it a thunk's address in place of its caller's.

use std::collections::BTreeMap;

use iced_x86::{Code, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpKind, Register};

use super::listing::{Listing, is_nop, writes};
use crate::LinkAddr;
use crate::arch::ReturnAddressUse;
use crate::scan::Callee;

const WORD: i32 = 8;
const KEPT_BY_CALLS: [Register; 7] =
    [Register::RSP, Register::RBP, Register::RBX, Register::R12, Register::R13, Register::R14, Register::R15];

/// For each general register, how far above the return address it points, if that is known.
#[derive(Clone, Copy, Default)]
struct Pointers([Option<i32>; 16]);

/// What the registers hold at places that a branch leads to.
type Arrivals = BTreeMap<u64, Pointers>;

pub fn return_address_use(listing: &Listing) -> ReturnAddressUse {
    let mut usage = ReturnAddressUse::default();
    let mut entry = Pointers::default();
    entry.set(Register::RSP, Some(0));
    let mut elsewhere = sweep(listing, Arrivals::from([(listing.body.address.0, entry)]), &mut usage);

    // A jump that takes the frame along goes to the function's `.cold` part, of which it has one.
    let image = listing.image;
    if let Some(cold) = elsewhere.keys().find_map(|&address| image.body_index(LinkAddr(address))) {
        let cold = &image.bodies()[cold];
        elsewhere.retain(|address, _| cold.range().contains(address));
        sweep(&Listing::new(cold, image), elsewhere, &mut usage);
    }
    usage
}

/// Adds what `listing` does to `usage`. Returns its jumps to other code that are not tail calls.
fn sweep(listing: &Listing, mut arrivals: Arrivals, usage: &mut ReturnAddressUse) -> Arrivals {
    let mut factory = InstructionInfoFactory::new();
    let mut elsewhere = Arrivals::new();
    let mut now = Pointers::default();
    // For code that no forward branch leads to: the cases of a jump table, landing pads, and loop bodies.
    let mut whole_frame = Pointers::default();

    for instruction in listing.instructions.iter().filter(|instruction| !is_nop(instruction)) {
        // A branch knows better than the instruction before, which may be a call that never returns.
        while let Some(arrival) = arrivals.first_entry().filter(|arrival| *arrival.key() <= instruction.ip()) {
            now = arrival.remove();
        }
        usage.touched |= now.touches_return_address(instruction);

        let flow = instruction.flow_control();
        let target = if flow == FlowControl::Next { None } else { listing.local_target(instruction) };
        let mut branch = |mut pointers: Pointers, pushed: i32| {
            pointers.add(Register::RSP, -pushed);
            if let Some(target) = target.filter(|&target| target > instruction.ip()) {
                arrivals.entry(target).or_insert(pointers);
            }
        };
        match flow {
            FlowControl::Call | FlowControl::IndirectCall => {
                // A retpoline calls a label of its own.
                branch(now, WORD);
                now = now.only(&KEPT_BY_CALLS);
                if whole_frame.depth() <= 0 {
                    whole_frame = now.frame();
                }
            }
            FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => {
                branch(now, 0);
                if now.depth() >= whole_frame.depth() {
                    whole_frame = now.frame();
                }
                match target.is_none().then(|| listing.callee(instruction)) {
                    Some(callee) if now.depth() <= 0 => usage.tail_calls.push(callee),
                    Some(Callee::Code(address)) => drop(elsewhere.insert(address.0, now)),
                    _ => {}
                }
                if flow != FlowControl::ConditionalBranch {
                    now = whole_frame;
                }
            }
            FlowControl::Return | FlowControl::Exception => now = whole_frame,
            _ => now.step(instruction, &mut factory),
        }
    }
    elsewhere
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
