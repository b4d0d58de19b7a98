//! Finds the runtimes in a process: each loaded file that has one says where, in its descriptor.

use crate::Error;
use crate::memory::{FileId, Mapping, Memory};
use elftrace_format::control::Mailbox;
use elftrace_format::descriptor::{self, Descriptor};
use elftrace_format::filter::Text;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSegment, ReadCache};
use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct Runtime {
    /// For messages.
    pub file: String,
    /// Where the file starts in memory.
    pub base: u64,
    /// The code that serves a request.
    pub entry: u64,
    pub mailbox: Range<u64>,
}

/// Remembers where each file has its descriptor, counted from its start in memory. So the files are read before the
/// program is stopped.
#[derive(Default)]
pub struct Finder(HashMap<FileId, Option<Range<u64>>>);

impl Finder {
    /// There is at least one, and the program's is last.
    pub fn find(&mut self, memory: &Memory) -> Result<Vec<Runtime>, Error> {
        let program = fs::read_link(format!("/proc/{}/exe", memory.thread)).unwrap_or_default();
        let with_code: HashSet<_> = memory.mappings.iter().filter(|it| it.is_code).map(|it| it.file).collect();
        let is_file_start = |it: &&Mapping| it.offset == 0 && it.file.1 != 0 && with_code.contains(&it.file);
        let mut starts: Vec<_> = memory.mappings.iter().filter(is_file_start).collect();
        starts.sort_by_key(|start| start.path == program);

        let mut runtimes = Vec::new();
        for start in starts {
            let place = self.0.entry(start.file).or_insert_with(|| match open(memory.thread, start, &program) {
                Some(file) => place_in_file(file),
                None => place_in_memory(memory, start),
            });
            runtimes.extend(place.clone().map(|place| check(memory, start, place)).transpose()?.flatten());
        }
        if runtimes.is_empty() { Err(Error::NotRewritten) } else { Ok(runtimes) }
    }
}

/// The very file that is mapped, though it may have been replaced, or be in another mount namespace.
fn open(thread: i32, mapping: &Mapping, program: &Path) -> Option<File> {
    let folder = PathBuf::from(format!("/proc/{thread}"));
    let ways = [
        (mapping.path == program).then(|| folder.join("exe")),
        Some(folder.join(format!("map_files/{:x}-{:x}", mapping.range.start, mapping.range.end))),
        mapping.path.strip_prefix("/").ok().map(|path| folder.join("root").join(path)),
    ];
    // Layered file systems report another device than the list of mappings does.
    let is_it = |path: &PathBuf| fs::metadata(path).is_ok_and(|found| found.is_file() && found.ino() == mapping.file.1);
    let open = |path| File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path).ok();
    ways.into_iter().flatten().filter(is_it).find_map(open)
}

fn place_in_file(file: File) -> Option<Range<u64>> {
    let cache = ReadCache::new(file);
    let elf = ElfFile64::<Endianness, _>::parse(&cache).ok()?;
    let (section, first) = (elf.section_by_name(descriptor::SECTION)?, elf.segments().next()?);
    let start = section.address().checked_sub(first.address().checked_sub(first.file_range().0)?)?;
    Some(start..start.checked_add(section.size().min(size_of::<Descriptor>() as u64))?)
}

/// For a library that was deleted, which only root can open.
fn place_in_memory(memory: &Memory, start: &Mapping) -> Option<Range<u64>> {
    let signature = [descriptor::MAGIC, descriptor::VERSION.to_ne_bytes()].concat();
    let is_part = |it: &&Mapping| it.file == start.file && it.range.start >= start.range.start && !it.is_writable;
    memory.mappings.iter().filter(is_part).find_map(|part| {
        let bytes = memory.read_all::<u8>(part.range.start, part.range.end - part.range.start).ok()?;
        memchr::memmem::find_iter(&bytes, &signature)
            .map(|offset| part.range.start - start.range.start + offset as u64)
            .map(|offset| offset..offset + size_of::<Descriptor>() as u64)
            .find(|place| matches!(check(memory, start, place.clone()), Ok(Some(_))))
    })
}

/// `None` if the file is mapped only as data, or is still being loaded.
fn check(memory: &Memory, start: &Mapping, place: Range<u64>) -> Result<Option<Runtime>, Error> {
    let (base, file) = (start.range.start, Text(start.path.as_os_str().as_bytes()).to_string());
    let address = base.wrapping_add(place.start);
    let bytes = memory.read_all::<u8>(address, place.end - place.start).unwrap_or_default();
    let Some(descriptor) = Descriptor::read(&bytes) else { return Ok(None) };
    if descriptor.control == 0 {
        return Err(Error::TooOld(file));
    }
    let [entry, mailbox] = [descriptor.control, descriptor.mailbox].map(|it| address.wrapping_add_signed(it.into()));
    let mailbox = mailbox..mailbox.saturating_add(size_of::<Mailbox>() as u64);
    let is_loaded = memory.mapping_at(entry).is_some_and(|it| it.is_code) && memory.is_writable(mailbox.clone());
    Ok(is_loaded.then_some(Runtime { file, base, entry, mailbox }))
}
