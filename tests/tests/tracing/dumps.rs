//! dumps.
