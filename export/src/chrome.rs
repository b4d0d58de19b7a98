//! Chrome's JSON trace events, one a line. A call is one complete event, written at its end.

use crate::sink::Sink;
use crate::threads::Threads;
use crate::timeline::{Instant, Name, Slice, TrackId, Writer};
use elftrace_analysis::{Error, Function, Task, TaskId, Trace};
use rustc_hash::FxHashSet;
use std::fs::File;

/// The format knows only threads, so a spare track gets an ID above any that Linux hands out.
const FIRST_SPARE_TID: usize = 1 << 22;

pub struct Chrome<'a> {
    trace: &'a Trace,
    sink: Sink<&'a File>,
    /// Quoted, by function. Empty until it is used.
    names: Vec<Box<str>>,
    /// The keys that put an event on each track.
    tracks: Vec<String>,
    processes: FxHashSet<(u32, u64)>,
    separator: &'static str,
}

/// Safe also where a tool pastes the file into a web page.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('<', "\\u003c")
}

impl<'a> Chrome<'a> {
    pub fn new(trace: &'a Trace, file: &'a File) -> Self {
        let (mut sink, names) = (Sink::new(file), vec![Box::default(); trace.function_count()]);
        sink.text(r#"{"displayTimeUnit":"ns","traceEvents":["#);
        Self { trace, sink, names, tracks: Vec::new(), processes: FxHashSet::default(), separator: "\n" }
    }

    #[inline]
    fn open(&mut self, phase: &str, track: TrackId) {
        self.sink.spill();
        let separator = std::mem::replace(&mut self.separator, ",\n");
        self.sink.text(separator).text(r#"{"ph":""#).text(phase).text(&self.tracks[track]);
    }

    /// In microseconds.
    #[inline]
    fn time(&mut self, key: &str, ns: u64) {
        let digits = [100, 10, 1].map(|unit| b'0' + (ns / unit % 10) as u8);
        self.sink.text(key).number(ns / 1000).text(".").bytes.extend_from_slice(&digits);
    }

    #[inline]
    fn function(&mut self, function: Function) {
        let name = &mut self.names[function.0 as usize];
        if name.is_empty() {
            *name = quoted(self.trace.name(function)).into();
        }
        self.sink.text(r#","name":"#).text(name);
    }

    fn metadata(&mut self, track: TrackId, key: &str, name: &str) {
        self.open("M", track);
        write!(self.sink, r#","name":"{key}","args":{{"name":{}}}}}"#, quoted(name));
    }

    fn add_track(&mut self, pid: u32, tid: usize, name: &str) {
        self.tracks.push(format!(r#"","pid":{pid},"tid":{tid}"#));
        self.metadata(self.tracks.len() - 1, "thread_name", name);
    }
}

impl Writer for Chrome<'_> {
    fn thread_track(&mut self, track: TrackId, threads: &Threads, id: TaskId) {
        let task = threads.task(id);
        self.add_track(task.pid, task.tid as usize, &threads.name(id));
        if self.processes.insert((task.pid, task.exec)) {
            self.metadata(track, "process_name", &threads.process_name(id));
        }
    }

    fn spare_track(&mut self, track: TrackId, name: &str, _: TrackId, task: &Task) {
        self.add_track(task.pid, FIRST_SPARE_TID + track, name);
    }

    fn begin(&mut self, _: TrackId, _: Slice) {}

    #[inline]
    fn end(&mut self, track: TrackId, slice: Slice, ns: u64, has_ended: bool) {
        self.open("X", track);
        self.time(r#","ts":"#, slice.start_ns);
        self.time(r#","dur":"#, ns - slice.start_ns);
        self.function(slice.function);
        self.sink.text(if has_ended { r#","cat":"call"}"# } else { r#","cat":"call","args":{"unfinished":true}}"# });
    }

    fn instant(&mut self, track: TrackId, ns: u64, Instant { name, category, argument }: Instant) {
        self.open("i", track);
        self.time(r#","s":"t","ts":"#, ns);
        match name {
            Name::Function(function) => self.function(function),
            Name::Text(text) => _ = self.sink.text(r#","name":"#).text(&quoted(text)),
        }
        self.sink.text(r#","cat":""#).text(category).text("\"");
        if let Some((name, value)) = argument {
            self.sink.text(r#","args":{""#).text(name).text("\":").text(&quoted(value)).text("}");
        }
        self.sink.text("}");
    }

    fn is_ok(&self) -> bool {
        self.sink.is_ok()
    }

    fn finish(mut self) -> Result<(), Error> {
        self.sink.text("\n]}\n");
        self.sink.finish().map(drop)
    }
}
