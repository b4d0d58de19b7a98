//! `suggest`.

use crate::failure::{About, Failure};

#[derive(clap::Args)]
pub struct Suggest {}

pub fn suggest(_: &Suggest) -> Result<(), Failure> {
    Err("not built yet").about("suggest".as_ref())
}
