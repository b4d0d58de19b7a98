//! The events of all rings, by time, less those that a follower has consumed.

use crate::Trace;
use crate::decode::{Decoder, Event, TaskId, Tasks, What};
use crate::stream::Stream;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};
use std::io;

pub struct Merged<'a> {
    pub tasks: Tasks,
    decoders: Vec<Decoder<'a>>,
    /// The decoder that gave the last event, and when each of the others has its next.
    current: usize,
    waiting: BinaryHeap<Reverse<(u64, usize)>>,
    /// A process has several runtimes, and so a thread may have several rings.
    shares_threads: bool,
    /// The losses of threads that had no ring. They come last.
    unplaced: u64,
    /// By decoder. Empty if nothing has been consumed.
    seams: Vec<Seam>,
}

/// What is left over where the consumed events of a ring end.
#[derive(Default)]
struct Seam {
    /// The calls that are open there, as a note to come before the next event.
    open: Option<Event>,
    /// The consumed part of the loss that comes next.
    lost: u64,
}

impl What {
    /// How many events of its ring, kept or lost, this stands for.
    pub fn count(&self) -> u64 {
        if let Self::Lost(count) = *self { count } else { self.is_event().into() }
    }
}

impl Seam {
    /// Passes over the consumed events.
    fn find(stream: &Stream, decoder: &mut Decoder, tasks: &mut Tasks) -> io::Result<Self> {
        let (mut left, mut task, mut calls) = (stream.consumed, TaskId::UNKNOWN, Vec::new());
        while stream.consumed > 0 && decoder.peek().is_some_and(|next| next.what.count() <= left) {
            let Some(event) = decoder.next(tasks)? else { break };
            left -= event.what.count();
            if std::mem::replace(&mut task, event.task) != event.task {
                calls.clear();
            }
            match event.what {
                What::Open(open) => calls = open.into(),
                What::Entry { site, stack, is_tail } => {
                    while calls.pop_if(|&mut (_, open)| open < stack || open == stack && !is_tail).is_some() {}
                    calls.push((site, stack));
                }
                What::Exit { stack, .. } => while calls.pop_if(|&mut (_, open)| open <= stack).is_some() {},
                _ => {}
            }
        }
        let next = decoder.peek().filter(|_| !stream.is_continued && !calls.is_empty());
        Ok(Self {
            open: next.map(|next| Event { ticks: next.ticks, task, what: What::Open(calls.into()) }),
            lost: left,
        })
    }
}

impl<'a> Merged<'a> {
    pub fn new(trace: &'a Trace) -> io::Result<Self> {
        Self::with_tasks(trace, Tasks::default())
    }

    /// `tasks` are those that an earlier part of the same trace had.
    pub fn with_tasks(trace: &'a Trace, mut tasks: Tasks) -> io::Result<Self> {
        let mut decoders: Vec<_> = trace.streams.iter().map(|stream| Decoder::new(trace, stream)).collect();
        decoders.iter_mut().try_for_each(|decoder| decoder.fill(&mut tasks))?;
        let mut seams = Vec::new();
        if trace.streams.iter().any(|stream| stream.consumed > 0) {
            let each = trace.streams.iter().zip(&mut decoders);
            seams = each.map(|(stream, decoder)| Seam::find(stream, decoder, &mut tasks)).collect::<Result<_, _>>()?;
        }
        let first = |(index, decoder): (usize, &Decoder)| Some(Reverse((decoder.peek()?.ticks, index)));
        let waiting = decoders.iter().enumerate().skip(1).filter_map(first).collect();
        let mut execs = HashSet::new();
        let shares_threads = !trace.symbols.images.values().all(|image| execs.insert(image.stored.exec));
        Ok(Self { tasks, decoders, current: 0, waiting, shares_threads, unplaced: trace.unplaced, seams })
    }

    #[inline]
    pub fn next(&mut self) -> io::Result<Option<Event>> {
        let own = self.decoders.get(self.current).and_then(Decoder::peek).map(|event| (event.ticks, self.current));
        match (own, self.waiting.peek()) {
            (None, None) => {
                let lost = std::mem::take(&mut self.unplaced);
                return Ok((lost > 0).then_some(Event { ticks: 0, task: TaskId::UNKNOWN, what: What::Lost(lost) }));
            }
            (_, Some(&Reverse(other))) if own.is_none_or(|own| other < own) => {
                self.waiting.pop();
                self.waiting.extend(own.map(Reverse));
                self.current = other.1;
            }
            _ => {}
        }
        if self.seams.is_empty() { self.decoders[self.current].next(&mut self.tasks) } else { self.next_after_seam() }
    }

    fn next_after_seam(&mut self) -> io::Result<Option<Event>> {
        let seam = &mut self.seams[self.current];
        if seam.open.is_some() {
            return Ok(seam.open.take());
        }
        let mut event = self.decoders[self.current].next(&mut self.tasks)?;
        if let Some(Event { what: What::Lost(count), .. }) = &mut event {
            *count -= std::mem::take(&mut seam.lost);
        }
        Ok(event)
    }

    /// The stream that had the last event, and what comes next in it.
    pub fn source(&self) -> (usize, Option<&Event>) {
        (self.current, self.decoders.get(self.current).and_then(Decoder::peek))
    }

    /// What `task`, which had the last event, does next.
    pub fn following(&self, task: TaskId) -> Option<&Event> {
        let decoders = if self.shares_threads { &self.decoders } else { &self.decoders[self.current..=self.current] };
        decoders.iter().filter_map(Decoder::peek).filter(|event| event.task == task).min_by_key(|event| event.ticks)
    }
}
