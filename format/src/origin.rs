//! Where a module ran, and which build it was.
