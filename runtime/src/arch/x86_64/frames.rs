//! What walking a stack needs to know of the CPU.
