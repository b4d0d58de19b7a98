//! Lines on stderr, each in one write.

use crate::sys;
use core::fmt::{self, Write};

/// Small, since a message may come from a thread with little stack. What does not fit is cut.
struct Line {
    bytes: [u8; 512],
    len: usize,
}

impl Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let last = self.bytes.len() - 1;
        for (place, byte) in self.bytes[..last].iter_mut().skip(self.len).zip(text.bytes()) {
            *place = byte;
            self.len += 1;
        }
        Ok(())
    }
}

#[inline(never)]
pub fn say(message: fmt::Arguments) {
    let mut line = Line { bytes: [b'\n'; 512], len: 0 };
    let _ = write!(line, "elftrace: {message}");
    sys::write_stderr(&line.bytes[..=line.len]);
}

/// Tracing cannot start, and the user has been told why.
pub struct GaveUp;

pub fn give_up(file: &[u8], cause: &dyn fmt::Display) -> GaveUp {
    say(format_args!("{}: {cause}; running untraced", elftrace_format::filter::Text(file)));
    GaveUp
}
