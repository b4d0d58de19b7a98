//! diffs.
