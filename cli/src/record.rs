//! `record`: checks the filter, runs the program, and says how it went.

use crate::args::{Scope, parse_size};
use crate::failure::{About, Failure, cause, say};
use crate::{child, elf};
use clap::Args;
use elftrace_analysis::{Recorded, Recorder, Stop, Trace};
use elftrace_format::filter::{BACK_TO_TOP, Filter, MAX_TEXT};
use elftrace_format::trace::{DEFAULT_PATH, FILTER_VARIABLE, OUT_VARIABLE};
use elftrace_launcher::{Launch, Options};
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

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
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

fn parse_glob(text: &str) -> Result<String, &'static str> {
    if text.is_empty() || text.contains('\n') { Err("give one line, such as 'libz.so*'") } else { Ok(text.into()) }
}

pub fn record(arguments: &Record) -> Result<ExitCode, Failure> {
    let (output, name) = (&arguments.output, Path::new(&arguments.command[0]));
    let filter = filter(arguments)?;
    let debug_file = arguments.scope.debug_file.as_deref();
    debug_file.map(elf::regular_file).transpose()?;
    let options =
        Options { all: arguments.scope.all, as_is: arguments.as_is, debug_file, libraries: &arguments.libraries };
    let (launch, mut command) = Launch::prepare(name.as_os_str(), options, |notice| say(cause(&notice))).about(name)?;
    let mut recorder = Recorder::create(output, &filter, arguments.size_limit).about(output)?;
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

    let mut announced = false;
    let mut announce = |stopped: Option<Stop>| {
        if let Some(stop) = stopped.filter(|_| !std::mem::replace(&mut announced, true)) {
            let hint = if stop == Stop::SizeLimit { "; trace fewer functions, or raise --size-limit" } else { "" };
            say(format_args!("{}: recording stopped, as {stop}{hint}", output.display()));
        }
    };
    let status = loop {
        announce(recorder.step().about(output)?);
        if let Some(status) = child::poll(&mut child).about(name)? {
            break status;
        }
    };
    let recorded = recorder.finish().about(output)?;
    announce(recorded.stopped);
    launch.finish();
    // The program may have removed the file.
    let trace = Trace::open(output).ok();
    if let Some(trace) = trace.as_ref().filter(|_| checks_patterns) {
        trace.unmatched_patterns().iter().flatten().for_each(|warning| say(format_args!("filter: {warning}")));
    }
    say(closing_line(output, trace.as_ref(), &recorded));
    Ok(child::end_like(status))
}

/// The file's text, then the lines from the command line, each checked under its own name.
fn filter(arguments: &Record) -> Result<Vec<u8>, Failure> {
    let mut text = Vec::new();
    if let Some(path) = &arguments.filter_file {
        File::open(path).and_then(|file| file.take(MAX_TEXT as u64 + 1).read_to_end(&mut text)).about(path)?;
        let has_instances = Filter::read(&text).about(path)?.slots[1..].iter().any(Option::is_some);
        if text.len() > MAX_TEXT {
            return Err("too large for a filter").about(path);
        }
        text.extend(if has_instances && !arguments.lines.is_empty() { BACK_TO_TOP } else { b"" });
    }
    let mut filter = Filter::read(&text).unwrap_or_default();
    for line in &arguments.lines {
        filter.follow(line.as_bytes(), &mut |_, _, _| {}).about(format!("-F {line:?}").as_ref())?;
        text.extend(text.last().filter(|&&last| last != b'\n').map(|_| b'\n'));
        text.extend(line.bytes());
    }
    Ok(text)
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
