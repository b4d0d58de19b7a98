//! Writes elftrace traces in other tools' formats.
