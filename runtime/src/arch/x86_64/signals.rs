//! What handling a signal needs to know of the CPU.
