//! The stack tracer.

use crate::general::Call;
use crate::session::Session;

/// Valid as all zeros.
pub struct State;

pub fn check(_call: &Call) {}

pub fn set_max_size(_session: &Session, _bytes: u32) {}

/// The trace is ending.
pub fn retire(_session: &Session) {}
