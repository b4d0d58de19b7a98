//! What `/proc` says of a process and its threads.

use crate::{Error, memory};
use elftrace_format::trace::OUT_VARIABLE;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::{fs, io};

/// A process, told apart from a later one with the same ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    pub id: i32,
    start_time: u64,
}

/// The lines of `/proc/TID/status`.
pub(crate) struct Status(String);

impl Status {
    pub fn of(thread: i32) -> io::Result<Self> {
        Ok(Self(String::from_utf8_lossy(&fs::read(format!("/proc/{thread}/status"))?).into_owned()))
    }

    /// The last word of the line. Of a list of user or group IDs, that is the one for opening files.
    pub fn word(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.split_whitespace().last())
    }

    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.word(name)?.parse().ok()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    /// In a sleep that no signal ends.
    Waiting,
    Ended,
    Other,
}

/// Field `number` of `/proc/TID/stat`, as proc(5) counts them. The second is a name, which may hold anything.
fn stat_field(thread: i32, number: usize) -> Option<String> {
    let stat = fs::read(format!("/proc/{thread}/stat")).ok()?;
    let rest = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    rest.split_whitespace().nth(number - 3).map(str::to_owned)
}

pub(crate) fn state(thread: i32) -> State {
    match stat_field(thread, 3).as_deref() {
        None | Some("Z" | "X") => State::Ended,
        Some("D") => State::Waiting,
        Some(_) => State::Other,
    }
}

/// Whether `thread` is the main one of a child of this process.
pub(crate) fn is_own_child(thread: i32) -> bool {
    let ids = Status::of(thread).map(|status| ["Tgid", "PPid"].map(|name| status.number(name)));
    ids.is_ok_and(|ids| ids == [Some(thread), Some(std::process::id() as i32)])
}

fn start_time(id: i32) -> Option<u64> {
    stat_field(id, 22)?.parse().ok()
}

fn numbered(folder: &str) -> io::Result<Vec<i32>> {
    Ok(fs::read_dir(folder)?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
}

impl Process {
    /// The process that has this ID, or a thread with it.
    pub fn find(id: i32) -> Result<Self, Error> {
        let id = Status::of(id)?.number("Tgid").ok_or(Error::NoSuchProcess)?;
        Ok(Self { id, start_time: start_time(id).ok_or(Error::NoSuchProcess)? })
    }

    pub fn has_ended(self) -> bool {
        self.live_thread().is_err()
    }

    /// Whether it has some of `file` mapped.
    pub fn maps(self, file: &fs::File) -> Result<bool, Error> {
        let about = file.metadata()?;
        Ok(memory::mappings(self.live_thread()?)?.iter().any(|mapping| mapping.file == (about.dev(), about.ino())))
    }

    /// The main thread is first.
    pub(crate) fn threads(self) -> Result<Vec<i32>, Error> {
        let threads = numbered(&format!("/proc/{}/task", self.id))?;
        if start_time(self.id) == Some(self.start_time) { Ok(threads) } else { Err(Error::NoSuchProcess) }
    }

    /// Once the main thread has ended, only the other threads' folders in `/proc` show the process.
    pub(crate) fn live_thread(self) -> Result<i32, Error> {
        self.threads()?.into_iter().find(|&thread| state(thread) != State::Ended).ok_or(Error::NoSuchProcess)
    }

    /// Not every kernel lists a process's children, but each names a process's parent.
    pub(crate) fn children(self) -> Vec<i32> {
        let is_child = |&id: &i32| stat_field(id, 4).is_some_and(|parent| parent.parse() == Ok(self.id));
        numbered("/proc").unwrap_or_default().into_iter().filter(is_child).collect()
    }

    /// The `ELFTRACE_OUT` that it was started with. That of a set-user-ID program is not to be trusted.
    pub fn out_variable(self) -> Option<PathBuf> {
        let read = |name| fs::read(format!("/proc/{}/{name}", self.live_thread().ok()?)).ok();
        let secure = [libc::AT_SECURE, 1].map(u64::to_ne_bytes).concat();
        let environment =
            read("auxv").filter(|auxv| auxv.chunks(16).all(|pair| pair != secure)).and(read("environ"))?;
        let mut entries = environment.split(|&byte| byte == 0);
        let value = entries.find_map(|entry| entry.strip_prefix(OUT_VARIABLE.as_bytes())?.strip_prefix(b"="))?;
        (!value.is_empty()).then(|| OsStr::from_bytes(value).into())
    }
}
