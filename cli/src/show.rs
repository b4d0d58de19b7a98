//! `show`.

use crate::args::TracePath;
use crate::failure::{About, Failure};
use clap::Args;
use elftrace_analysis::{Display, Error, Follower, Part};
use elftrace_format::filter::{NAMED, Setting};
use std::io::{self, BufWriter, Write};

#[derive(Args)]
pub struct Show {
    #[command(flatten)]
    trace: TracePath,
    /// Only the last N events, then each thread's open calls
    #[arg(long, value_name = "N")]
    last: Option<u64>,
    /// Turn a display option on, as funcgraph-tail, or off, as nofuncgraph-cpu
    #[arg(short = 'O', long = "option", value_name = "OPTION", value_parser = parse_option)]
    options: Vec<(Setting, bool)>,
    /// Print the deepest stack that the stack tracer saw
    #[arg(long, conflicts_with_all = ["last", "snapshot"])]
    stack: bool,
    /// Print events as they come, and consume them, until nothing writes the trace
    #[arg(long, conflicts_with_all = ["last", "snapshot", "stack"])]
    follow: bool,
}

fn parse_option(text: &str) -> Result<(Setting, bool), String> {
    let options = || NAMED.iter().filter(|named| named.name.starts_with("funcgraph-"));
    let name = text.strip_prefix("no").unwrap_or(text);
    let names = || options().map(|named| named.name).collect::<Vec<_>>().join(", ");
    let found = options().find(|named| named.name == name).ok_or_else(|| format!("give one of {}", names()))?;
    Ok((found.setting, name == text))
}

pub fn show(arguments: &Show) -> Result<(), Failure> {
    let display = Display { last: arguments.last, options: arguments.options.clone() };
    if arguments.follow {
        return match follow(&arguments.trace, display) {
            Err(Error::Output(error)) => Err(Failure::Output(error)),
            result => result.about(&arguments.trace.path),
        };
    }
    let mut out = BufWriter::new(io::stdout().lock());
    crate::read(&arguments.trace, |trace| {
        match arguments.stack {
            true => elftrace_analysis::show_deepest_stack(trace, &mut out),
            false => elftrace_analysis::show(trace, &display, &mut out),
        }?;
        out.flush().map_err(Error::Output)
    })
}

fn follow(trace: &TracePath, display: Display) -> Result<(), Error> {
    let part = Part { instance: trace.instance.clone(), snapshot: false };
    let (mut follower, mut out) = (Follower::open(&trace.path, &part, display)?, io::stdout().lock());
    while let Some(pause) = follower.step(&mut out)? {
        // Asked for no events, `poll` sleeps unless the reader of a pipe has gone.
        let mut stdout = libc::pollfd { fd: libc::STDOUT_FILENO, events: 0, revents: 0 };
        // SAFETY: it is one valid entry.
        if unsafe { libc::poll(&mut stdout, 1, pause.as_millis() as i32) } > 0 {
            break;
        }
    }
    Ok(())
}
