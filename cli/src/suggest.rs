//! `suggest`.

use crate::args::{TracePath, Within};
use crate::failure::{About, Failure, say};
use elftrace_analysis::budget::{Budget, Suggestion};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Suggest {
    #[command(flatten)]
    trace: TracePath,
    #[command(flatten)]
    within: Within,
    /// The time that tracing may add, as a share of the untraced running time
    #[arg(long, value_name = "PERCENT", default_value = "5%")]
    overhead: Budget,
    /// Write the filter here, and not to the standard output
    #[arg(short, long, value_name = "FILTER_FILE", conflicts_with = "json")]
    output: Option<PathBuf>,
    /// Print the choice and the estimates as JSON
    #[arg(long)]
    json: bool,
}

pub fn suggest(Suggest { trace, within, overhead, output, json }: &Suggest) -> Result<(), Failure> {
    let suggestion = crate::read(trace, |trace| Suggestion::of(trace, &trace.bounds(&within.window())?, *overhead))?;
    suggestion.warnings.iter().for_each(|warning| say(format_args!("{}: warning: {warning}", trace.path.display())));
    let Some(output) = output.as_deref().filter(|&path| path != "-") else { return crate::print(&suggestion, *json) };
    let identity = |path: &Path| fs::metadata(path).ok().map(|about| (about.dev(), about.ino()));
    if identity(output).is_some_and(|it| Some(it) == identity(&trace.path)) {
        return Err("is the trace itself; choose another path with -o").about(output);
    }
    fs::write(output, suggestion.to_string()).about(output)?;
    say(format_args!("{}; wrote {}", suggestion.summary(), output.display()));
    Ok(())
}
