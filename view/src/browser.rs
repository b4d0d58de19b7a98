//! Opens the page in the user's browser.

use std::io::{self, Write};
use std::process::{Command, Stdio};
use tempfile::TempPath;

pub fn has_display() -> bool {
    ["DISPLAY", "WAYLAND_DISPLAY"].into_iter().any(|name| std::env::var_os(name).is_some_and(|it| !it.is_empty()))
}

/// Any user can read a command line, so the browser gets a private file that leads to `url`. Keep it until then.
pub fn open(url: &str) -> io::Result<TempPath> {
    let mut file = tempfile::Builder::new().prefix("elftrace-view-").suffix(".html").tempfile()?;
    writeln!(file, r#"<!doctype html><meta http-equiv="refresh" content="0;url={url}"><a href="{url}">elftrace</a>"#)?;
    let mut opener = Command::new("xdg-open");
    opener.arg(file.path()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // In a group of its own, a browser that starts now outlives the Ctrl-C that ends the server.
    let mut child = std::os::unix::process::CommandExt::process_group(&mut opener, 0).spawn()?;
    std::thread::spawn(move || child.wait());
    Ok(file.into_temp_path())
}
