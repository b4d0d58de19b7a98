//! What the stack tracer keeps.
