//! pprof's `profile.proto`, gzipped. A sample is a stack with its calls and its own time.
//!
//! Fields may come in any order, so the samples are written first, and what they refer to after them.

use crate::protobuf::Protobuf;
use crate::sink::Sink;
use crate::tree::{Tree, frame_name};
use elftrace_analysis::origin::Origins;
use elftrace_analysis::{Bounds, Error, Function, Trace, Walked};
use flate2::Compression;
use flate2::write::GzEncoder;
use rustc_hash::FxHashMap;
use std::fs::File;

/// The field numbers of `Profile`. Those of the small messages are named where they are written.
const SAMPLE_TYPE: u32 = 1;
const SAMPLE: u32 = 2;
const MAPPING: u32 = 3;
const LOCATION: u32 = 4;
const FUNCTION: u32 = 5;
const STRING_TABLE: u32 = 6;
const TIME_NANOS: u32 = 9;
const DURATION_NANOS: u32 = 10;

struct Profile<'a> {
    trace: &'a Trace,
    sink: Sink<GzEncoder<&'a File>>,
    /// Each function has one location, with the same ID.
    ids: FxHashMap<Function, u64>,
    strings: u64,
}

pub fn write(trace: &Trace, bounds: &Bounds, file: &File) -> Result<Walked, Error> {
    let sink = Sink::new(GzEncoder::new(file, Compression::fast()));
    let mut profile = Profile { trace, sink, ids: FxHashMap::default(), strings: 0 };
    let (mut tree, walked) = Tree::grow(trace, bounds, |tree| profile.samples(tree))?;
    profile.samples(&mut tree);
    profile.describe(&walked);
    profile.sink.finish()?.finish().map(|_| walked).map_err(Error::Output)
}

impl Profile<'_> {
    fn samples(&mut self, tree: &mut Tree) -> bool {
        let values = if self.trace.is_timed() { 2 } else { 1 };
        tree.drain(|stack| {
            let (location_id, value) = (1, 2);
            self.sink.bytes.nested(SAMPLE, |out| {
                out.nested(location_id, |out| {
                    for &frame in stack.frames {
                        let next = self.ids.len() as u64 + 1;
                        out.varint(*self.ids.entry(frame).or_insert(next));
                    }
                });
                out.nested(value, |out| [stack.calls, stack.weight][..values].iter().for_each(|&it| out.varint(it)));
            });
            self.sink.spill();
        });
        self.sink.is_ok()
    }

    /// Returns its index.
    fn string(&mut self, text: &str) -> u64 {
        self.sink.bytes.string(STRING_TABLE, text);
        self.strings += 1;
        self.strings - 1
    }

    fn message(&mut self, field: u32, numbers: &[(u32, u64)]) {
        self.sink.bytes.nested(field, |out| numbers.iter().for_each(|&(field, value)| _ = out.number(field, value)));
        self.sink.spill();
    }

    fn describe(&mut self, walked: &Walked) {
        let (trace, origins) = (self.trace, Origins::of(self.trace));
        self.string("");
        // The last is the one that pprof shows unless asked.
        for (name, unit) in [("calls", "count")].into_iter().chain(trace.is_timed().then_some(("time", "nanoseconds")))
        {
            let value_type = [(1, self.string(name)), (2, self.string(unit))];
            self.message(SAMPLE_TYPE, &value_type);
        }
        if trace.has_time() && !walked.ticks.is_empty() {
            let (first, last) = (trace.time(*walked.ticks.start()), trace.time(*walked.ticks.end()));
            self.sink.bytes.number(DURATION_NANOS, last.saturating_sub(first));
            if let Some(offset) = walked.tasks.all.iter().find_map(|task| origins.of_image(task.image)?.wall_offset) {
                self.sink.bytes.number(TIME_NANOS, first.saturating_add_signed(offset));
            }
        }

        // One mapping that claims to have all names keeps pprof from looking for the program's file.
        let (id, filename, build_id, has_functions, has_filenames, has_line_numbers) = (1, 5, 6, 7, 8, 9);
        let only = Some(&origins.builds[..]).and_then(|builds| <&[_; 1]>::try_from(builds).ok()).map(|[only]| only);
        let path = self.string(only.map_or("", |only| &only.path));
        let build = self.string(only.and_then(|only| only.id.as_deref()).unwrap_or_default());
        let claims = [has_functions, has_filenames, has_line_numbers].map(|field| (field, 1));
        self.message(MAPPING, &[[(id, 1), (filename, path), (build_id, build)], claims].concat());

        let mut functions: Vec<_> = std::mem::take(&mut self.ids).into_iter().collect();
        functions.sort_unstable_by_key(|&(_, number)| number);
        let mut paths = FxHashMap::default();
        for (function, number) in functions {
            let source = ((function.0 as usize) < trace.function_count()).then(|| trace.source(function)).flatten();
            let path = source.map_or(0, |source| *paths.entry(source.path).or_insert_with(|| self.string(source.path)));
            let first_line = source.and_then(|source| source.line).unwrap_or(0).into();
            // With no `system_name`, pprof takes the name as it is, and does not strip template arguments from it.
            let (name, filename, start_line, text) = (2, 4, 5, self.string(frame_name(trace, function)));
            self.message(FUNCTION, &[(id, number), (name, text), (filename, path), (start_line, first_line)]);
            let (mapping_id, lines, function_id, line) = (2, 4, 1, 2);
            self.sink.bytes.nested(LOCATION, |out| {
                out.number(id, number).number(mapping_id, 1u64);
                out.nested(lines, |out| _ = out.number(function_id, number).number(line, first_line));
            });
        }
    }
}
