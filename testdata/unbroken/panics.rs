//! Panics are caught, resumed, joined from a thread, and at last leave `main`.

use std::hint::black_box;
use std::panic::{catch_unwind, resume_unwind};

struct Guard;

impl Drop for Guard {
    fn drop(&mut self) {
        release();
    }
}

#[inline(never)]
fn release() {
    println!("released");
}

#[inline(never)]
fn fails(n: u32) -> u32 {
    let _guard = Guard;
    assert!(n % 2 == 0, "odd");
    n
}

#[inline(never)]
fn resumes(n: u32) -> u32 {
    catch_unwind(|| fails(n)).unwrap_or_else(|payload| resume_unwind(payload)) + 1
}

#[inline(never)]
fn catches(n: u32) -> bool {
    catch_unwind(|| black_box(resumes(n))).is_ok()
}

fn main() {
    println!("{} returned", (0..black_box(4)).filter(|&n| catches(n)).count());
    println!("joined: {}", std::thread::spawn(|| black_box(fails(black_box(1)))).join().is_ok());
    black_box(fails(black_box(3)));
}
