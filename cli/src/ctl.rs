//! `ctl`.

use crate::failure::{About, Failure};

#[derive(clap::Args)]
pub struct Ctl {}

pub fn ctl(_: &Ctl) -> Result<(), Failure> {
    Err("not built yet").about("ctl".as_ref())
}
