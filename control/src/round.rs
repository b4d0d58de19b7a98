//! One request, carried through all runtimes of a stopped process.
//!
//! The process takes an order once. Whatever is left undone after that, later rounds ask for with `FOLLOW`: each runtime
//! then works out anew what its code lacks. So no edit outlives the stop for which it was made.

use crate::call::Caller;
use crate::edits::{self, Blocked, Visitors};
use crate::memory::Memory;
use crate::runtimes::{Finder, Runtime};
use crate::stopped::Stopped;
use crate::{Error, Outcome};
use elftrace_format::control::{Reply, Request, action, status};
use elftrace_format::filter::Text;
use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

/// How often, in one stop, the threads that are in the way are let run.
const NUDGES: u32 = 8;

#[derive(Clone, Copy)]
pub struct Order<'a> {
    pub action: u32,
    pub path: &'a [u8],
    pub lines: &'a [u8],
}

pub struct Job<'a> {
    order: Order<'a>,
    /// Some runtime has carried out the order.
    is_taken: bool,
    outcome: Outcome,
    /// The lines of the state, each after its key.
    listing: Vec<String>,
}

impl<'a> Job<'a> {
    pub fn new(order: Order<'a>) -> Self {
        Self { order, is_taken: false, outcome: Outcome::default(), listing: Vec::new() }
    }

    pub fn has_started_trace(&self) -> bool {
        self.outcome.started
    }

    pub fn into_outcome(mut self) -> Outcome {
        self.listing.sort_by(|one, other| one.get(..2).cmp(&other.get(..2)));
        let state = self.listing.iter().flat_map(|line| [line.get(2..).unwrap_or_default(), "\n"]).collect();
        Outcome { state, ..self.outcome }
    }

    /// Gives up on `error`. It is only a warning if the order has been carried out, but for some sites.
    pub fn settle(&mut self, error: Error) -> Result<(), Error> {
        if !self.is_taken || error.patience().is_none() {
            return Err(error);
        }
        let lead = if matches!(error, Error::InUse { .. }) { "sites" } else { "some sites are as they were" };
        self.outcome.warnings.push(format!("warning: {lead}: {error}"));
        Ok(())
    }

    /// Does as much as one stop allows.
    pub fn advance(&mut self, stopped: &mut Stopped, finder: &mut Finder) -> Result<(), Error> {
        let mut nudges = 0;
        loop {
            let memory = Memory::open(stopped.threads().next().ok_or(Error::NoSuchProcess)?.0)?;
            let runtimes = finder.find(&memory)?;
            let blocked = self.round(stopped, &memory, &runtimes)?;
            let Some((runtime, first)) = blocked.first() else { return Ok(()) };
            let mut threads: Vec<_> = blocked.iter().map(|(_, edit)| edit.by.thread).collect();
            while !threads.is_empty() {
                if nudges == NUDGES || stopped.is_group_stopped {
                    return Err(in_use(blocked.len(), runtime, first));
                }
                threads.sort_unstable();
                threads.dedup();
                stopped.nudge(&threads, Duration::from_micros(10 << nudges))?;
                nudges += 1;
                let visitors = Visitors::find(stopped, &memory);
                threads =
                    blocked.iter().flat_map(|(_, edit)| visitors.within(&edit.bytes)).map(|it| it.thread).collect();
            }
        }
    }

    /// Returns the edits that threads were in the way of.
    fn round<'r>(
        &mut self,
        stopped: &mut Stopped,
        memory: &Memory,
        runtimes: &'r [Runtime],
    ) -> Result<Vec<(&'r Runtime, Blocked)>, Error> {
        let caller = Caller::choose(stopped, memory, runtimes)?;
        let describes = self.order.action == action::DESCRIBE;
        let Order { action, path, lines } = if self.is_taken && !describes {
            Order { action: action::FOLLOW, path: b"", lines: b"" }
        } else {
            self.order
        };
        let (round, text) = (RandomState::new().hash_one(()) | 1, [path, b"\0", lines].concat());
        let (mut blocked, mut failure, mut late) = (Vec::new(), None, None);
        self.listing.clear();
        for (index, runtime) in runtimes.iter().enumerate() {
            let is_last = u32::from(index + 1 == runtimes.len());
            let request =
                Request { round, action, is_last, path_len: path.len() as u32, lines_len: lines.len() as u32 };
            let reply = caller.call((stopped, memory), runtime, request, &text)?;
            let said = || memory.read_all::<u8>(reply.text, reply.text_len).map(|text| printable_lines(&text));
            match reply.status {
                status::NOT_STARTED => late = Some(Error::NotStarted(runtime.file.clone())),
                status::BUSY => return Err(Error::Busy),
                status::DONE => {
                    self.note(memory, &reply)?;
                    let known = if describes { &mut self.listing } else { &mut self.outcome.warnings };
                    let new: Vec<_> = said()?.into_iter().filter(|line| describes || !known.contains(line)).collect();
                    known.extend(new);
                    let edits = memory.read_all(reply.edits, reply.edit_count)?;
                    blocked.extend(edits::make(stopped, memory, &edits)?.into_iter().map(|edit| (runtime, edit)));
                }
                status::FAILED => {
                    self.note(memory, &reply)?;
                    failure = Some(Error::Refused(said()?.join("; ")));
                }
                _ => return Err(Error::Refused(said()?.join("; "))),
            }
        }
        failure.or(late.filter(|_| blocked.is_empty() && !(describes && self.is_taken))).map_or(Ok(blocked), Err)
    }

    fn note(&mut self, memory: &Memory, reply: &Reply) -> Result<(), Error> {
        self.is_taken = true;
        self.outcome.started |= reply.started != 0;
        let trace = memory.read_all(reply.trace, reply.trace_len)?;
        self.outcome.trace = (!trace.is_empty()).then(|| OsString::from_vec(trace).into());
        Ok(())
    }
}

fn printable_lines(text: &[u8]) -> Vec<String> {
    text.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).map(|line| Text(line).to_string()).collect()
}

fn in_use(count: usize, runtime: &Runtime, first: &Blocked) -> Error {
    Error::InUse {
        count,
        address: first.address.wrapping_sub(runtime.base),
        file: runtime.file.clone(),
        thread: first.by.thread,
        why: if first.by.is_in_handler { "has a signal handler that returns into" } else { "stays within" },
    }
}
