//! stack_traces.
