//! The folders around a copy, which stand for those around its original.
//!
//! The copy of `/a/b/program` is `ROOT/a/b/program`. The three folders on that path are real, and hold a symbolic link
//! for each other entry of the folder that they stand for. So any path from the copy leads where it does from the
//! original. Whatever else is in them is a stray, made by a program, and is never removed or overwritten.

use rustix::fs::{CWD, RenameFlags, renameat_with};
use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

pub struct Mirror {
    pub root: PathBuf,
    /// Absolute, with no links among its folders.
    pub original: PathBuf,
}

/// A file that a program made in the mirror, and where it meant it to be.
pub struct Stray {
    pub path: PathBuf,
    pub home: PathBuf,
}

impl Mirror {
    fn inside(&self, path: &Path) -> PathBuf {
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    pub fn copy(&self) -> PathBuf {
        self.inside(&self.original)
    }

    /// Each folder on the path to the original, and its entry that is on that path.
    fn levels(&self) -> impl Iterator<Item = (&Path, &OsStr)> {
        self.original.ancestors().filter_map(|path| Some((path.parent()?, path.file_name()?)))
    }

    /// Adds the links that are missing, and removes those to what has gone.
    pub fn refresh(&self) -> io::Result<()> {
        for (home, own) in self.levels() {
            let folder = self.inside(home);
            fs::create_dir_all(&folder)?;
            // A folder that can be searched but not listed gets no links.
            let (wanted, present) = (names(home, own).unwrap_or_default(), names(&folder, own)?);
            for name in wanted.difference(&present) {
                match symlink(home.join(name), folder.join(name)) {
                    Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                    _ => {}
                }
            }
            for name in present.difference(&wanted).filter(|name| is_link(&folder.join(name), &home.join(name))) {
                let _ = fs::remove_file(folder.join(name));
            }
        }
        Ok(())
    }

    pub fn strays(&self) -> Vec<Stray> {
        let in_level = |(home, own): (&Path, &OsStr)| {
            let folder = self.inside(home);
            let names = names(&folder, own).unwrap_or_default().into_iter();
            let entries = names.map(|name| Stray { path: folder.join(&name), home: home.join(&name) });
            entries.filter(|entry| !is_link(&entry.path, &entry.home)).collect::<Vec<_>>()
        };
        self.levels().flat_map(in_level).collect()
    }
}

impl Stray {
    /// Only by renaming, which a process that still has the file open does not notice.
    pub fn move_home(&self) -> io::Result<()> {
        renameat_with(CWD, &self.path, CWD, &self.home, RenameFlags::NOREPLACE)?;
        let _ = symlink(&self.home, &self.path);
        Ok(())
    }
}

fn names(folder: &Path, except: &OsStr) -> io::Result<HashSet<OsString>> {
    Ok(fs::read_dir(folder)?.flatten().map(|entry| entry.file_name()).filter(|name| name != except).collect())
}

fn is_link(path: &Path, to: &Path) -> bool {
    fs::read_link(path).is_ok_and(|target| target == to)
}
