//! Any other Unix, with only what POSIX offers.

pub(super) mod poller;
#[cfg(not(any(corepost_loom, corepost_portable)))]
pub(super) mod waiting;

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::ops::Range;

pub(super) use super::unix::basic::*;
pub use super::unix::*;

/// Its value differs from one system to the next.
pub(super) const PTHREAD_CANCEL_DISABLE: Option<c_int> = None;

pub(crate) fn sync_file(file: &File) -> io::Result<()> {
    file.sync_all()
}

pub(super) fn stack_bounds() -> Range<usize> {
    0..0
}
