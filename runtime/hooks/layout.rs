//! What the prebuilt thunks know of the runtime. The runtime checks it when it is built.

/// How many thunks there are.
pub const THUNKS: usize = 16 << 10;
/// Where a link's fields are.
pub const LINK_RETURN: usize = 0;
pub const LINK_BODY: usize = 8;
pub const LINK_EXIT: usize = 20;
/// From a link to the fields of its `Frames`.
pub const FIRST: usize = 4 << 20;
pub const HAS_SECOND: usize = FIRST + 16;
