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
    glob::matches(glob, name.unwrap_or_else(|| original_path(path)))
}

/// The path of the original, if `path` is in a copy's mirror. Any other path is returned as it is.
pub fn original_path(path: &[u8]) -> &[u8] {
    let original = |at: usize| {
        let (key, rest) = path.get(at..)?.strip_prefix(b"/elftrace/")?.split_at_checked(16)?;
        rest.strip_prefix(b"/root").filter(|rest| rest.starts_with(b"/") && key.iter().all(u8::is_ascii_hexdigit))
    };
    (0..path.len()).find_map(original).unwrap_or(path)
}
