//! `view`.

use crate::failure::{About, Failure};

#[derive(clap::Args)]
pub struct View {}

pub fn view(_: &View) -> Result<(), Failure> {
    Err("not built yet").about("view".as_ref())
}
