//! `record`: checks the filter, runs the program or attaches to it, and says how it went.

use crate::args::{Scope, parse_size};
use crate::ctl::lines::{self, Start};
use crate::failure::{About, Failure, cause, say};
use crate::{child, ctl, elf};
use clap::Args;
use elftrace_analysis::{Recorded, Recorder, Stop, Trace};
use elftrace_control::{Attachment, Controller, Process};
use elftrace_format::trace::{DEFAULT_PATH, FILTER_VARIABLE, OUT_VARIABLE};
use elftrace_launcher::{Launch, Options};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// How often `record -p` checks that the process is still there.
const LOOK_EVERY: Duration = Duration::from_millis(20);

#[derive(Args)]
pub struct Record {
    /// Where the trace goes
    #[arg(short, long, value_name = "TRACE", default_value = DEFAULT_PATH)]
    pub output: PathBuf,
    /// What to trace [default: every site]
    #[arg(short = 'f', long)]
    pub filter_file: Option<PathBuf>,
    /// A filter line, applied after the file's
    #[arg(short = 'F', long = "filter", value_name = "LINE")]
    pub lines: Vec<String>,
    /// Stop recording at this size; the program runs on
    #[arg(long, value_name = "SIZE", default_value = "1G", value_parser = parse_size)]
    pub size_limit: u64,
    /// Also trace the shared libraries whose names match
    #[arg(long = "lib", value_name = "GLOB", value_parser = parse_glob)]
    pub libraries: Vec<String>,
    #[command(flatten)]
    pub scope: Scope,
    /// Run the program itself, never a rewritten copy
    #[arg(long, conflicts_with = "debug_file")]
    pub as_is: bool,
    /// Record a rewritten program that is running, and leave it as it was
    #[arg(short, long, conflicts_with_all = ["command", "libraries", "all", "debug_file", "as_is"])]
    #[arg(value_parser = clap::value_parser!(i32).range(1..))]
    pub pid: Option<i32>,
    /// With -p: stop after this long, such as 500ms, 5s or 2m [default: at Ctrl-C]
    #[arg(long, value_name = "TIME", conflicts_with = "command", value_parser = parse_duration)]
    pub duration: Option<Duration>,
    #[command(flatten)]
    pub overhead: crate::overhead::Overhead,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required_unless_present = "pid", trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

fn parse_glob(text: &str) -> Result<String, &'static str> {
    if text.is_empty() || text.contains('\n') { Err("give one line, such as 'libz.so*'") } else { Ok(text.into()) }
}

/// A number with no unit is seconds.
fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let ns = elftrace_analysis::parse_duration(text).or_else(|| elftrace_analysis::parse_duration(&format!("{text}s")));
    ns.filter(|&ns| ns > 0).map(Duration::from_nanos).ok_or("give a time such as 500ms, 5s or 2m")
}

pub fn record(arguments: &Record) -> Result<ExitCode, Failure> {
    let filter = lines::gather(arguments.filter_file.as_deref(), &arguments.lines, "-F ", Start::Afresh)?;
    match arguments.pid {
        Some(pid) => attach(arguments, pid, &filter).map(|()| ExitCode::SUCCESS),
        None => launch(arguments, &filter),
    }
}

fn attach(arguments: &Record, pid: i32, filter: &[u8]) -> Result<(), Failure> {
    let (output, name) = (&arguments.output, &ctl::name(pid));
    let mut controller = Process::find(pid).and_then(Controller::new).about(name)?;
    // Making the recording would replace a trace that the process is writing.
    if let Some(trace) = controller.describe().about(name)?.live_trace() {
        return Err(elftrace_control::Error::AlreadyTracing(trace.into())).about(name);
    }
    child::catch_requests_to_end();
    let mut recorder = Recorder::create(output, filter, arguments.size_limit).about(output)?;
    recorder.module_path = elftrace_launcher::original_path;
    let (attachment, outcome) =
        match Attachment::new(&mut controller, &recorder.address(), |role| ctl::helper(pid, role)) {
            Ok(attached) => attached,
            Err(error) => {
                recorder.cancel().about(output)?;
                return Err(error).about(name);
            }
        };
    ctl::warn(name, &outcome.warnings);
    let (start, mut stopped) = (Instant::now(), None);
    let is_over = || child::is_asked_to_end() || arguments.duration.is_some_and(|time| start.elapsed() >= time);
    let (mut looked, mut tuner) = (start, arguments.overhead.start(&recorder.address(), pid)?);
    while stopped.is_none() && !is_over() {
        stopped = recorder.step().about(output)?;
        tuner.step();
        if looked.elapsed() >= LOOK_EVERY {
            looked = Instant::now();
            if controller.process().has_ended() {
                break;
            }
        }
    }
    tuner.stop();
    let ending = std::thread::spawn(|| attachment.end());
    while !ending.is_finished() {
        recorder.step().about(output)?;
    }
    let recorded = recorder.finish().about(output)?;
    recorded.stopped.inspect(|&stop| announce(output, stop));
    let ended = ending.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    ended.iter().for_each(|warnings| ctl::warn(name, warnings));
    tuner.finish(&recorded);
    say(closing_line(output, Trace::open(output).ok().as_ref(), &recorded));
    ended.map(drop).about(name)
}

