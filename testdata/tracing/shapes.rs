mod geometry {
    #[inline(never)]
    pub fn double(side: usize) -> usize {
        std::hint::black_box(side) * 2
    }
}

fn main() {
    println!("{}", (1..=3).map(geometry::double).sum::<usize>());
}
