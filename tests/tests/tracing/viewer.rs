//! viewer.
