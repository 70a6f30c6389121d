//! How a push lies in an inlet's ring.
//!
//! Its slot's note has the meta and, for a short record of bytes, the record too:
//!
//! ```text
//!   0           8          16         20     21             24
//!   | timestamp | position | key hash | kind | has position | bytes ...
//! ```

use crate::os::copy::copy;
use crate::ring::mpsc::Note;
use crate::stream::record::{Mark, Meta};

const POSITION: usize = 8;
const KEY_HASH: usize = 16;
const KIND: usize = 20;
const HAS_POSITION: usize = 21;
const BYTES: usize = 24;

/// The longest record that a note holds. Its kind is its length.
pub const LONGEST_IN_NOTE: usize = size_of::<Note>() - BYTES;
/// The other kinds: a record or marks in [`Pushed`], or a push that has come to nothing.
pub const RECORD: u8 = 253;
pub const MARKS: u8 = 254;
pub const FAILED: u8 = 255;

/// What a note has no room for.
#[derive(Default)]
pub struct Pushed<Batch> {
    pub record: Batch,
    /// The first is the next to be read.
    pub marks: [Option<Mark>; 2],
}

#[inline(always)]
pub fn set_kind(note: &mut Note, kind: u8) {
    note[KIND] = kind;
}

#[inline(always)]
pub fn kind(note: &Note) -> u8 {
    note[KIND]
}

/// There are at most [`LONGEST_IN_NOTE`].
#[inline(always)]
pub fn set_bytes(note: &mut Note, bytes: &[u8]) {
    set_kind(note, bytes.len() as u8);
    copy(bytes, &mut note[BYTES..]);
}

/// The record, if the note holds it.
#[inline(always)]
pub fn bytes(note: &Note) -> Option<&[u8]> {
    note[BYTES..].get(..kind(note).into())
}

#[inline(always)]
pub fn set_meta(note: &mut Note, meta: &Meta, position: Option<u64>) {
    note[..POSITION].copy_from_slice(&meta.timestamp.to_ne_bytes());
    note[KEY_HASH..KIND].copy_from_slice(&meta.key_hash.to_ne_bytes());
    note[HAS_POSITION] = position.is_some().into();
    if let Some(position) = position {
        note[POSITION..KEY_HASH].copy_from_slice(&position.to_ne_bytes());
    }
}

/// The timestamp and the key hash. It sets `position` if the record has one.
#[inline(always)]
pub fn read_meta(note: &Note, position: &mut Option<u64>) -> (i64, i32) {
    #[inline(always)]
    fn field<const SIZE: usize>(note: &Note, at: usize) -> [u8; SIZE] {
        *note[at..].first_chunk().expect("it lies in the note")
    }
    if note[HAS_POSITION] != 0 {
        *position = Some(u64::from_ne_bytes(field(note, POSITION)));
    }
    (i64::from_ne_bytes(field(note, 0)), i32::from_ne_bytes(field(note, KEY_HASH)))
}
