//! selftest.
