//! futex, eventfd and membarrier.
//!
//! Everything goes through `syscall`, which unlike `read` and `write` is no cancellation point.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::Duration;

use rustix::event::{EventfdFlags, eventfd};
use rustix::thread::{MembarrierCommand, futex};

use crate::os::Futex;
use crate::os::unix::cancellation::UncancellableFd;
use crate::sync::Ordering;

/// The system itself knows who sleeps on a word.
pub(crate) type Sleepers = ();

impl Futex {
    /// Sleeps while the value is `seen`, for at most `timeout`. It may return early.
    pub(crate) fn wait(&self, seen: u32, timeout: Duration) {
        // A timeout too long for the kernel is as good as for ever.
        let limit = futex::Timespec::try_from(timeout).ok();
        // Every failure (EAGAIN, EINTR, ETIMEDOUT) means "look again", which callers do.
        let _ = futex::wait(&self.word, futex::Flags::PRIVATE, seen, limit.as_ref());
    }

    /// Moves the value and wakes every sleeper.
    pub(crate) fn wake_all(&self) {
        let Self { word, sleepers: () } = self;
        // Ordering: the kernel puts a full barrier between this and its look for sleepers.
        word.fetch_add(1, Ordering::Relaxed);
        let _ = futex::wake(word, futex::Flags::PRIVATE, i32::MAX as u32);
    }
}

/// A file descriptor that is readable from `notify` until `clear`.
pub(crate) struct Descriptor(UncancellableFd);

impl Descriptor {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self(eventfd(0, EventfdFlags::NONBLOCK | EventfdFlags::CLOEXEC)?.into()))
    }

    pub(crate) fn waitable(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    pub(crate) fn notify(&self) {
        self.transfer(libc::SYS_write);
    }

    pub(crate) fn clear(&self) {
        self.transfer(libc::SYS_read);
    }

    /// The only failure is EAGAIN, which means that the descriptor is already as wanted.
    fn transfer(&self, call: libc::c_long) {
        let mut count = 1_u64;
        // SAFETY: the descriptor is open, and `count` is the 8 bytes that an eventfd moves.
        unsafe { libc::syscall(call, self.0.as_raw_fd(), &raw mut count, size_of::<u64>()) };
    }
}

pub(crate) fn has_heavy_barrier() -> bool {
    static REGISTERED: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
    // A filter may allow one command and refuse the other, so try both.
    *REGISTERED
        .get_or_init(|| membarrier(MembarrierCommand::RegisterPrivateExpedited) && heavy_barrier())
}

/// The heavy barrier puts a fence wherever this thread then is, so only the compiler needs one.
#[inline(always)]
pub(crate) fn light_barrier() {
    std::sync::atomic::compiler_fence(Ordering::SeqCst);
}

pub(crate) fn heavy_barrier() -> bool {
    membarrier(MembarrierCommand::PrivateExpedited)
}

fn membarrier(command: MembarrierCommand) -> bool {
    !cfg!(miri) && rustix::thread::membarrier(command).is_ok()
}
