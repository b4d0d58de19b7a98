//! `dump` and `cpudump`.

use crate::instance::Instance;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dumped {
    All,
    Own,
}

pub fn dump(_instance: &Instance, _threads: Dumped) {}
