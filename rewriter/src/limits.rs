//! The limits on a file's size and counts. Each is tested as early as it can be, before the work that it would waste.

use elftrace_format::ring::MAX_SITE;
use object::elf;

use crate::Error;
use crate::elf::Elf;

/// How far a site's jump, and a record's pointer to its function, can reach.
pub const REACH: u64 = i32::MAX as u64;
/// What the runtime and the tables of a small program take.
const USUAL_ADDITION: u64 = 4 << 20;
/// Leaves room for our own, below the indexes that symbols cannot hold.
const MAX_SECTIONS: usize = 65_000;

/// Where the added segments go in memory. They must be within reach of the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Above,
    /// Only a program with a fixed address has anything below it, and that is a few megabytes.
    Below,
}

/// What can be told from the headers.
pub fn check_file(file: &Elf) -> Result<Side, Error> {
    at_most(file.sections.len(), MAX_SECTIONS, "sections")?;
    let code = file.loads().find(|load| load.p_flags.contains(elf::PF_X));
    match code.is_some_and(|code| file.end() - code.p_vaddr > REACH - USUAL_ADDITION) {
        false => Ok(Side::Above),
        true if file.header.e_type == elf::ET_EXEC => Ok(Side::Below),
        true => Err(Error::TooLarge),
    }
}

/// An event names its function by the number of its record.
pub fn check_records(count: usize) -> Result<(), Error> {
    at_most(count, MAX_SITE as usize, "functions and calls of imports")
}

pub fn at_most(count: usize, limit: usize, what: &'static str) -> Result<(), Error> {
    if count > limit { Err(Error::TooMany { count, limit, what }) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_record_that_an_event_can_name_is_allowed() {
        assert!(check_records(1_048_575).is_ok());
        let message = check_records(1_048_576).unwrap_err().to_string();
        assert_eq!(message, "has 1048576 functions and calls of imports, and the limit is 1048575");
    }
}
