//! The program that the self-test traces. Its argument names a job, and it prints numbers that say what it did.
//!
//! The functions to trace are named `st_*`. Each ends in work of its own, so none makes a tail call.

#![no_std]
#![no_main]

use core::ffi::{CStr, c_char, c_int, c_long};
use core::hint::black_box;
use core::ptr::null_mut;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

type CpuSet = [u64; 16];

#[link(name = "c")]
unsafe extern "C" {
    safe fn abort() -> !;
    safe fn alarm(seconds: u32) -> u32;
    safe fn usleep(microseconds: u32) -> c_int;
    safe fn signal(number: c_int, handler: extern "C" fn(c_int)) -> usize;
    safe fn clock_gettime(clock: c_int, time: &mut [c_long; 2]) -> c_int;
    fn setitimer(which: c_int, new: &[c_long; 4], old: *mut [c_long; 4]) -> c_int;
    fn sched_getaffinity(pid: c_int, size: usize, set: &mut CpuSet) -> c_int;
    fn sched_setaffinity(pid: c_int, size: usize, set: &CpuSet) -> c_int;
    fn printf(format: *const c_char, ...) -> c_int;
}

const SIGALRM: c_int = 14;
const CLOCK_MONOTONIC: c_int = 1;
/// The storm ends at either limit.
const STORM_SIGNALS: u64 = 200;
const STORM_CALLS: u64 = 1_000_000;

static WORK: AtomicU64 = AtomicU64::new(0);
static SIGNALS: AtomicU64 = AtomicU64::new(0);
static ROUTINE_CALLS: AtomicU64 = AtomicU64::new(0);

fn print(numbers: &[u64]) {
    for &number in numbers {
        // SAFETY: the format fits its argument.
        unsafe { printf(c"%llu\n".as_ptr(), number) };
    }
}

fn now() -> u64 {
    let mut time = [0; 2];
    clock_gettime(CLOCK_MONOTONIC, &mut time);
    time[0] as u64 * 1_000_000_000 + time[1] as u64
}

/// Each adds its own line number, so that no two are merged.
macro_rules! traced {
    ($name:ident($($argument:ident: $type:ty),*) $body:block) => {
        #[unsafe(no_mangle)]
        #[inline(never)]
        extern "C" fn $name($($argument: $type),*) {
            $body;
            WORK.fetch_add(line!().into(), Relaxed);
        }
    };
}

traced!(st_leaf() {});
traced!(st_other() {});
traced!(st_branch() {
    st_leaf();
    st_leaf();
});
traced!(st_root() {
    st_branch();
    st_other();
    st_leaf();
});
traced!(st_handler(_signal: c_int) {
    st_leaf();
    if SIGNALS.fetch_add(1, Relaxed) + 1 == STORM_SIGNALS {
        set_timer(0);
    }
});
traced!(st_nap(inside: &mut [u64; 2]) {
    inside[0] = now();
    usleep(50_000);
    inside[1] = now();
});

fn set_timer(microseconds: c_long) {
    // SAFETY: the old value may be null.
    unsafe { setitimer(0, &[0, microseconds, 0, microseconds], null_mut()) };
}

/// The program's own versions of what compiled code calls unasked. A tracer that used them would enter itself.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn memcpy(to: *mut u8, from: *const u8, len: usize) -> *mut u8 {
    ROUTINE_CALLS.fetch_add(1, Relaxed);
    // SAFETY: the caller's promise. Volatile stores keep the loop from becoming a call of this function.
    (0..len).for_each(|index| unsafe { to.add(index).write_volatile(*from.add(index)) });
    to
}

#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn memset(to: *mut u8, byte: c_int, len: usize) -> *mut u8 {
    ROUTINE_CALLS.fetch_add(1, Relaxed);
    // SAFETY: as above.
    (0..len).for_each(|index| unsafe { to.add(index).write_volatile(byte as u8) });
    to
}

/// Prints the calls of `st_branch` and of `st_handler`.
fn storm() {
    signal(SIGALRM, st_handler);
    set_timer(100);
    let mut calls = 0;
    while calls < STORM_CALLS / 3 && SIGNALS.load(Relaxed) < STORM_SIGNALS {
        st_branch();
        calls += 1;
    }
    set_timer(0);
    print(&[calls, SIGNALS.load(Relaxed)]);
}

/// Prints how often it has called the two routines, and how often they ran.
fn routines() {
    let (rounds, mut bytes, before) = (5000, [0; 2], ROUTINE_CALLS.load(Relaxed));
    let set = black_box(memset as unsafe extern "C" fn(*mut u8, c_int, usize) -> *mut u8);
    let copy = black_box(memcpy as unsafe extern "C" fn(*mut u8, *const u8, usize) -> *mut u8);
    for _ in 0..rounds {
        // SAFETY: each is given one byte.
        unsafe { copy(&raw mut bytes[1], set(&raw mut bytes[0], 1, 1), 1) };
    }
    print(&[2 * rounds, ROUTINE_CALLS.load(Relaxed) - before, ROUTINE_CALLS.load(Relaxed)]);
}

/// Prints the time before, at the start of, at the end of and after `st_nap`.
fn nap() {
    let (before, mut inside) = (now(), [0; 2]);
    st_nap(&mut inside);
    print(&[before, inside[0], inside[1], now()]);
    turn_pages();
}

/// The runtime measures its clock when it turns a page.
fn turn_pages() {
    (0..20_000).for_each(|_| st_leaf());
}

/// Calls `st_other` on each CPU in turn. Prints the CPU, and the time before and after.
fn visit_cpus() {
    let mut allowed = [0; 16];
    // SAFETY: the size is the set's.
    unsafe { sched_getaffinity(0, size_of::<CpuSet>(), &mut allowed) };
    let cpus = (0..64 * allowed.len()).filter(|cpu| allowed[cpu / 64] >> (cpu % 64) & 1 != 0);
    for cpu in cpus.clone().chain(cpus) {
        let only = core::array::from_fn(|index| u64::from(index == cpu / 64) << (cpu % 64));
        // SAFETY: the same.
        if unsafe { sched_setaffinity(0, size_of::<CpuSet>(), &only) } == 0 {
            let before = now();
            st_other();
            print(&[cpu as u64, before, now()]);
        }
    }
    turn_pages();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn main(count: c_int, arguments: *const *const c_char) -> c_int {
    // A hang ends as a failure.
    alarm(30);
    // SAFETY: the arguments are C strings.
    match (count > 1).then(|| unsafe { CStr::from_ptr(*arguments.add(1)) }.to_bytes()) {
        Some(b"tree") => (0..2).for_each(|_| st_root()),
        Some(b"storm") => storm(),
        Some(b"routines") => routines(),
        Some(b"nap") => nap(),
        Some(b"cpus") => visit_cpus(),
        _ => return 2,
    }
    0
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    abort()
}
