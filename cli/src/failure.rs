//! Messages on stderr, all of the form `elftrace: FILE: cause`.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{file}: {cause}")]
    File { file: String, cause: String },
    #[error("standard output: {}", cause(.0))]
    Output(io::Error),
}

/// In the system's words, without the number that Rust adds to them.
pub fn cause(error: &dyn Display) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}

pub trait About<T> {
    /// Names the file that an error is about.
    fn about(self, file: &Path) -> Result<T, Failure>;
}

impl<T, E: Display> About<T> for Result<T, E> {
    fn about(self, file: &Path) -> Result<T, Failure> {
        self.map_err(|error| Failure::File { file: file.display().to_string(), cause: cause(&error) })
    }
}

/// A closed stderr is no reason to fail.
pub fn say(message: impl Display) {
    let _ = io::stderr().write_all(format!("elftrace: {message}\n").as_bytes());
}
