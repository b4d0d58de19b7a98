//! Tells recursive calls from the others, so that a function's total counts each moment once, as in `report`.

use elftrace_analysis::{Call, Function};
use rustc_hash::FxHashSet;

/// The functions that have a timed call open, and on which stack.
#[derive(Default)]
pub struct Outermost(FxHashSet<(u64, Function)>);

impl Outermost {
    /// Whether `call` is timed, and inside no other timed call of its function. If so, [`Self::close`] it at its end.
    #[inline]
    pub fn open<D>(&mut self, call: &Call<D>) -> bool {
        call.start.is_some() && self.0.insert((call.stack_id, call.function))
    }

    #[inline]
    pub fn close<D>(&mut self, call: &Call<D>) {
        self.0.remove(&(call.stack_id, call.function));
    }
}
