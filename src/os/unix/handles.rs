//! What the host and the library hand each other: descriptors and paths.

use std::ffi::{OsStr, c_int};
use std::os::fd::AsRawFd;
pub use std::os::fd::{AsFd as Watchable, BorrowedFd as Waitable, RawFd as Watched};
use std::os::unix::ffi::OsStrExt;

use crate::Result;

/// What a watch goes by.
pub fn watched(descriptor: impl Watchable) -> Watched {
    descriptor.as_fd().as_raw_fd()
}

/// What C means by that number, unless it is negative.
pub fn watchable(number: c_int) -> Option<impl Watchable + Copy> {
    // SAFETY: it is not -1, and the library only hands its number to the kernel, which checks it.
    (number >= 0).then(|| unsafe { Waitable::borrow_raw(number) })
}

/// What C gets for it.
pub fn raw_waitable(descriptor: Waitable<'_>) -> c_int {
    descriptor.as_raw_fd()
}

/// The path that C means by these bytes.
pub fn path_of(bytes: &[u8]) -> Result<&OsStr> {
    Ok(OsStr::from_bytes(bytes))
}
