//! `report`.

use crate::args::{TracePath, Within};
use crate::failure::{Failure, say};

#[derive(clap::Args)]
pub struct Report {
    #[command(flatten)]
    trace: TracePath,
    #[command(flatten)]
    within: Within,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn report(Report { trace, json, .. }: &Report) -> Result<(), Failure> {
    let report = crate::read(trace, elftrace_analysis::Report::of)?;
    crate::print(&report, *json)?;
    if report.lost > 0 && !json {
        say(format_args!("{}: warning: {} lost events are not in these figures", trace.path.display(), report.lost));
    }
    Ok(())
}
