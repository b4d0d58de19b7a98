//! `diff`.

use crate::failure::{About, Failure};

#[derive(clap::Args)]
pub struct Diff {}

pub fn diff(_: &Diff) -> Result<std::process::ExitCode, Failure> {
    Err("not built yet").about("diff".as_ref())
}
