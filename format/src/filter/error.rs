//! What can be wrong with a filter file, in the words that the runtime and `record` both print.

use core::fmt::{self, Display, Formatter, Write};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error<'a> {
    /// From 1.
    pub line: u32,
    pub problem: Problem<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem<'a> {
    NotText,
    UnknownSetting { name: &'a [u8], nearest: Option<&'static [u8]> },
    MissingEquals { name: &'a [u8] },
    BadValue { name: &'a [u8], value: &'a [u8], expected: Expected },
    UnknownCommand { command: &'a [u8] },
    MissingPattern,
    Instance,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expected {
    Tracer,
    Switch,
    Number { min: u32, max: u32 },
}

impl Display for Error<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "line {}: ", self.line)?;
        match self.problem {
            Problem::NotText => out.write_str("this is not plain text; save the filter as UTF-8"),
            Problem::UnknownSetting { name, nearest } => {
                write!(out, "unknown setting '{}'", Text(name))?;
                nearest.map_or(Ok(()), |nearest| write!(out, "; did you mean {}?", Text(nearest)))
            }
            Problem::MissingEquals { name } => write!(out, "a setting is written '{} = VALUE'", Text(name)),
            Problem::BadValue { name, value, expected } => {
                write!(out, "{} cannot be '{}'; give ", Text(name), Text(value))?;
                match expected {
                    Expected::Tracer => out.write_str("function_graph, function, profile or nop"),
                    Expected::Switch => out.write_str("0 or 1"),
                    Expected::Number { min, max } => write!(out, "a whole number from {min} to {max}"),
                }
            }
            Problem::UnknownCommand { command } => {
                write!(out, "unknown command ':{}'; a pattern is GLOB or GLOB:mod:MODULE", Text(command))
            }
            Problem::MissingPattern => out.write_str("'!' needs a pattern after it"),
            Problem::Instance => out.write_str("instances are not supported"),
        }
    }
}

/// Shows bytes from a file as text that is safe on a terminal: control characters and bad UTF-8 become `\xNN`.
#[derive(Clone, Copy, Debug)]
pub struct Text<'a>(pub &'a [u8]);

impl Display for Text<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for letter in chunk.valid().chars() {
                match u32::from(letter) {
                    code @ (..0x20 | 0x7f..0xa0) => write!(out, "\\x{code:02x}")?,
                    _ => out.write_char(letter)?,
                }
            }
            chunk.invalid().iter().try_for_each(|byte| write!(out, "\\x{byte:02x}"))?;
        }
        Ok(())
    }
}
