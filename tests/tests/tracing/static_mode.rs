//! static_mode.
