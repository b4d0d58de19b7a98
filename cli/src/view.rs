//! `view`.

use crate::args::{TracePath, Within};
use crate::failure::{About, Failure, cause, say};
use elftrace_analysis::Error;
use elftrace_view::{Server, Viewer, has_display};
use std::io::{self, IsTerminal, Write};

#[derive(clap::Args)]
pub struct View {
    #[command(flatten)]
    trace: TracePath,
    #[command(flatten)]
    within: Within,
    /// Serve on this port of 127.0.0.1 [default: any that is free]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the address, and start no browser
    #[arg(long)]
    no_open: bool,
}

pub fn view(View { trace: given, within, port, no_open }: &View) -> Result<(), Failure> {
    let port = port.unwrap_or(0);
    let refused = |error| format!("{}; choose another with --port", cause(&error));
    let mut server = Server::bind(port).map_err(refused).about(format!("port {port}").as_ref())?;
    let is_watched = io::stderr().is_terminal();
    crate::read(given, |trace| {
        if is_watched {
            say(format_args!("reading {}", given.path.display()));
        }
        let title = given.path.file_name().unwrap_or_default().to_string_lossy();
        let viewer = Viewer::new(trace, trace.bounds(&within.window())?, &title)?;
        writeln!(io::stdout(), "{}", server.url()).map_err(Error::Output)?;
        if !no_open
            && has_display()
            && let Err(error) = server.open_browser()
        {
            say(format_args!("xdg-open: warning: {}; open the address in a browser", cause(&error)));
        }
        if is_watched {
            say("serving until Ctrl-C");
        }
        server.serve(&viewer)
    })
}
