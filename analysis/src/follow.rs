//! `show --follow`.
