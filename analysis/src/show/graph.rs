//! The layout of the `function_graph` tracer.

use super::Timestamp;
use crate::Trace;
use crate::decode::{Event, Task, What};
use crate::nesting::{Place, Visitor};
use elftrace_format::filter::{Setting, Settings};
use std::fmt::Write;

pub fn header(text: &mut String, options: &Settings) {
    let columns = [
        (Setting::FuncgraphAbstime, ["     TIME      ", "      |        "]),
        (Setting::FuncgraphCpu, ["     TID  ", "      |   "]),
        (Setting::FuncgraphProc, ["  TASK/PID       ", "   |    |        "]),
        (Setting::FuncgraphDuration, ["  DURATION   ", "   |   |      "]),
    ];
    for (line, last) in ["FUNCTION CALLS", "|   |   |   |"].into_iter().enumerate() {
        let shown: String = columns.iter().filter(|(option, _)| options.has(*option)).map(|(_, it)| it[line]).collect();
        let _ = writeln!(text, "#{shown}{:15}{last}", "");
    }
}

type Call = crate::nesting::Call<u8>;

/// The marks of a call whose entry was printed: as `name() {`, or with its exit as `name();`.
const OPENED: u8 = 1;
const FOLDED: u8 = 2;

/// Prints what one event gives rise to.
pub struct Lines<'a> {
    pub text: &'a mut String,
    pub trace: &'a Trace,
    pub options: &'a Settings,
    pub task: &'a Task,
    pub shown: bool,
    pub event: &'a Event,
}

impl Lines<'_> {
    fn line(&mut self, depth: usize, ticks: Option<u64>, parts: &[&str]) {
        let has = |option| self.options.has(option);
        if has(Setting::FuncgraphAbstime) {
            let _ = write!(self.text, "{} |  ", Timestamp(self.trace, self.event.ticks));
        }
        if has(Setting::FuncgraphCpu) {
            let _ = write!(self.text, " {:7}) ", self.task.tid);
        }
        if has(Setting::FuncgraphProc) {
            let _ = write!(self.text, "{:^14} | ", format!("{:.7}-{}", super::thread_name(self.task), self.task.pid));
        }
        if has(Setting::FuncgraphDuration) {
            let ns = ticks.filter(|_| self.trace.has_time()).map(|ticks| self.trace.duration(ticks));
            duration(self.text, ns, has(Setting::FuncgraphOverhead));
            self.text.push_str("|  ");
        }
        self.text.extend(std::iter::repeat_n("  ", depth).chain(parts.iter().copied()));
        self.text.push('\n');
    }
}

impl Visitor for Lines<'_> {
    type Data = u8;
    const IN_ORDER: bool = true;
    const FINDS_LEAVES: bool = true;

    fn event(&mut self, place: Place, what: &What, _: Option<&mut Call>) {
        match what {
            _ if !self.shown => {}
            What::Marker { text, .. } => {
                self.line(place.depth, None, &["/* ", &super::marker(text).to_string(), " */"])
            }
            What::Call { function, .. } => self.line(place.depth, None, &[self.trace.symbols.name(*function), "();"]),
            What::Stack { .. } => super::function::line(self.text, self.trace, self.task, self.event),
            _ => {}
        }
    }

    fn enter(&mut self, place: Place, call: &mut Call, _: Option<&mut Call>) {
        let (end, true) = (place.leaf_until, self.shown) else { return };
        call.data = if end.is_some() { FOLDED } else { OPENED };
        let ticks = end.zip(call.start).map(|(end, start)| end.saturating_sub(start));
        self.line(
            place.depth,
            ticks,
            &[self.trace.symbols.name(call.function), if end.is_some() { "();" } else { "() {" }],
        );
    }

    fn exit(&mut self, place: Place, call: &mut Call, _: Option<&mut Call>) {
        let ticks = call.start.map(|start| place.ticks.saturating_sub(start));
        let needs_name = call.resumed || self.options.has(Setting::FuncgraphTail);
        match call.data {
            _ if !self.shown => {}
            FOLDED => {}
            OPENED if !needs_name && (ticks.is_some() || call.entry_only) => self.line(place.depth, ticks, &["}"]),
            _ => self.line(place.depth, ticks, &["} /* ", self.trace.symbols.name(call.function), " */"]),
        }
    }
}

/// The duration column: a mark, a space, and microseconds in at most seven digits unless they need more.
fn duration(text: &mut String, ns: Option<u64>, is_marked: bool) {
    const WIDTH: usize = 14;
    const MARKS: [char; 7] = [' ', '+', '!', '#', '*', '@', '$'];
    let start = text.len();
    if let Some(ns) = ns {
        let mark = MARKS[(4..10).take_while(|&power| is_marked && ns > 10u64.pow(power)).count()];
        let (whole, decimals) = (ns / 1000, 7u32.saturating_sub((ns / 1000).max(1).ilog10() + 1).min(3));
        let _ = match decimals {
            0 => write!(text, "{mark} {whole} us "),
            _ => write!(text, "{mark} {whole}.{:01$} us ", ns % 1000 / 10u64.pow(3 - decimals), decimals as usize),
        };
    }
    text.extend(std::iter::repeat_n(' ', WIDTH.saturating_sub(text.len() - start)));
}

#[cfg(test)]
mod tests {
    #[test]
    fn durations_are_laid_out_as_in_the_kernel() {
        let rows = [
            (None, "              "),
            (Some(412), "  0.412 us    "),
            (Some(10_000), "  10.000 us   "),
            (Some(10_001), "+ 10.001 us   "),
            (Some(104_300), "! 104.300 us  "),
            (Some(1_000_001), "# 1000.001 us "),
            (Some(12_345_678), "* 12345.67 us "),
            (Some(123_456_789), "@ 123456.7 us "),
            (Some(1_234_567_890), "$ 1234567 us  "),
            (Some(123_456_789_000), "$ 123456789 us "),
        ];
        for (ns, expected) in rows {
            let mut text = String::new();
            super::duration(&mut text, ns, true);
            assert_eq!(text, expected);
        }
    }
}
