//! `export`.

use crate::args::{TracePath, Within};
use crate::failure::{About, Failure, say};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use elftrace_export::{Format, Output};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Export {
    #[command(flatten)]
    trace: TracePath,
    /// [default: by the end of OUT's name]
    #[arg(long, value_name = "NAME", value_parser = format_parser())]
    format: Option<Format>,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    within: Within,
}

fn format_parser() -> impl TypedValueParser<Value = Format> {
    let find = |name: String| Format::ALL.into_iter().find(|format| format.name() == name).ok_or("no such format");
    PossibleValuesParser::new(Format::ALL.map(Format::name)).try_map(find)
}

pub fn export(Export { trace, format, output: path, within }: &Export) -> Result<(), Failure> {
    let format = format.or_else(|| Format::of_path(path)).unwrap_or_else(|| {
        let known = Format::ALL.map(|format| format!("{} ({})", format.name(), format.endings()[0])).join(", ");
        let message = format!("'{}' does not name a format; give --format, one of {known}\n", path.display());
        clap::Error::raw(ErrorKind::MissingRequiredArgument, message).exit()
    });
    let is_stdout = path.as_os_str() == "-";
    let name = if is_stdout { Path::new("standard output") } else { path };
    let output = if is_stdout { Output::stdout() } else { Output::create(path) }.about(name)?;
    if output.replaces(&trace.path) {
        return Err("is the trace itself; choose another path with -o").about(name);
    }
    if output.is_terminal() && !format.is_text() {
        return Err(format!("is a terminal, and {} is not text; give a file with -o", format.name())).about(name);
    }
    let warn = |warning| say(format_args!("{}: warning: {warning}", trace.path.display()));
    match crate::read(trace, |trace| format.export(trace, &trace.bounds(&within.window())?, &output, &warn)) {
        Err(Failure::Output(error)) if !is_stdout => Err(error).about(name),
        result => result.and_then(|()| output.keep().about(name)),
    }
}
