//! `export`.

use crate::failure::{About, Failure};

#[derive(clap::Args)]
pub struct Export {}

pub fn export(_: &Export) -> Result<(), Failure> {
    Err("not built yet").about("export".as_ref())
}
