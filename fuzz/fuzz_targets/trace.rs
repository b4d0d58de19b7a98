//! Any bytes as a trace, in every view.

#![no_main]

use elftrace_analysis::{Display, Report, Summary, Trace, show};
use elftrace_format::trace::{DIRECTORY_END, HEADER_SIZE, Header, layout};
use rustix::fs::{MemfdFlags, memfd_create};
use std::fs::File;
use std::io::{Write, sink};
use std::mem::offset_of;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

/// The input lacks what lies between these bytes and the first chunk. Only writers use it, and it would take up nearly
/// all mutations.
const HEADER_FIELDS: usize = 128;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut file = File::from(memfd_create("trace", MemfdFlags::CLOEXEC).unwrap());
    let (header, chunks) = input.split_at(input.len().min(HEADER_FIELDS));
    let is_recording = header.get(offset_of!(Header, layout)) == Some(&(layout::RECORDING as u8));
    file.write_all(header).unwrap();
    file.write_all_at(chunks, if is_recording { HEADER_SIZE } else { DIRECTORY_END }).unwrap();
    let views = Trace::open(format!("/proc/self/fd/{}", file.as_raw_fd()).as_ref()).and_then(|trace| {
        show(&trace, &Display::default(), &mut sink())?;
        show(&trace, &Display { last: Some(3), ..Display::default() }, &mut sink())?;
        trace.unmatched_patterns()?;
        Ok(format!("{}{}", Report::of(&trace)?, Summary::of(&trace)?))
    });
    match views {
        // Names come from the trace, and must not reach a terminal as commands.
        Ok(text) => assert!(!text.contains('\x1b')),
        Err(error) => assert_eq!(error.to_string().lines().count(), 1),
    }
});
