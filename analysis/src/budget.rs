//! Keeping tracing to a budget.
