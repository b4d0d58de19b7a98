//! `selftest`.

use crate::failure::{About, Failure};

#[derive(clap::Args)]
pub struct Selftest {}

pub fn selftest(_: &Selftest) -> Result<std::process::ExitCode, Failure> {
    Err("not built yet").about("selftest".as_ref())
}
