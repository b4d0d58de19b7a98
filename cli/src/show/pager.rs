//! Output through `$PAGER` or `less`.
//!
//! The pager starts with the first text, so an error before that is not lost behind it. From then on it has the
//! terminal: this program ends when the pager does, and never before.

use std::env;
use std::io::{self, Write};
use std::process::{self, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

/// Gives `print` a pager to write to. `None` if there is none that runs; then nothing has been shown.
pub fn page<T>(print: impl FnOnce(&mut dyn Write) -> T) -> Option<T> {
    let mut pager = Pager { command: command()?, running: None };
    let result = print(&mut pager);
    pager.running.is_none_or(|running| running.is_ok_and(Running::finish)).then_some(result)
}

fn command() -> Option<Command> {
    // Colours need `-R` whatever `$LESS` says.
    let line = env::var("PAGER").unwrap_or_else(|_| "less -R".into());
    let is_plain = line.chars().all(|letter| letter.is_alphanumeric() || " -_+./,:".contains(letter));
    let words = if is_plain { line.split_whitespace().collect() } else { vec!["sh", "-c", &line] };
    let mut command = Command::new(words.first().filter(|_| words != ["cat"])?);
    command.args(&words[1..]).stdin(Stdio::piped());
    // Quit if all fits on the screen, pass colours on, and leave the text there.
    command.envs([("LESS", "FRX"), ("LV", "-c")].into_iter().filter(|(name, _)| env::var_os(name).is_none()));
    Some(command)
}

struct Pager {
    command: Command,
    running: Option<io::Result<Running>>,
}

impl Write for Pager {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        match self.running.get_or_insert_with(|| Running::start(&mut self.command)) {
            Ok(running) => running.input.write(text),
            Err(error) => Err(error.kind().into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Running {
    input: ChildStdin,
    is_all_written: Arc<AtomicBool>,
    /// Says whether the pager ran.
    watcher: JoinHandle<bool>,
}

impl Running {
    fn start(command: &mut Command) -> io::Result<Self> {
        let mut child = command.spawn()?;
        let input = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        // Ctrl-C is the pager's: `less` stops a search by it, and stays.
        interrupt_by(libc::SIG_IGN);
        let is_all_written = Arc::new(AtomicBool::new(false));
        let is_done = is_all_written.clone();
        // A filter may write nothing for a long time, and so not notice that the pager has gone.
        let watcher = thread::Builder::new().spawn(move || {
            // A shell's statuses for a program that it cannot run.
            let has_run = !matches!(child.wait().ok().as_ref().and_then(ExitStatus::code), Some(126 | 127));
            if has_run && !is_done.load(SeqCst) {
                process::exit(0);
            }
            interrupt_by(libc::SIG_DFL);
            has_run
        })?;
        Ok(Self { input, is_all_written, watcher })
    }

    /// Waits for the pager to end. False if it never ran.
    fn finish(self) -> bool {
        self.is_all_written.store(true, SeqCst);
        drop(self.input);
        self.watcher.join().unwrap_or(true)
    }
}

fn interrupt_by(action: libc::sighandler_t) {
    // SAFETY: it is given only the default action and the one that ignores, which run no code.
    unsafe { libc::signal(libc::SIGINT, action) };
}
