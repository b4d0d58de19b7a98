//! `record --overhead`, and the warning that tracing took most of the time.

mod tuning;

use crate::failure::{Failure, say};
use elftrace_analysis::Recorded;
use elftrace_analysis::budget::{self, Budget};
use std::fs::File;
use std::path::Path;
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// Less tracing than this is not worth a warning.
const NOTICEABLE: Duration = Duration::from_millis(100);
/// The most functions that are named at the end.
const LISTED: usize = 40;

#[derive(clap::Args)]
pub struct Overhead {
    /// Turn tiny, hot functions off, to add at most this share to the running time
    #[arg(long = "overhead", value_name = "PERCENT")]
    budget: Option<Budget>,
}

/// Watches one recording.
pub struct Tuner {
    budget: Option<Budget>,
    rings: Option<File>,
    /// The thread that tunes, so that the recorder never waits for a stop. It ends when the sender is dropped.
    thread: Option<(Sender<()>, JoinHandle<Vec<String>>)>,
    turned_off: Vec<String>,
    pid: i32,
    start: (Instant, [Duration; 2]),
    /// The time that has passed, and the CPU time that the program has used in it.
    elapsed: (Duration, Duration),
}

impl Overhead {
    /// For the process `pid`, which has just been started or attached to, and writes to the file of rings at `rings`.
    /// The program is running by now, so what goes wrong is only a warning.
    pub fn start(&self, rings: &Path, pid: i32) -> Result<Tuner, Failure> {
        let thread = self.budget.and_then(|budget| {
            let ((sender, end), rings) = (mpsc::channel(), rings.to_owned());
            let thread = std::thread::Builder::new().spawn(move || tuning::tune(&rings, pid, budget, &end));
            Some((sender, thread.inspect_err(|error| tuning::give_up(pid, error)).ok()?))
        });
        let (rings, start) = (File::open(rings).ok(), (Instant::now(), cpu_times(pid)));
        Ok(Tuner {
            budget: self.budget,
            rings,
            thread,
            turned_off: Vec::new(),
            pid,
            start,
            elapsed: Default::default(),
        })
    }
}

/// Of the process `pid` if it is still there, and of our children that have ended.
fn cpu_times(pid: i32) -> [Duration; 2] {
    // SAFETY: each call fills in plain data, or leaves the zeros.
    let (own, children) = unsafe {
        let (mut clock, mut own, mut children): (_, libc::timespec, libc::rusage) = std::mem::zeroed();
        if libc::clock_getcpuclockid(pid, &raw mut clock) == 0 {
            libc::clock_gettime(clock, &raw mut own);
        }
        libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut children);
        (own, children)
    };
    let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    [Duration::new(own.tv_sec as u64, own.tv_nsec as u32), time(children.ru_utime) + time(children.ru_stime)]
}

impl Tuner {
    /// Stops changing the program. A change that is under way is finished first.
    pub fn stop(&mut self) {
        let ((start, before), after) = (self.start, cpu_times(self.pid));
        self.elapsed = (start.elapsed(), after[0].saturating_sub(before[0]) + after[1].saturating_sub(before[1]));
        if let Some((sender, thread)) = self.thread.take() {
            drop(sender);
            self.turned_off = thread.join().unwrap_or_default();
        }
    }

    /// Says what there is to say, just before `record`'s last line.
    pub fn finish(self, recorded: &Recorded) {
        if let Some(budget) = self.budget {
            return list(&self.turned_off, budget);
        }
        let tracing = self.rings.and_then(|rings| budget::tracing_time(rings, recorded.events + recorded.lost));
        let (tracing, (wall, cpu)) = (tracing.unwrap_or_default(), self.elapsed);
        // Much less CPU time than tracing means that other processes did the work, and nobody has waited for them.
        let all = if tracing > 3 * cpu { wall } else { cpu };
        if tracing >= NOTICEABLE && tracing > all / 2 {
            say(format_args!(
                "warning: tracing took most of the program's {:.2} s; record with --overhead 5%, or with the filter \
                 that elftrace suggest writes",
                all.as_secs_f64()
            ));
        }
    }
}

fn list(names: &[String], budget: Budget) {
    if !names.is_empty() {
        let listed: String = names.iter().take(LISTED).map(|name| format!("\n  {name}")).collect();
        let more = names.len().saturating_sub(LISTED);
        let rest = if more > 0 { format!("\n  and {more} more, which elftrace info lists") } else { String::new() };
        let plural = if names.len() == 1 { "" } else { "s" };
        say(format_args!(
            "turned off {} function{plural} to keep the overhead within {budget}:{listed}{rest}",
            names.len()
        ));
    }
}
