//! Sleeping and waking for any Unix: a condition variable and a socket pair.
//!
//! Waking takes a lock here, so a producer stopped inside a wake-up can delay the sleeper.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crate::os::Futex;
use crate::sync::unreported::lock;
use crate::sync::{Condvar, Mutex, Ordering};

#[derive(Default)]
pub(crate) struct Sleepers {
    lock: Mutex<()>,
    moved: Condvar,
}

impl Futex {
    /// Sleeps while the value is `seen`, for at most `timeout`. It may return early.
    pub(crate) fn wait(&self, seen: u32, timeout: Duration) {
        let sleepers = lock(&self.sleepers.lock);
        if self.value() == seen {
            drop(self.sleepers.moved.wait_timeout(sleepers, timeout));
        }
    }

    /// Moves the value and wakes every sleeper.
    pub(crate) fn wake_all(&self) {
        let _sleepers = lock(&self.sleepers.lock);
        // Ordering: the lock orders this with the comparison in `wait`.
        self.word.fetch_add(1, Ordering::Relaxed);
        self.sleepers.moved.notify_all();
    }
}

/// A file descriptor that is readable from `notify` until `clear`.
pub(crate) struct Descriptor {
    reader: UnixStream,
    writer: UnixStream,
}

impl Descriptor {
    pub(crate) fn new() -> io::Result<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        writer.set_nonblocking(true)?;
        Ok(Self { reader, writer })
    }

    pub(crate) fn waitable(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }

    pub(crate) fn notify(&self) {
        // This fails only if the socket is full, and then it is readable already.
        let _ = (&self.writer).write(&[1]);
    }

    pub(crate) fn clear(&self) {
        while (&self.reader).read(&mut [0; 64]).is_ok_and(|count| count > 0) {}
    }
}

/// There is no heavy barrier here, so every post passes a fence.
pub(crate) fn has_heavy_barrier() -> bool {
    false
}

pub(crate) fn light_barrier() {}

pub(crate) use has_heavy_barrier as heavy_barrier;
