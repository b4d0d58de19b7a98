//! The path of a recording: takes it from an earlier trace, and hands it from one file to the next.

use crate::Error;
use crate::trace::has_magic;
use rustix::fs::{AtFlags, CWD, FlockOperation, Mode, OFlags, fcntl_lock, linkat};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use tempfile::{Builder, TempPath};

pub struct Place {
    path: PathBuf,
    folder: PathBuf,
    /// The trace that was there, until the program is known to have started.
    pub replaced: Option<TempPath>,
    /// The name of the file that is to come, on a file system where every file needs one.
    hidden: Option<TempPath>,
}

fn hidden() -> Builder<'static, 'static> {
    let mut builder = Builder::new();
    builder.prefix(".elftrace");
    builder
}

impl Place {
    pub fn take(path: &Path) -> Result<Self, Error> {
        match fs::symlink_metadata(path) {
            Ok(old) if !old.is_file() || old.len() > 0 && !has_magic(&File::open(path)?)? => {
                return Err(Error::WouldOverwrite);
            }
            _ => {}
        }
        let path = std::path::absolute(path)?;
        let folder = path.parent().map(Path::to_owned).unwrap_or_default();
        let replaced =
            hidden().make_in(&folder, |aside| fs::hard_link(&path, aside)).ok().map(|old| old.into_temp_path());
        Ok(Self { path, folder, replaced, hidden: None })
    }

    /// A file that nobody sees yet, and that vanishes if this process is killed.
    pub fn new_file(&mut self) -> io::Result<File> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let file = match rustix::fs::open(&self.folder, flags, Mode::RUSR | Mode::WUSR) {
            Ok(file) => file.into(),
            Err(_) => {
                let (file, name) = hidden().tempfile_in(&self.folder)?.into_parts();
                self.hidden = Some(name);
                file
            }
        };
        // Tells readers, and programs that would write a trace to the same path, that the file is in use.
        let _ = fcntl_lock(&file, FlockOperation::NonBlockingLockShared);
        Ok(file)
    }

    /// Puts the last new file at the path, in one step.
    pub fn show(&mut self, file: &File) -> io::Result<()> {
        let own = format!("/proc/self/fd/{}", file.as_raw_fd());
        let link = |name: &Path| Ok(linkat(CWD, &own, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
        let name = match self.hidden.take() {
            Some(name) => name,
            None => hidden().make_in(&self.folder, link)?.into_temp_path(),
        };
        name.persist(&self.path).map_err(|error| error.error)
    }

    /// Leaves the path as it was found.
    pub fn cancel(self) -> io::Result<()> {
        self.replaced.as_ref().map_or_else(|| fs::remove_file(&self.path), |old| fs::rename(old, &self.path))
    }
}
