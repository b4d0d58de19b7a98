//! The `recordmcount` program: arguments, files and messages.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use rayon::prelude::*;
use recordmcount::{Calls, Error, Ignored};

/// List the trace sites of objects and archives in __mcount_loc, and turn them into NOPs
///
/// Compile with -pg -mfentry, -pg or -fpatchable-function-entry=5, run this on the objects, and link them with
/// -lelftrace. For a program or library that is linked already, use `elftrace rewrite`.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// Warn of mcount calls that are not listed
    #[arg(short)]
    warn: bool,
    /// Add the tables, but leave the code as it is: -lelftrace then traces it with no code written at run time
    #[arg(long)]
    keep_calls: bool,
    /// Objects and archives, changed in place
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let calls = if arguments.keep_calls { Calls::Keep } else { Calls::Nop };
    let results: Vec<_> = arguments.files.par_iter().map(|path| process(path, calls)).collect();

    let mut status = ExitCode::SUCCESS;
    for (path, result) in arguments.files.iter().zip(results) {
        // With stderr closed there is nobody to tell, and the status still says it.
        let say = |message: String| drop(writeln!(io::stderr(), "recordmcount: {}: {message}", path.display()));
        match result {
            Ok(ignored) if arguments.warn => ignored.iter().for_each(|calls| say(format!("warning: {calls}"))),
            Ok(_) => {}
            Err(error) => {
                say(error.to_string());
                status = ExitCode::FAILURE;
            }
        }
    }
    status
}

fn process(path: &Path, calls: Calls) -> Result<Vec<Ignored>, Error> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(Error::NotAFile);
    }
    let recorded = recordmcount::record(&fs::read(path)?, calls)?;
    if let Some(output) = recorded.output {
        recordmcount::replace_file(path, &output, &metadata)?;
    }
    Ok(recorded.ignored)
}
