//! Which machine and which builds a trace is from.
