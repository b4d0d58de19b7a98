//! All that depends on the CPU: registers, system calls, signal frames, and what is known of instructions.

#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;
