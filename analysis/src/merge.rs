//! The events of all rings, by time.

use crate::Trace;
use crate::decode::{Decoder, Event, TaskId, Tasks, What};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};
use std::io;
use std::sync::atomic::Ordering::Relaxed;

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
}

impl<'a> Merged<'a> {
    pub fn new(trace: &'a Trace) -> io::Result<Self> {
        let mut tasks = Tasks::default();
        let mut decoders: Vec<_> = trace.streams.iter().map(|stream| Decoder::new(trace, stream)).collect();
        decoders.iter_mut().try_for_each(|decoder| decoder.fill(&mut tasks))?;
        let first = |(index, decoder): (usize, &Decoder)| Some(Reverse((decoder.peek()?.ticks, index)));
        let waiting = decoders.iter().enumerate().skip(1).filter_map(first).collect();
        let mut execs = HashSet::new();
        let shares_threads = !trace.symbols.images.values().all(|image| execs.insert(image.stored.exec));
        Ok(Self { tasks, decoders, current: 0, waiting, shares_threads, unplaced: trace.header.lost.load(Relaxed) })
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
        self.decoders[self.current].next(&mut self.tasks)
    }

    /// What `task`, which had the last event, does next.
    pub fn following(&self, task: TaskId) -> Option<&Event> {
        let decoders = if self.shares_threads { &self.decoders } else { &self.decoders[self.current..=self.current] };
        decoders.iter().filter_map(Decoder::peek).filter(|event| event.task == task).min_by_key(|event| event.ticks)
    }
}
