//! macOS 14.4 and later. The project's checks compile this, and cannot run it.

pub(super) mod poller;
#[cfg(not(any(corepost_loom, corepost_portable)))]
pub(super) mod waiting;

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::ops::Range;

use rustix::io::{Errno, retry_on_intr};

pub(super) use super::unix::basic::*;
pub use super::unix::*;

pub(super) const PTHREAD_CANCEL_DISABLE: Option<c_int> = Some(0);

/// Waits until the file is on the disk. `fsync` leaves it in the drive's cache, so that is only for
/// a file system that offers no more, such as a network share.
pub(crate) fn sync_file(file: &File) -> io::Result<()> {
    match retry_on_intr(|| rustix::fs::fcntl_fullfsync(file)) {
        Err(Errno::NOTSUP | Errno::NOTTY) => Ok(retry_on_intr(|| rustix::fs::fsync(file))?),
        outcome => Ok(outcome?),
    }
}

/// The addresses of this thread's stack.
pub(super) fn stack_bounds() -> Range<usize> {
    // SAFETY: the calling thread exists.
    unsafe {
        let top = libc::pthread_get_stackaddr_np(libc::pthread_self()).addr();
        top - libc::pthread_get_stacksize_np(libc::pthread_self())..top
    }
}
