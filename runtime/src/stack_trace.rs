//! Stack traces.

use crate::general::Call;
use crate::instance::Instance;

pub fn record(_instance: &Instance, _call: &Call) {}
