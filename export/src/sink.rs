//! Buffered output for visitors, which cannot return errors: the first is kept, and ends the pass.

use elftrace_analysis::Error;
use std::fmt;
use std::io::{self, Write};

const BUFFER: usize = 128 << 10;

pub struct Sink<W> {
    /// Add to this, and call [`Self::spill`] now and then.
    pub bytes: Vec<u8>,
    out: W,
    result: io::Result<()>,
}

impl<W: Write> Sink<W> {
    pub fn new(out: W) -> Self {
        Self { bytes: Vec::with_capacity(2 * BUFFER), out, result: Ok(()) }
    }

    #[inline]
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.bytes.extend_from_slice(text.as_bytes());
        self
    }

    #[inline]
    pub fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.text(itoa::Buffer::new().format(number))
    }

    /// For `write!`.
    pub fn write_fmt(&mut self, text: fmt::Arguments) {
        self.text(&text.to_string()).spill();
    }

    #[inline]
    pub fn spill(&mut self) {
        if self.bytes.len() >= BUFFER {
            self.flush();
        }
    }

    fn flush(&mut self) {
        if self.is_ok() {
            self.result = self.out.write_all(&self.bytes);
        }
        self.bytes.clear();
    }

    pub fn is_ok(&self) -> bool {
        self.result.is_ok()
    }

    pub fn finish(mut self) -> Result<W, Error> {
        self.flush();
        self.result.map(|()| self.out).map_err(Error::Output)
    }
}
