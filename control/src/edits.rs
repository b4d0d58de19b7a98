//! Writes a runtime's edits into the code of a stopped process, except where a thread would run half of one.

use crate::Error;
use crate::arch::{self, PAGE};
use crate::memory::Memory;
use crate::stopped::Stopped;
use elftrace_format::control::Edit;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::ops::Range;

/// The most of a stack that is searched for signal frames. A fiber's may lie in a heap of any size.
const SEARCHED_BYTES: u64 = 8 << 20;
/// The most stacks of one thread: handlers may have their own.
const SEARCHED_STACKS: usize = 4;

/// A thread that is going to run the instruction at some address.
#[derive(Clone, Copy, Debug)]
pub struct Visitor {
    pub thread: i32,
    /// Once its signal handler returns.
    pub is_in_handler: bool,
}

/// An edit that had to be left out.
pub struct Blocked {
    pub address: u64,
    /// Where no thread may be.
    pub bytes: Range<u64>,
    pub by: Visitor,
}

/// Where the threads will go on.
pub struct Visitors(Vec<(u64, Visitor)>);

impl Visitors {
    pub fn find(stopped: &Stopped, memory: &Memory) -> Self {
        let mut all = Vec::new();
        for (thread, registers) in stopped.threads() {
            let own = [registers.next_instruction()].into_iter().chain(registers.restarts_at());
            all.extend(own.map(|address| (address, Visitor { thread, is_in_handler: false })));
            let interrupted = interrupted_places(memory, registers.stack()).into_iter();
            all.extend(interrupted.map(|address| (address, Visitor { thread, is_in_handler: true })));
        }
        all.sort_by_key(|&(address, _)| address);
        Self(all)
    }

    pub fn within(&self, bytes: &Range<u64>) -> impl Iterator<Item = Visitor> {
        let rest = &self.0[self.0.partition_point(|&(address, _)| address < bytes.start)..];
        rest.iter().take_while(|(address, _)| bytes.contains(address)).map(|&(_, visitor)| visitor)
    }
}

/// Where the signal frames above `stack` return to.
fn interrupted_places(memory: &Memory, stack: u64) -> Vec<u64> {
    let (mut places, mut starts, mut searched) = (Vec::new(), vec![stack], Vec::<Range<u64>>::new());
    while let Some(start) = starts.pop().filter(|_| searched.len() < SEARCHED_STACKS) {
        let is_new = !searched.iter().any(|range| range.contains(&start));
        let Some(mapping) = memory.mapping_at(start).filter(|mapping| is_new && mapping.is_writable) else { continue };
        let range = start & !7..mapping.range.end.min(start + SEARCHED_BYTES);
        let words = memory.read_all(range.start, (range.end - range.start) / 8).unwrap_or_default();
        for (place, stack) in arch::signal_frames(&words) {
            places.push(place);
            starts.push(stack);
        }
        searched.push(range);
    }
    places
}

/// Copies of the pages of code that are being changed.
struct Pages<'a> {
    memory: &'a Memory,
    copies: BTreeMap<u64, Vec<u8>>,
}

impl Pages<'_> {
    fn byte(&mut self, address: u64) -> io::Result<&mut u8> {
        let page = address / PAGE * PAGE;
        let copy = match self.copies.entry(page) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(self.memory.read_all(page, PAGE)?),
        };
        Ok(&mut copy[(address - page) as usize])
    }

    fn read(&mut self, range: Range<u64>) -> io::Result<Vec<u8>> {
        range.map(|address| self.byte(address).copied()).collect()
    }

    /// A kill can cut a write short, but only between pages. So the edits within one page go together, and one that
    /// spans two goes alone, when both pages are private already and nothing delays the second.
    fn write(&mut self, edits: &[&Edit]) -> io::Result<()> {
        let (spanning, within): (Vec<&Edit>, _) =
            edits.iter().partition(|edit| edit.address % PAGE + edit.bytes().len() as u64 > PAGE);
        let mut pages = Vec::new();
        for edit in within {
            self.change(edit)?;
            pages.push(edit.address / PAGE * PAGE);
        }
        pages.sort_unstable();
        pages.dedup();
        pages.iter().try_for_each(|page| self.memory.write(*page, &self.copies[page]))?;
        for edit in spanning {
            self.memory.write(edit.address, &self.read(range(edit))?)?;
            self.memory.write(edit.address, edit.bytes())?;
            self.change(edit)?;
        }
        Ok(())
    }

    fn change(&mut self, edit: &Edit) -> io::Result<()> {
        range(edit).zip(edit.bytes()).try_for_each(|(address, &byte)| self.byte(address).map(|place| *place = byte))
    }
}

fn range(edit: &Edit) -> Range<u64> {
    edit.address..edit.address.saturating_add(edit.bytes().len() as u64)
}

/// Makes the edits that are safe now, and returns the others.
pub fn make(stopped: &mut Stopped, memory: &Memory, edits: &[Edit]) -> Result<Vec<Blocked>, Error> {
    let (mut pages, mut forbidden) = (Pages { memory, copies: BTreeMap::new() }, Vec::new());
    for edit in edits.iter().filter(|edit| !edit.bytes().is_empty()) {
        let Range { start, end } = range(edit);
        let is_one = edit.tail() == 0 && arch::is_one_instruction(&pages.read(start..end)?);
        let inside = if is_one { 0..0 } else { start + 1..end + u64::from(edit.tail()) };
        forbidden.push((edit, if edit.flags & Edit::WHOLE != 0 { start..end } else { inside }));
    }
    if forbidden.iter().any(|(_, bytes)| !bytes.is_empty()) {
        move_past_nops(stopped, &mut pages, &forbidden)?;
    }

    let visitors = std::cell::LazyCell::new(|| Visitors::find(stopped, memory));
    let (mut blocked, mut turns, mut is_left_out) = (Vec::new(), [Vec::new(), Vec::new()], false);
    for (edit, bytes) in forbidden {
        let follows = edit.flags & Edit::FOLLOWS != 0;
        if follows && is_left_out {
            continue;
        }
        let by = if bytes.is_empty() { None } else { visitors.within(&bytes).next() };
        is_left_out = by.is_some();
        match by {
            Some(by) => blocked.push(Blocked { address: edit.address, bytes, by }),
            None => turns[usize::from(follows)].push(edit),
        }
    }
    turns.iter().try_for_each(|edits| pages.write(edits)).map_err(|error| match error.kind() {
        io::ErrorKind::WriteZero => Error::NoSuchProcess,
        _ => Error::CodeIsFixed(error),
    })?;
    Ok(blocked)
}

fn move_past_nops(stopped: &mut Stopped, pages: &mut Pages, forbidden: &[(&Edit, Range<u64>)]) -> Result<(), Error> {
    let mut threads: Vec<_> = stopped.threads().filter(|(_, registers)| registers.restarts_at().is_none()).collect();
    threads.sort_by_key(|(_, registers)| registers.next_instruction());
    for (_, bytes) in forbidden {
        let rest = &threads[threads.partition_point(|(_, registers)| registers.next_instruction() < bytes.start)..];
        for (thread, registers) in rest.iter().take_while(|(_, registers)| registers.next_instruction() < bytes.end) {
            if arch::does_nothing(&pages.read(registers.next_instruction()..bytes.end)?) {
                stopped.set_registers(*thread, registers.moved_to(bytes.end))?;
            }
        }
    }
    Ok(())
}
