//! One ring's words to events: whole times and stack addresses, functions, threads, and the gaps.

use crate::Trace;
use crate::image::{Caller, Callers, Image};
use crate::stream::Stream;
use crate::symbols::{Function, Site};
use elftrace_format::ring::{self, Action, Item};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::io;

/// An index into [`Tasks`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskId(pub usize);

impl TaskId {
    /// Has the losses of threads that left nothing else behind. Its IDs are 0.
    pub const UNKNOWN: Self = Self(0);
}

/// A thread, from one `exec` to the next.
#[derive(Clone, Default)]
pub struct Task {
    pub pid: u32,
    pub tid: u32,
    pub exec: u64,
    pub stack_top: u64,
    /// The last that was seen, padded with NULs.
    pub name: [u8; 16],
}

pub struct Tasks {
    pub all: Vec<Task>,
    by_identity: FxHashMap<(u32, u32, u64), TaskId>,
}

impl Default for Tasks {
    fn default() -> Self {
        Self { all: vec![Task::default()], by_identity: FxHashMap::default() }
    }
}

impl Tasks {
    /// The ID of a task in another pass over the same trace.
    pub fn find(&self, task: &Task) -> TaskId {
        self.by_identity.get(&(task.pid, task.tid, task.exec)).copied().unwrap_or(TaskId::UNKNOWN)
    }

    fn update(&mut self, task: Task) -> TaskId {
        let id = *self.by_identity.entry((task.pid, task.tid, task.exec)).or_insert(TaskId(self.all.len()));
        self.all.resize(self.all.len().max(id.0 + 1), Task::default());
        self.all[id.0] = task;
        id
    }
}

pub struct Event {
    pub ticks: u64,
    pub task: TaskId,
    pub what: What,
}

pub enum What {
    Entry {
        site: Site,
        stack: u64,
        is_tail: bool,
    },
    Exit {
        function: Function,
        stack: u64,
    },
    Call {
        function: Function,
        caller: Caller,
    },
    Marker {
        text: Box<[u8]>,
        stack: u64,
    },
    /// A stack trace at the entry of `function`. The innermost caller is first.
    Stack {
        function: Function,
        callers: Box<[Caller]>,
    },
    /// A typed event of a later release.
    Unknown,
    /// This many events are missing here.
    Lost(u64),
    /// After a gap: the calls that are open, outermost first, each with its stack pointer.
    Open(Box<[(Site, u64)]>),
}

impl What {
    /// Whether this is something that the program did, rather than a note on the trace.
    pub fn is_event(&self) -> bool {
        !matches!(self, Self::Lost(_) | Self::Open(_))
    }
}

/// Events are decoded this many at a time.
const BATCH: usize = 128;

pub struct Decoder<'a> {
    trace: &'a Trace,
    stream: &'a Stream,
    next_block: usize,
    words: Vec<u64>,
    at: usize,
    ready: VecDeque<Event>,
    state: State<'a>,
}

/// What the words so far have said.
struct State<'a> {
    task: TaskId,
    image: Option<&'a Image>,
    /// Of the last event, or of the last `Sync`.
    ticks: u64,
    stack_base: u64,
    callers: Callers,
    /// The ring's counts, as far as they are accounted for.
    written: u64,
    dropped: u64,
    /// Pages are missing just before this one.
    after_gap: bool,
}

impl<'a> Decoder<'a> {
    pub fn new(trace: &'a Trace, stream: &'a Stream) -> Self {
        let (task, callers) = (TaskId::UNKNOWN, Callers::default());
        let state =
            State { task, image: None, ticks: 0, stack_base: 0, callers, written: 0, dropped: 0, after_gap: false };
        Self { trace, stream, next_block: 0, words: Vec::new(), at: 0, ready: VecDeque::new(), state }
    }

    /// The next event, once [`Self::fill`] has run.
    pub fn peek(&self) -> Option<&Event> {
        self.ready.front()
    }

    #[inline]
    pub fn next(&mut self, tasks: &mut Tasks) -> io::Result<Option<Event>> {
        let event = self.ready.pop_front();
        if self.ready.is_empty() {
            self.fill(tasks)?;
        }
        Ok(event)
    }

