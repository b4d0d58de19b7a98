//! `record --overhead`, and the warning that tracing took most of the time.

use crate::failure::Failure;
use elftrace_analysis::Recorded;
use std::path::Path;

#[derive(clap::Args)]
pub struct Overhead {}

/// Watches one recording.
pub struct Tuner;

impl Overhead {
    /// For the process `pid`, which has just been started or attached to, and writes to the file of rings at `rings`.
    pub fn start(&self, _rings: &Path, _pid: i32) -> Result<Tuner, Failure> {
        Ok(Tuner)
    }
}

impl Tuner {
    /// Called between the recorder's steps. It must not block, since the program may be waiting for room.
    pub fn step(&mut self) {}

    /// Stops changing the program.
    pub fn stop(&mut self) {}

    /// Says what there is to say, just before `record`'s last line.
    pub fn finish(self, _recorded: &Recorded) {}
}
