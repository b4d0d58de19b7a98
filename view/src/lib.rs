//! Shows an elftrace trace in a browser.
//!
//! One pass at the start makes a `summary` in temporary files. The page in `web/` then asks for what is on its
//! screen: `http` guards and carries each request, and `api` answers it from `timeline`, `flame` or the report.
//! No answer grows with the number of events.
//!
//! ```no_run
//! use elftrace_analysis::{Bounds, Trace};
//! let trace = Trace::open("elftrace.data".as_ref())?;
//! let server = elftrace_view::Server::bind(0)?;
//! let viewer = elftrace_view::Viewer::new(&trace, Bounds::ALL, "elftrace.data")?;
//! println!("{}", server.url());
//! server.serve(&viewer)
//! # ; Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod api;
mod browser;
mod clock;
mod flame;
mod http;
mod span;
mod store;
mod summary;
mod timeline;

pub use api::Viewer;
pub use browser::has_display;
pub use http::Server;

/// Whether whoever asked is still waiting. Long work asks now and then.
type IsWanted<'a> = &'a mut dyn FnMut() -> bool;
