//! Shows how long work is going, on a terminal only.

use elftrace_analysis::{Recorded, Trace};
use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressStyle};
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// Shorter work shows nothing.
const AFTER: Duration = Duration::from_millis(500);
const EVERY: Duration = Duration::from_millis(200);
const STEPS: f64 = 1000.0;

static IS_SILENCED: AtomicBool = AtomicBool::new(false);

/// A job in the background leaves the terminal to others.
fn has_terminal() -> bool {
    // SAFETY: no pointers.
    let is_in_front = unsafe { libc::tcgetpgrp(libc::STDERR_FILENO) == libc::getpgrp() };
    is_in_front && std::env::var_os("TERM").is_some_and(|name| name != "dumb")
}

/// For a command that prints while it reads: shows no bar if that may reach the terminal, also through a pager.
pub fn yield_to_output() {
    let about = io::stdout().as_fd().try_clone_to_owned().and_then(|out| std::fs::File::from(out).metadata());
    IS_SILENCED.store(io::stdout().is_terminal() || about.is_ok_and(|about| about.file_type().is_fifo()), Relaxed);
}

fn bar(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(STEPS as u64).with_style(style.progress_chars("=> "))
}

/// Shows a bar during each long pass over `trace`.
pub fn of_reading(trace: &Trace) {
    if IS_SILENCED.load(Relaxed) || !has_terminal() {
        return;
    }
    let pass = Mutex::new(None::<(Instant, Option<ProgressBar>)>);
    trace.watch(move |done| {
        let Ok(mut pass) = pass.lock() else { return };
        let Some(done) = done else {
            return pass.take().and_then(|(_, shown)| shown).iter().for_each(ProgressBar::finish_and_clear);
        };
        let (start, shown) = pass.get_or_insert_with(|| (Instant::now(), None));
        if start.elapsed() >= AFTER && has_terminal() {
            let shown = shown.get_or_insert_with(|| bar("elftrace: reading [{bar:30}] {percent}%"));
            shown.set_position((done * STEPS) as u64);
        }
    });
}

/// The counts of a recording, until it is dropped.
pub struct Counts {
    /// The program writes to the same terminal, so the counts go to the window's title and not on a line.
    is_shared: bool,
    next: Instant,
    line: Option<ProgressBar>,
    has_title: bool,
}

fn to_terminal(codes: &str) {
    let _ = io::stderr().write_all(codes.as_bytes());
}

impl Counts {
    pub fn new(is_shared: bool) -> Self {
        Self { is_shared, next: Instant::now() + AFTER, line: None, has_title: false }
    }

    pub fn show(&mut self, so_far: impl FnOnce() -> Recorded) {
        if Instant::now() < self.next {
            return;
        }
        self.next = Instant::now() + EVERY;
        if !has_terminal() {
            return;
        }
        let Recorded { events, lost, bytes, .. } = so_far();
        let text = format!(
            "elftrace: recording: {} events, {} lost, {}",
            HumanCount(events),
            HumanCount(lost),
            HumanBytes(bytes)
        );
        if !self.is_shared {
            self.line.get_or_insert_with(|| bar("{msg}")).set_message(text);
        } else if std::env::var_os("TERM").is_some_and(|name| name != "linux") {
            // The first code saves the title. Linux's console has none, and would print parts of these.
            let save = if std::mem::replace(&mut self.has_title, true) { "" } else { "\x1b[22;2t" };
            to_terminal(&format!("{save}\x1b]2;{text}\x07"));
        }
    }
}

impl Drop for Counts {
    fn drop(&mut self) {
        self.line.iter().for_each(ProgressBar::finish_and_clear);
        if self.has_title {
            to_terminal("\x1b]2;\x07\x1b[23;2t");
        }
    }
}
