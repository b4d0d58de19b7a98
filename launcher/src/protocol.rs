//! What the auditor and the server agree on.
//!
//! For each library, the auditor connects and sends a request. The server answers with the path of a copy and a NUL,
//! or hangs up if the library is to be loaded as it is.
//!
//! ```text
//! inode number, 8 bytes | absolute path | NUL
//! ```

use super::glob;

/// The path of the server's socket, then the globs, one a line.
pub const VARIABLE: &str = "ELFTRACE_LIBRARIES";
pub const MAX_SETTINGS: usize = 64 << 10;
/// Where the path starts in a request.
pub const PATH_AT: usize = 8;

/// A glob with a slash is about the whole path, and any other about the file's name.
pub fn selects(glob: &[u8], path: &[u8]) -> bool {
    let name = path.rsplit(|&byte| byte == b'/').next().filter(|_| !glob.contains(&b'/'));
    glob::matches(glob, name.unwrap_or(path))
}