fn announce(output: &Path, stop: Stop) {
    let hint = if stop == Stop::SizeLimit { "; trace fewer functions, or raise --size-limit" } else { "" };
    say(format_args!("{}: recording stopped, as {stop}{hint}", output.display()));
}

fn launch(arguments: &Record, filter: &[u8]) -> Result<ExitCode, Failure> {
    let (output, name) = (&arguments.output, Path::new(&arguments.command[0]));
    let debug_file = arguments.scope.debug_file.as_deref();
    debug_file.map(elf::regular_file).transpose()?;
    let options =
        Options { all: arguments.scope.all, as_is: arguments.as_is, debug_file, libraries: &arguments.libraries };
    let (launch, mut command) = Launch::prepare(name.as_os_str(), options, |notice| say(cause(&notice))).about(name)?;
    let mut recorder = Recorder::create(output, filter, arguments.size_limit).about(output)?;
    recorder.module_path = elftrace_launcher::original_path;
    // A pattern may be meant for a library that loads later.
    let checks_patterns = !arguments.libraries.is_empty();
    if checks_patterns {
        recorder.silence_unmatched();
    }
    command.args(&arguments.command[1..]).env(FILTER_VARIABLE, recorder.address()).env_remove(OUT_VARIABLE);
    let mut child = match child::spawn(command) {
        Ok(child) => child,
        Err(error) => {
            recorder.cancel().about(output)?;
            return Err(error).about(name);
        }
    };

    let (mut announced, mut tuner) = (false, arguments.overhead.start(&recorder.address(), child.id() as i32)?);
    let mut announce = |stopped: Option<Stop>| {
        stopped.filter(|_| !std::mem::replace(&mut announced, true)).inspect(|&stop| announce(output, stop));
    };
    let status = loop {
        announce(recorder.step().about(output)?);
        tuner.step();
        if let Some(status) = child::poll(&mut child).about(name)? {
            break status;
        }
    };
    tuner.stop();
    let recorded = recorder.finish().about(output)?;
    announce(recorded.stopped);
    launch.finish();
    // The program may have removed the file.
    let trace = Trace::open(output).ok();
    if let Some(trace) = trace.as_ref().filter(|_| checks_patterns) {
        trace.unmatched_patterns().iter().flatten().for_each(|warning| say(format_args!("filter: {warning}")));
    }
    tuner.finish(&recorded);
    say(closing_line(output, trace.as_ref(), &recorded));
    Ok(child::end_like(status))
}

fn closing_line(output: &Path, trace: Option<&Trace>, recorded: &Recorded) -> String {
    let modules = trace.into_iter().flat_map(Trace::modules);
    let (traced, sites) =
        modules.fold((0, 0), |(traced, sites), module| (traced + module.traced, sites + module.sites));
    let amount = match trace.map_or(0, Trace::counted_calls) {
        0 => format!("{} events", recorded.events),
        calls => format!("{calls} calls counted"),
    };
    format!("{traced} of {sites} functions traced, {amount}, {} lost; wrote {}", recorded.lost, output.display())
}

#[cfg(test)]
mod tests {
    #[test]
    fn durations_read_as_people_write_them() {
        let rows = [("500ms", 500), ("5s", 5000), ("2m", 120_000), ("1.5", 1500), ("1 h", 3_600_000)];
        for (text, expected) in rows {
            assert_eq!(super::parse_duration(text).map(|time| time.as_millis()), Ok(expected), "{text}");
        }
        for text in ["", "0", "-1s", "5x", "s", "inf", "1e99"] {
            assert!(super::parse_duration(text).is_err(), "{text}");
        }
    }
}
