//! showing.
