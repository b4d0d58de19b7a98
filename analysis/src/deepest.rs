//! `show --stack`: what the stack tracer found.

use crate::{Error, Trace};
use std::io::Write;

pub fn show_deepest_stack(_trace: &Trace, _out: &mut dyn Write) -> Result<(), Error> {
    Ok(())
}
