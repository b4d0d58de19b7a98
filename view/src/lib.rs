//! Shows an elftrace trace in a browser.
