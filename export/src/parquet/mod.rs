//! Parquet: a row for each call, written when the call ends.

mod table;

use crate::outermost::Outermost;
use crate::threads::Threads;
use elftrace_analysis::{Bounds, Caller, Error, Function, Place, Task, TaskId, Trace, Visitor, Walked, What};
use std::fs::File;
use std::io;
use table::Table;

/// The rows that are kept until they are written as one group.
const GROUP_ROWS: usize = 1 << 17;

/// In ticks.
struct Row {
    open: Open,
    function: Function,
    /// The whole call's, and its own.
    lengths: Option<(u64, u64)>,
    has_exit: bool,
}

/// What is known at a call's start.
#[derive(Clone, Copy, Default)]
struct Open {
    /// From 1, in the order of a thread's entries. 0 for none.
    id: u64,
    parent_id: u64,
    /// Unless the entry was lost.
    start: Option<u64>,
    caller: Option<Function>,
    task: u32,
    depth: u32,
    has_entry: bool,
    is_recursive: bool,
    /// A call that was lost track of has its row already.
    is_pending: bool,
}

type Call = elftrace_analysis::Call<Open>;

struct Rows<'a> {
    table: Table<'a>,
    rows: Vec<Row>,
    last_id: u64,
    outermost: Outermost,
    result: parquet::errors::Result<()>,
}

pub fn write(trace: &Trace, bounds: &Bounds, threads: Threads, file: &File) -> Result<Walked, Error> {
    let failure = |error| {
        Error::Output(match error {
            parquet::errors::ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |it| *it),
            error => io::Error::other(error),
        })
    };
    let table = Table::new(trace, threads, file).map_err(failure)?;
    let mut rows = Rows { table, rows: Vec::new(), last_id: 0, outermost: Outermost::default(), result: Ok(()) };
    let walked = trace.walk(bounds, &mut rows)?;
    rows.flush();
    rows.result.and_then(|()| rows.table.finish()).map(|()| walked).map_err(failure)
}

impl Rows<'_> {
    fn flush(&mut self) {
        if self.result.is_ok() && !self.rows.is_empty() {
            self.result = self.table.write_group(&self.rows);
        }
        self.rows.clear();
    }

    #[inline]
    fn push(&mut self, row: Row) {
        self.rows.push(row);
        if self.rows.len() == GROUP_ROWS {
            self.flush();
        }
    }

    #[inline]
    fn open(&mut self, place: Place, parent: Option<&mut Call>) -> Open {
        self.last_id += 1;
        Open {
            id: self.last_id,
            parent_id: parent.as_ref().map_or(0, |parent| parent.data.id),
            start: Some(place.ticks),
            caller: parent.map(|parent| parent.function),
            task: place.task.0 as u32,
            depth: place.depth as u32,
            has_entry: true,
            is_recursive: false,
            is_pending: true,
        }
    }

    #[inline]
    fn close(&mut self, place: Place, call: &mut Call, has_exit: bool) {
        if std::mem::take(&mut call.data.is_pending) {
            if call.start.is_some() && !call.data.is_recursive {
                self.outermost.close(call);
            }
            let lengths = call.start.map(|start| (place.ticks.saturating_sub(start), call.own_ticks));
            self.push(Row {
                open: call.data,
                function: call.function,
                lengths,
                has_exit: has_exit && !call.entry_only,
            });
        }
    }
}

impl Visitor for Rows<'_> {
    type Data = Open;

    fn thread(&mut self, id: TaskId, task: &Task) {
        self.table.threads.meet(id, task);
    }

    #[inline]
    fn enter(&mut self, place: Place, call: &mut Call, parent: Option<&mut Call>) {
        let is_recursive = call.start.is_some() && !self.outermost.open(call);
        call.data = Open { is_recursive, ..self.open(place, parent) };
    }

    fn resume(&mut self, place: Place, call: &mut Call, parent: Option<&mut Call>) {
        self.enter(place, call, parent);
        (call.data.start, call.data.has_entry) = (call.start, false);
    }

    #[inline]
    fn exit(&mut self, place: Place, call: &mut Call, _: Option<&mut Call>) {
        self.close(place, call, true);
    }

    fn lose_track(&mut self, place: Place, call: &mut Call, _: Option<&mut Call>) {
        self.close(place, call, false);
    }

    fn event(&mut self, place: Place, what: &What, inside: Option<&mut Call>) {
        if let What::Call { function, caller } = *what {
            let caller = if let Caller::Named(caller) = caller { Some(caller) } else { None };
            let open = Open { caller, ..self.open(place, inside) };
            self.push(Row { open, function, lengths: None, has_exit: false });
        }
    }

    fn goes_on(&mut self) -> bool {
        self.result.is_ok()
    }
}
