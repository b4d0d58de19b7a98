//! The address space of a process: what is mapped, and its bytes.

use crate::Error;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use zerocopy::{FromBytes, IntoBytes};

/// A file's device and inode.
pub type FileId = (u64, u64);

#[derive(Clone, Debug)]
pub struct Mapping {
    pub range: Range<u64>,
    pub is_writable: bool,
    pub is_code: bool,
    pub offset: u64,
    pub file: FileId,
    /// Ends in ` (deleted)` if the file has lost that name.
    pub path: PathBuf,
}

impl Mapping {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut field = || str::from_utf8(fields.next()?).ok();
        let (range, rights, offset, device, inode) = (field()?, field()?, field()?, field()?, field()?);
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let ((start, end), (major, minor)) = (range.split_once('-')?, device.split_once(':')?);
        Some(Self {
            range: hex(start)?..hex(end)?,
            is_writable: rights.contains('w'),
            is_code: rights.contains('x'),
            offset: hex(offset)?,
            file: (libc::makedev(hex(major)? as u32, hex(minor)? as u32), inode.parse().ok()?),
            path: OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into(),
        })
    }
}

pub fn mappings(thread: i32) -> io::Result<Vec<Mapping>> {
    Ok(fs::read(format!("/proc/{thread}/maps"))?.split(|&byte| byte == b'\n').filter_map(Mapping::parse).collect())
}

pub struct Memory {
    /// The thread through which it was opened.
    pub thread: i32,
    /// As they were then, in order.
    pub mappings: Vec<Mapping>,
    bytes: File,
}

impl Memory {
    pub fn open(thread: i32) -> Result<Self, Error> {
        let bytes = File::options().read(true).write(true).open(format!("/proc/{thread}/mem"))?;
        Ok(Self { thread, mappings: mappings(thread)?, bytes })
    }

    pub fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        let index = self.mappings.partition_point(|mapping| mapping.range.end <= address);
        self.mappings.get(index).filter(|mapping| mapping.range.contains(&address))
    }

    /// Whether the program itself could write all of `range`.
    pub fn is_writable(&self, range: Range<u64>) -> bool {
        let writable = |address| self.mapping_at(address).filter(|mapping| mapping.is_writable);
        let mut run = std::iter::successors(writable(range.start), |mapping| writable(mapping.range.end));
        run.any(|mapping| mapping.range.end >= range.end)
    }

    pub fn read<T: FromBytes + IntoBytes>(&self, address: u64) -> io::Result<T> {
        let mut value = T::new_zeroed();
        self.bytes.read_exact_at(value.as_mut_bytes(), address).map(|()| value)
    }

    /// The count may come from the process, and so is not trusted.
    pub fn read_all<T: FromBytes + IntoBytes + Clone>(&self, address: u64, count: u64) -> io::Result<Vec<T>> {
        const MOST_BYTES: u64 = 1 << 30;
        if count > MOST_BYTES / size_of::<T>() as u64 {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let mut values = vec![T::new_zeroed(); count as usize];
        self.bytes.read_exact_at(values.as_mut_bytes(), address).map(|()| values)
    }

    /// Also to code, which stays executable and read-only for the program.
    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.bytes.write_all_at(bytes, address)
    }
}
