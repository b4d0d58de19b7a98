//! Finds the program that `record` is to run, and a traceable copy of it if it needs one.

use crate::elf;
use crate::failure::{About, Failure, say};
use elftrace_rewriter::Error::NoSites;
use rustix::fs::{Access, access};
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, Metadata, Permissions};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The command that runs `name` with tracing possible. The program sees `name` as its `argv[0]`.
pub fn command(name: &OsStr) -> Result<Command, Failure> {
    let path = find(name)?;
    let (input, metadata) = elf::read(&path)?;
    access(&path, Access::EXEC_OK).map_err(std::io::Error::from).about(&path)?;
    // A script may start programs that are traceable.
    let as_it_is = input.starts_with(b"#!") || elftrace_rewriter::is_traceable(&input);
    let copy = if as_it_is { None } else { cached_copy(&path, &input, &metadata)? };
    let mut command = Command::new(copy.as_ref().unwrap_or(&path));
    command.arg0(name);
    if copy.is_some() {
        command.envs(library_path(&path, &input)?.map(|paths| ("LD_LIBRARY_PATH", paths)));
    }
    Ok(command)
}

/// As a shell finds it.
fn find(name: &OsStr) -> Result<PathBuf, Failure> {
    if name.as_encoded_bytes().contains(&b'/') {
        return Ok(name.into());
    }
    let folders = env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    let mut candidates = env::split_paths(&folders).map(|folder| Path::new(".").join(folder).join(name));
    let hint = if Path::new(name).is_file() { "not in PATH; put ./ before the name" } else { "command not found" };
    candidates.find(|path| path.is_file() && access(path, Access::EXEC_OK).is_ok()).ok_or(hint).about(name.as_ref())
}

fn digest(value: impl Hash) -> String {
    format!("{:016x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(value))
}

/// `CACHE/elftrace/WHICH_PROGRAM/WHICH_VERSION/NAME`. Only the newest version is kept. `None` if there are no sites.
fn cached_copy(path: &Path, input: &[u8], metadata: &Metadata) -> Result<Option<PathBuf>, Failure> {
    let real = fs::canonicalize(path).about(path)?;
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|cache| cache.is_absolute());
    let cache =
        cache.or_else(|| Some(env::home_dir()?.join(".cache"))).ok_or("no place for a copy; set XDG_CACHE_HOME");
    let versions = cache.about(path)?.join("elftrace").join(digest(&real));
    let rewriter = env::current_exe().and_then(fs::metadata).map(|own| (own.len(), own.mtime(), own.mtime_nsec())).ok();
    let folder = versions.join(digest((input, rewriter)));
    let copy = folder.join(real.file_name().unwrap_or_default());
    if copy.is_file() {
        return Ok(Some(copy));
    }

    let rewritten = match elftrace_rewriter::rewrite(input) {
        Err(NoSites) => {
            say(format_args!("{}: warning: {NoSites}", path.display()));
            return Ok(None);
        }
        result => result.about(path)?,
    };
    for old in fs::read_dir(&versions).into_iter().flatten().flatten().filter(|old| old.path() != folder) {
        let _ = fs::remove_dir_all(old.path());
    }
    let write = || {
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let mut beside = tempfile::NamedTempFile::new_in(&folder)?;
        beside.write_all(&rewritten.bytes)?;
        beside.as_file().set_permissions(Permissions::from_mode(metadata.mode() & 0o777 | 0o500))?;
        beside.into_temp_path().persist(&copy).map_err(|error| error.error)
    };
    write()
        .map_err(|error| {
            format!("{}; set XDG_CACHE_HOME to a folder for rewritten copies", crate::failure::cause(&error))
        })
        .about(&folder)?;
    Ok(Some(copy))
}

/// The `LD_LIBRARY_PATH` with which a copy finds the libraries that the program at `path` finds by `$ORIGIN`.
fn library_path(path: &Path, input: &[u8]) -> Result<Option<OsString>, Failure> {
    let relative = elftrace_rewriter::origin_search_paths(input);
    if relative.is_empty() {
        return Ok(None);
    }
    let real = fs::canonicalize(path).about(path)?;
    let origin = real.parent().unwrap_or(&real).to_string_lossy();
    let found = relative.iter().map(|path| path.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin).into());
    let given = env::var_os("LD_LIBRARY_PATH").filter(|given| !given.is_empty());
    Ok(Some(given.into_iter().chain(found).collect::<Vec<OsString>>().join(":".as_ref())))
}