    pub fn fill(&mut self, tasks: &mut Tasks) -> io::Result<()> {
        while self.ready.len() < BATCH || self.ready.back().is_some_and(|last| !last.what.is_event()) {
            if let Some((item, len)) = Item::read(&self.words[self.at..]) {
                self.state.apply(item, self.trace, tasks, &mut self.ready);
                self.at += len;
                continue;
            }
            self.at = 0;
            if !self.stream.read(&self.trace.file, self.next_block, &mut self.words)? {
                self.words = Vec::new();
                break;
            }
            self.next_block += 1;
        }
        Ok(())
    }
}

impl<'a> State<'a> {
    #[inline]
    fn apply(&mut self, item: Item, trace: &'a Trace, tasks: &mut Tasks, ready: &mut VecDeque<Event>) {
        let (ticks, what) = match item {
            Item::Event(event) => {
                self.ticks = self.ticks >> 32 << 32 | u64::from(event.ticks);
                (self.ticks, self.function_event(event))
            }
            Item::Marker(moment, text) => (moment.ticks, What::Marker { text: text.into(), stack: moment.stack }),
            Item::Stack(moment, &[site, ref addresses @ ..]) => (moment.ticks, self.stack(site as u32, addresses)),
            Item::UnknownEvent | Item::Stack(..) => (self.ticks, What::Unknown),
            note => return self.note(note, trace, tasks, ready),
        };
        self.written = self.written.wrapping_add(1);
        ready.push_back(Event { ticks, task: self.task, what });
    }

    #[inline]
    fn function_event(&mut self, event: ring::Event) -> What {
        let (site, stack) = (Image::site(self.image, event.site), self.stack_base.wrapping_add(event.stack * 8));
        match event.action {
            Action::Entry | Action::TailEntry => {
                What::Entry { site, stack, is_tail: event.action == Action::TailEntry }
            }
            Action::Exit => What::Exit { function: site.function, stack },
            Action::Call => {
                let caller = self.callers.get(self.image, event.site, event.stack as usize);
                What::Call { function: site.function, caller }
            }
        }
    }

    fn stack(&self, site: u32, return_addresses: &[u64]) -> What {
        let callers = return_addresses.iter().map(|&address| self.callers.name(self.image, address, site)).collect();
        What::Stack { function: Image::site(self.image, site).function, callers }
    }

    fn note(&mut self, item: Item, trace: &'a Trace, tasks: &mut Tasks, ready: &mut VecDeque<Event>) {
        let ticks = self.ticks;
        let mut lose =
            |task, count| ready.extend((count > 0).then_some(Event { ticks, task, what: What::Lost(count) }));
        match item {
            Item::Rebase(bytes) => self.stack_base = self.stack_base.wrapping_add_signed(bytes),
            Item::Sync(moment) => {
                (self.ticks, self.stack_base) = (moment.ticks, moment.stack);
                // A gap is shown where the events go on.
                let gaps = ready.iter_mut().rev().take_while(|event| !event.what.is_event());
                gaps.for_each(|gap| gap.ticks = moment.ticks);
            }
            Item::Caller(address) => self.callers.set(self.image, address),
            Item::Dropped(dropped) => {
                lose(self.task, dropped.saturating_sub(self.dropped));
                self.dropped = self.dropped.max(dropped);
            }
            Item::Thread(thread) => {
                self.image = trace.symbols.images.get(&thread.image);
                let ring::Thread { pid, tid, name, stack_top, .. } = thread;
                let task = tasks.update(Task {
                    pid,
                    tid,
                    exec: self.image.map_or(0, |image| image.stored.exec),
                    stack_top,
                    name,
                });
                let position = thread.written.saturating_add(thread.dropped);
                let gap = position.saturating_sub(self.written.saturating_add(self.dropped));
                let own = gap.min(position.saturating_sub(thread.first));
                lose(self.task, gap - own);
                lose(task, own);
                self.after_gap = thread.written > self.written;
                (self.task, self.written, self.dropped) = (task, thread.written, thread.dropped);
            }
            Item::Open(calls) if self.after_gap => {
                let calls = calls.iter().map(|call| (Image::site(self.image, call.site()), call.stack())).collect();
                ready.push_back(Event { ticks, task: self.task, what: What::Open(calls) });
            }
            _ => {}
        }
    }
}
