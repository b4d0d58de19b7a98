//! `ftrace_dump_on_oops`.

use crate::launch::Launch;
use crate::session::Session;

/// Valid as all zeros.
pub struct State;

/// Each module calls this after its start and after each change, also once the trace has ended.
pub fn follow(_session: &Session, _launch: &Launch) {}
