//! Uses a fair part of the standard library, and catches 10 panics.

use std::collections::{BTreeMap, HashMap};

#[inline(never)]
fn risky(n: usize) -> usize {
    assert!(n % 10 != 0);
    n
}

fn main() {
    std::panic::set_hook(Box::new(|_| {}));
    let caught = (0..100).filter(|&n| std::panic::catch_unwind(|| risky(std::hint::black_box(n))).is_err()).count();
    let mut counts = HashMap::new();
    "a b c a b a".split(' ').for_each(|word| *counts.entry(word.to_owned()).or_insert(0) += 1);
    let sorted = std::thread::spawn(|| counts.into_iter().collect::<BTreeMap<_, _>>()).join().unwrap();
    println!("{caught} {sorted:?}");
}
