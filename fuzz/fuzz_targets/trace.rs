//! Any bytes as a trace, in every view.

#![no_main]

use elftrace_analysis::{Report, Summary, Trace, show};
use rustix::fs::{MemfdFlags, memfd_create};
use std::fs::File;
use std::io::{Write, sink};
use std::os::fd::AsRawFd;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut file = File::from(memfd_create("trace", MemfdFlags::CLOEXEC).unwrap());
    file.write_all(input).unwrap();
    let views = Trace::open(format!("/proc/self/fd/{}", file.as_raw_fd()).as_ref()).and_then(|trace| {
        show(&trace, None, &mut sink())?;
        show(&trace, Some(3), &mut sink())?;
        Ok(format!("{}{}", Report::of(&trace)?, Summary::of(&trace)?))
    });
    match views {
        // Names come from the trace, and must not reach a terminal as commands.
        Ok(text) => assert!(!text.contains('\x1b')),
        Err(error) => assert_eq!(error.to_string().lines().count(), 1),
    }
});
