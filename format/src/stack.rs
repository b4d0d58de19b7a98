//! The deepest stack of a process: the body of a [`DEEPEST_STACK`](crate::trace::kind::DEEPEST_STACK) chunk.
//!
//! The body is two [`Deepest`], which are written in turn. A writer that is killed, or a reader that copies at a bad
//! moment, leaves one with a wrong checksum, and the other still holds.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The innermost frames that are kept, beside the function that was entered.
pub const MAX_FRAMES: usize = 499;

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C, packed(4))]
pub struct Frame {
    /// Where it is to go on.
    pub return_address: u64,
    /// The bytes that this frame and all outer ones use.
    pub depth: u32,
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Deepest {
    /// See [`Self::sum`].
    pub check: u64,
    /// The ID of the image chunk that names the site and the addresses.
    pub image: u64,
    /// Counts from 1. The later one holds even if it is less deep, since `stack_max_size` can be lowered.
    pub sequence: u64,
    /// The function that was being entered, and the bytes in use then.
    pub site: u32,
    pub depth: u32,
    /// How many of `frames` are in use. The innermost is first.
    pub len: u32,
    pub frames: [Frame; MAX_FRAMES],
}

pub type Body = [Deepest; 2];

impl Deepest {
    pub fn frames(&self) -> &[Frame] {
        self.frames.get(..self.len as usize).unwrap_or_default()
    }

    /// A checksum of all that is in use, which is not zero.
    pub fn sum(&self) -> u64 {
        let start = [self.image, self.sequence, self.site.into(), self.depth.into(), self.len.into()];
        let frames = self.frames().iter().map(|frame| frame.return_address ^ u64::from(frame.depth) << 32);
        frames.fold(start.into_iter().fold(0, mix), mix) | 1
    }

    /// The last that was written whole.
    pub fn latest(body: &Body) -> Option<&Self> {
        body.iter().filter(|it| it.check == it.sum()).max_by_key(|it| it.sequence)
    }
}

/// Adds `word` to a checksum.
pub fn mix(sum: u64, word: u64) -> u64 {
    (sum.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

#[cfg(test)]
mod tests {
    use super::*;
    use zerocopy::FromZeros;

    #[test]
    fn a_half_written_stack_gives_way_to_the_one_before() {
        let mut body = Body::new_zeroed();
        assert!(Deepest::latest(&body).is_none());
        for (half, sequence) in body.iter_mut().zip([2, 1]) {
            (half.sequence, half.len) = (sequence, 3);
            half.check = half.sum();
        }
        assert_eq!(Deepest::latest(&body).unwrap().sequence, 2);
        body[0].frames[2].depth = 8;
        assert_eq!(Deepest::latest(&body).unwrap().sequence, 1);
    }
}
