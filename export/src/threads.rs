//! The names of threads and processes, known before their first events are written.

use elftrace_analysis::{Bounds, Counting, Error, Task, TaskId, Tasks, Trace};
use elftrace_format::filter::Text;
use rustc_hash::FxHashMap;

pub struct Threads {
    /// Within the bounds.
    pub events: u64,
    /// As the first pass left them.
    last: Tasks,
    /// The main thread of each process, or else its first.
    leaders: FxHashMap<(u32, u64), TaskId>,
    /// By their IDs in the second pass.
    met: Vec<TaskId>,
}

impl Threads {
    pub fn of(trace: &Trace, bounds: &Bounds) -> Result<Self, Error> {
        let (walked, mut leaders) = (trace.walk(bounds, &mut Counting)?, FxHashMap::default());
        for (id, task) in walked.tasks.all.iter().enumerate() {
            let leader = leaders.entry((task.pid, task.exec)).or_insert(TaskId(id));
            if task.tid == task.pid {
                *leader = TaskId(id);
            }
        }
        Ok(Self { events: walked.events, last: walked.tasks, leaders, met: Vec::new() })
    }

    /// For [`Visitor::thread`](elftrace_analysis::Visitor::thread).
    pub fn meet(&mut self, id: TaskId, task: &Task) {
        let mut known = self.last.find(task);
        if known == TaskId::UNKNOWN && id != TaskId::UNKNOWN {
            // A running program has started it since the first pass.
            known = TaskId(self.last.all.len());
            self.last.all.push(task.clone());
            self.leaders.entry((task.pid, task.exec)).or_insert(known);
        }
        self.met.resize(self.met.len().max(id.0 + 1), TaskId::UNKNOWN);
        self.met[id.0] = known;
    }

    #[inline]
    pub fn task(&self, id: TaskId) -> &Task {
        &self.last.all[self.met.get(id.0).unwrap_or(&TaskId::UNKNOWN).0]
    }

    pub fn name(&self, id: TaskId) -> String {
        name_of(self.task(id))
    }

    pub fn process_name(&self, id: TaskId) -> String {
        let task = self.task(id);
        name_of(&self.last.all[self.leaders[&(task.pid, task.exec)].0])
    }
}

fn name_of(task: &Task) -> String {
    if task.name().is_empty() { "<...>".into() } else { Text(task.name()).to_string() }
}
