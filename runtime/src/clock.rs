//! Keeps the trace's measure of how long a tick is.

use crate::{arch, sys};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use elftrace_format::trace::{self, Header};

/// The ticks and `CLOCK_MONOTONIC` at one moment: the best of a few tries, as any may be interrupted.
fn sample() -> (u64, u64) {
    let tries = [(); 3].map(|()| (arch::ticks(), sys::monotonic_ns(), arch::ticks()));
    let (before, ns, after) = tries.into_iter().min_by_key(|(before, _, after)| after.wrapping_sub(*before)).unwrap();
    (before.midpoint(after), ns)
}

/// Gives the trace its clock, unless another process has.
pub fn start(header: &Header) {
    let (ticks, ns) = sample();
    if header.start_ns.compare_exchange(0, ns, Relaxed, Relaxed).is_ok() {
        header.machine.store(arch::MACHINE, Relaxed);
        header.start_ticks.store(ticks, Release);
    }
}

/// Measures again if the trace has run for twice as long as at the last time, which halves the error.
pub fn calibrate(header: &Header, now: u64) {
    let start = header.start_ticks.load(Acquire);
    if start != 0 && now.saturating_sub(start) / 2 > header.measured_over.load(Relaxed) {
        let (ticks, ns) = sample();
        let (ticks, ns) = (ticks.saturating_sub(start), ns.saturating_sub(header.start_ns.load(Relaxed)));
        header.measured_over.store(ticks, Relaxed);
        header.tick_length.store(trace::tick_length(ticks, ns), Relaxed);
    }
}
