//! How much address space a runtime sets aside for the code that it writes.
//!
//! That space is part of the file's `.bss`, also while tracing is off, and its size is built into the runtime's code
//! and unwind rules. So the runtime comes in a few sizes, and the rewriter embeds the smallest that will do.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Room {
    Small,
    /// Also that of the linked runtime, which knows nothing of its program.
    Medium,
    Large,
}

impl Room {
    pub const ALL: [Self; 3] = [Self::Small, Self::Medium, Self::Large];

    /// The most thunks, and the most sites that are sure to fit when all are on.
    pub const fn slots(self) -> usize {
        match self {
            Self::Small => 16 << 10,
            Self::Medium => 128 << 10,
            Self::Large => 512 << 10,
        }
    }

    /// For a file with this many sites and bytes of code. A thunk is needed for each place that calls a site, and
    /// callers in other files count too.
    pub fn for_file(sites: usize, code_bytes: u64) -> Self {
        let wanted = sites.saturating_mul(8).max(usize::try_from(code_bytes / 32).unwrap_or(usize::MAX));
        Self::ALL.into_iter().find(|room| wanted <= room.slots()).unwrap_or(Self::Large)
    }
}

#[cfg(test)]
mod tests {
    use super::Room;

    #[test]
    fn either_sites_or_code_ask_for_more() {
        let rows = [
            (10, 4096, Room::Small),
            (3000, 4096, Room::Medium),
            (10, 1 << 20, Room::Medium),
            (10, 1 << 40, Room::Large),
        ];
        for (sites, code_bytes, expected) in rows {
            assert_eq!(Room::for_file(sites, code_bytes), expected);
        }
    }
}
