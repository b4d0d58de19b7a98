//! A sample program that runs beside the test, and talks to it through pipes.

use crate::{AWAIT, Sample};
use elftrace_control::{Controller, Process};
use elftrace_tests::Outcome;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::process::{Child, ChildStdout, Command, Stdio};

/// Runs what follows as a user with no special rights.
pub const AS_NOBODY: &str = "$([ $UID = 0 ] && echo setpriv --reuid 65534 --regid 65534 --clear-groups)";

pub struct Running<'a> {
    sample: &'a Sample,
    command: String,
    child: Child,
    output: BufReader<ChildStdout>,
}

impl<'a> Running<'a> {
    /// Returns once the program has said that it is ready.
    #[track_caller]
    pub fn start(sample: &'a Sample, command: &str) -> Self {
        let mut shell = Command::new("bash");
        shell.args(["-c", &format!("ulimit -c 0 -f 2000000; exec {command} 2>&1")]).current_dir(sample.path(""));
        shell.env_remove("ELFTRACE_FILTER").env_remove("ELFTRACE_OUT");
        let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut running = Self { sample, command: command.into(), child, output };
        assert_eq!(running.line(), "ready", "{command}");
        running
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn controller(&self) -> Controller {
        Controller::new(Process::find(self.id() as i32).unwrap()).unwrap()
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    /// Sends `text`, and returns the answer.
    pub fn ask(&mut self, text: &str) -> String {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
        self.line()
    }

    /// Has `obeys.c` do what each letter stands for.
    #[track_caller]
    pub fn order(&mut self, letters: &str) {
        letters.chars().for_each(|letter| assert_eq!(self.ask(&format!("{letter}\n")), "ok"));
    }

    /// Runs a shell line with the program's ID in `$P`. In what it prints, the ID is `PID` and the folder is `.`.
    pub fn run(&self, line: &str) -> Outcome {
        let outcome = self.sample.run(&format!("P={}; {AWAIT}; {line}", self.id()));
        let folder = self.sample.path("").canonicalize().unwrap();
        let plain =
            |text: String| text.replace(folder.to_str().unwrap(), ".").replace(&format!(" {}:", self.id()), " PID:");
        Outcome { status: outcome.status, stdout: plain(outcome.stdout), stderr: plain(outcome.stderr) }
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        let outcome = self.run(line);
        assert_eq!(outcome.status, 0, "{}: {line}\n{outcome:?}", self.command);
        outcome.stdout
    }

    /// Runs `ctl`, which must have nothing to warn of.
    #[track_caller]
    pub fn ctl(&self, arguments: &str) -> String {
        let outcome = self.run(&format!("elftrace ctl $P {arguments}"));
        let is_quiet = outcome.stderr.lines().all(|line| line.starts_with("elftrace: PID: tracing into "));
        assert!(outcome.status == 0 && is_quiet, "{}: {arguments}\n{outcome:?}", self.command);
        outcome.stdout
    }

    #[track_caller]
    pub fn assert_refused(&self, line: &str, message: &str) {
        let outcome = self.run(line);
        assert!(outcome.status == 1 && outcome.stderr.contains(message), "{line}\n{outcome:?}");
    }

    /// Ends the program's input. It must then find all well, and have said nothing else.
    #[track_caller]
    pub fn finish(mut self) {
        let mut rest = String::new();
        self.child.stdin = None;
        self.output.read_to_string(&mut rest).unwrap();
        assert_eq!((rest.as_str(), self.child.wait().unwrap().code()), ("right\n", Some(0)), "{}", self.command);
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let (status, mut rest) = (self.child.try_wait(), String::new());
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            self.child.stdin = None;
            let _ = self.output.read_to_string(&mut rest);
            eprintln!("{}: {status:?}, after {rest:?}", self.command);
        }
    }
}

/// Whether the code of a process is as in its files, and it has no trace mapped.
pub fn is_untouched(id: u32) -> bool {
    let maps = std::fs::read_to_string(format!("/proc/{id}/maps")).unwrap();
    let memory = std::fs::File::open(format!("/proc/{id}/mem")).unwrap();
    // A file's own code comes before its runtime's.
    let mut files = std::collections::HashSet::new();
    assert!(!maps.is_empty(), "the program has died");
    maps.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()).all(|fields| match fields[..] {
        [range, "r-xp", offset, _, _, path] if path.starts_with('/') && files.insert(path) => {
            let hex = |digits| u64::from_str_radix(digits, 16).unwrap();
            let (start, end) = range.split_once('-').map(|(start, end)| (hex(start), hex(end))).unwrap();
            let (mut loaded, mut stored) = (vec![0; (end - start) as usize], vec![0; (end - start) as usize]);
            memory.read_exact_at(&mut loaded, start).unwrap();
            std::fs::File::open(path).unwrap().read_at(&mut stored, hex(offset)).unwrap();
            loaded == stored
        }
        [_, rights, _, _, _, path, ..] => rights != "rw-s" || path.starts_with("/usr"),
        _ => true,
    })
}

/// Compiles `source` with `flags`, and rewrites it with `--all`.
#[track_caller]
pub fn build_all(source: &str, flags: &str) -> Sample {
    Sample::from_command(&format!(
        "gcc -O2 {flags} -c $S/{source} -o plain.o && gcc -pthread plain.o -o plain && elftrace rewrite --all plain -o traced"
    ))
}

/// The same numbers below `limit` in each run.
pub fn seeded(limit: u64) -> impl Iterator<Item = u64> {
    let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(4), next).map(move |state| (state >> 33) % limit)
}
