//! `snapshot`.

use crate::instance::Instance;

pub fn take(_instance: &Instance) {}

/// Does what the value of the setting says. Other threads may be stopped anywhere.
pub fn act(_instance: &Instance, _action: u32) {}
