//! A checkpoint as bytes. docs/checkpoint-format.md gives the layout.
//!
//! It is a magic, a version and *frames*, each a block with a checksum behind it. A whole checkpoint
//! has one frame. One that was streamed has a frame for each piece, as its size was not yet known.

mod input;
mod read;
mod write;

use std::io;

pub(super) use write::write_streamed;

use crate::Error;

const WHOLE: &[u8; 8] = b"CPSTCKPT";
const STREAMED: &[u8; 8] = b"CPSTSTRM";
const VERSION: u32 = 1;
/// How many bytes go to or come from the host at a time, unless one field has more.
const BUFFER: usize = 64 << 10;

// The tags of a snapshot's sections.
const STATE: u32 = 1;
const KEY_GROUPS: u32 = 2;
const EVENT_TIMERS: u32 = 3;
const PROCESSING_TIMERS: u32 = 4;
const POSITION: u32 = 5;
const WATERMARK: u32 = 6;
const TABLES: u32 = 7;
const LISTS: u32 = 8;
const PROGRESS: u32 = 9;

/// The failure of a host's reader or writer, which may have wrapped one of the library's errors.
fn host_failure(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(Error::from)
}
