//! The bytes between functions that nothing runs or reads, and who gets them.

use std::ops::Range;

use crate::scan::Image;

/// Free runs, sorted. Each byte is given out once.
pub struct Padding(Vec<Range<u64>>);

/// Bytes of a code section that no function owns.
pub struct Gap {
    pub range: Range<u64>,
    /// The function that ends where it starts.
    pub after: Option<usize>,
}

pub fn gaps(image: &Image) -> Vec<Gap> {
    let mut gaps = Vec::new();
    let mut bodies = image.bodies().iter().enumerate().peekable();
    for region in image.regions().iter().filter(|region| !region.is_plt) {
        let (mut start, mut after) = (region.address, None);
        while let Some((index, body)) = bodies.next_if(|(_, body)| body.section == region.section) {
            gaps.push(Gap { range: start..body.address.0, after });
            (start, after) = (body.range().end, Some(index));
        }
        gaps.push(Gap { range: start..region.end(), after });
    }
    gaps.retain(|gap| !gap.range.is_empty());
    gaps
}

impl Gap {
    /// Whether aligning what follows explains it.
    pub fn aligns(&self) -> bool {
        (self.range.end - self.range.start).ilog2() < self.range.end.trailing_zeros()
    }
}

impl Padding {
    pub fn new(runs: Vec<Range<u64>>) -> Self {
        Self(runs)
    }

    /// Takes `range`, if a run starts with it.
    pub fn take(&mut self, range: Range<u64>) -> bool {
        let index = self.0.partition_point(|run| run.end <= range.start);
        let run = self.0.get_mut(index).filter(|run| run.start == range.start && range.end <= run.end);
        run.map(|run| run.start = range.end).is_some()
    }

    /// Takes `len` bytes that start in `reach`. The lowest go first, which leaves the most for the sites that follow.
    pub fn take_within(&mut self, reach: Range<u64>, len: u64) -> Option<u64> {
        let first = self.0.partition_point(|run| run.end <= reach.start);
        self.0[first..].iter_mut().take_while(|run| run.start < reach.end).find_map(|run| {
            let start = run.start.max(reach.start);
            (start + len <= run.end).then(|| {
                run.start = start + len;
                start
            })
        })
    }
}
