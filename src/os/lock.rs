//! An advisory lock on a file or directory, which ends with its descriptor or its process.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

/// The error is `WouldBlock` if another open of the same file has the lock.
pub fn try_lock(file: &File) -> io::Result<()> {
    // SAFETY: the descriptor is open, and the call touches no memory.
    match unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
