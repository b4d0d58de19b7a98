//! A recording of format 2: a start, then checksummed frames. It can be written to a pipe.
//!
//! ```text
//! file:     start | STATE | zeros to 4096 | section ... | END
//! start:    the first 24 bytes of a trace's Header, with VERSION and layout::FRAMES
//! section:  frame ... | INDEX
//! frame:    Frame | body | unused room
//! ```
//!
//! - A frame is found by the index, by the length of the one before, or after damage by its [`MARK`] and checksum.
//! - A [`kind::WORDS`](crate::trace::kind::WORDS) frame is a block of one ring. It starts with the thread, the clock and
//!   the open calls, so it decodes alone.
//! - What describes the events is written twice, some way apart, with the same [`Frame::sequence`].
//! - Of the states, and of the counts, stacks or snapshots with one ID, the highest sequence holds. In a file those
//!   are rewritten in place, each in two rooms by turns.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

pub const VERSION: u32 = 2;
pub const MARK: [u8; 4] = *b"\xe1\xf7Fr";
/// Where the first [`kind::STATE`] is. In a file it is kept up to date.
pub const STATE_AT: u64 = 24;

/// Values of [`Frame::kind`], beside those of [`crate::trace::kind`]. Readers skip the ones that they do not know.
///
/// A snapshot is one frame, whose ID is its instance. Its body is a `WORDS` frame for each block, with the place of the
/// block's ring in the snapshot as its ID.
pub mod kind {
    /// A [`State`](super::State), then a [`Header`](crate::trace::Header).
    pub const STATE: u32 = 64;
    /// An [`Entry`](super::Entry) for each frame since the last index, by kind, ID and offset. Its ID is the offset of
    /// that index, or 0.
    pub const INDEX: u32 = 65;
    /// Has no body. Its ID is the offset of the last index.
    pub const END: u32 = 66;
}

/// Values of [`Frame::encoding`].
pub mod encoding {
    pub const PLAIN: u16 = 0;
    pub const ZSTD: u16 = 1;
    /// Four `u32` lengths, then that many bytes of zstd for each of these columns:
    ///
    /// 1. A byte for each item: an event's ticks since the event before, [`WIDE`], or [`OTHER`].
    /// 2. The high half of each event, with the stack bits of the event before taken off its own.
    /// 3. The ticks of each `WIDE` event, in LEB128.
    /// 4. The words of each `OTHER` item.
    pub const COLUMNS: u16 = 2;
    /// Whole pages of a ring, each of [`Frame::page_words`](super::Frame::page_words).
    pub const PAGES: u16 = 3;

    pub const WIDE: u8 = 254;
    pub const OTHER: u8 = 255;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Frame {
    pub mark: [u8; 4],
    /// The CRC-32 of the fields below, and that of the body.
    pub check: u32,
    pub body_check: u32,
    pub kind: u32,
    pub instance: u32,
    pub encoding: u16,
    pub page_words: u16,
    /// The bytes of the body, and those up to the next frame.
    pub size: u32,
    pub room: u32,
    /// As [`Chunk::id`](crate::trace::Chunk::id).
    pub id: u64,
    /// Counts the frames of the recording.
    pub sequence: u64,
    /// For a block: the clock at its start, and its ring's events up to its end, without and with those that were lost.
    /// An empty block only says how many were lost.
    pub ticks: u64,
    pub written: u64,
    pub total: u64,
}

pub const FRAME_SIZE: u64 = size_of::<Frame>() as u64;

/// Where a frame is, and the fields of it that are needed to choose it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Entry {
    pub offset: u64,
    pub kind: u32,
    pub instance: u32,
    pub id: u64,
    pub ticks: u64,
    pub total: u64,
}

impl Frame {
    pub fn entry(&self, offset: u64) -> Entry {
        Entry { offset, kind: self.kind, instance: self.instance, id: self.id, ticks: self.ticks, total: self.total }
    }

    /// From its start to the next frame's.
    pub fn span(&self) -> u64 {
        FRAME_SIZE + u64::from(self.room)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct State {
    /// The events of all rings so far, kept or lost.
    pub total: u64,
    /// The offset of the last index, or 0.
    pub index: u64,
    /// A file that is shorter than this was cut off. In a stream it is `u64::MAX`, and only the end shows that.
    pub end: u64,
}
