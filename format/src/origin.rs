//! Where a module ran, and which build it was: the body of an [origin chunk](crate::trace::kind::ORIGIN).

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The module's GNU build ID follows, if it has one.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Origin {
    /// As in the [`Module`](crate::trace::Module).
    pub image: u64,
    pub table: u64,
    /// `CLOCK_REALTIME` less `CLOCK_MONOTONIC`, in nanoseconds, when the module started.
    pub wall_offset: i64,
    /// The host's name, up to a newline or a NUL. Empty where there is no `/proc`.
    pub host: [u8; 64],
}

/// A linker takes a build ID of any length. A longer one is left out.
const MAX_BUILD_ID: usize = 256;

/// The build ID among the `notes` of one segment.
pub fn build_id(mut notes: &[u8]) -> Option<&[u8]> {
    const NT_GNU_BUILD_ID: u32 = 3;
    loop {
        let ([name_size, size, kind], rest) = <[u32; 3]>::read_from_prefix(notes).ok()?;
        let (name, rest) = rest.split_at_checked(name_size.checked_next_multiple_of(4)? as usize)?;
        if kind == NT_GNU_BUILD_ID && name.first_chunk() == Some(b"GNU\0") {
            return rest.get(..size as usize).filter(|id| id.len() <= MAX_BUILD_ID);
        }
        notes = rest.get(size.checked_next_multiple_of(4)? as usize..)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_build_id_is_found_among_other_notes() {
        let note = |kind: u32, name: &[u8], body: &[u8]| {
            let mut note = [[name.len() as u32, body.len() as u32, kind].as_bytes(), name, body].concat();
            note.resize(note.len().next_multiple_of(4), 0);
            note
        };
        let notes = [note(1, b"GNU\0", b"tag"), note(3, b"Go\0\0", b"other"), note(3, b"GNU\0", b"12345678")].concat();
        assert_eq!(build_id(&notes), Some(&b"12345678"[..]));
        (0..notes.len()).for_each(|len| assert_eq!(build_id(&notes[..len]), None, "{len}"));
        assert_eq!(build_id(&[0xff; 64]), None);
    }
}
