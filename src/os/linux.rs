//! futex, eventfd and membarrier.
//!
//! Everything goes through `syscall`, which unlike `read` and `write` is no cancellation point.

use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::time::Duration;

use crate::sync::Ordering;
use crate::sync::unreported::AtomicU32;

/// A counter that threads sleep on until it moves.
pub(crate) struct Futex(AtomicU32);

impl Futex {
    pub(crate) fn new() -> Self {
        Self(AtomicU32::new(super::FIRST_FUTEX_VALUE))
    }

    pub(crate) fn value(&self) -> u32 {
        // Ordering: the kernel compares it again, and callers order their own data.
        self.0.load(Ordering::Relaxed)
    }

    /// Sleeps while the value is `seen`, for at most `timeout`. It may return early.
    pub(crate) fn wait(&self, seen: u32, timeout: Duration) {
        let limit = timespec(timeout);
        let limit = limit.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
        let wait = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: the word is an aligned 32-bit atomic, and `limit` is null or a live timespec.
        // Every failure (EAGAIN, EINTR, ETIMEDOUT) means "look again", which callers do.
        unsafe { libc::syscall(libc::SYS_futex, self.0.as_ptr(), wait, seen, limit) };
    }

    /// Moves the value and wakes every sleeper.
    pub(crate) fn wake_all(&self) {
        // Ordering: the kernel puts a full barrier between this and its look for sleepers.
        self.0.fetch_add(1, Ordering::Relaxed);
        let wake = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: the word is an aligned 32-bit atomic.
        unsafe { libc::syscall(libc::SYS_futex, self.0.as_ptr(), wake, i32::MAX) };
    }
}

/// `None` for a timeout that is as good as for ever.
pub(super) fn timespec(timeout: Duration) -> Option<libc::timespec> {
    let tv_sec = timeout.as_secs().try_into().ok()?;
    Some(libc::timespec { tv_sec, tv_nsec: timeout.subsec_nanos() as _ })
}

/// A file descriptor that is readable from `notify` until `clear`.
pub(crate) struct Descriptor(ManuallyDrop<OwnedFd>);

impl Descriptor {
    pub(crate) fn new() -> io::Result<Self> {
        // SAFETY: the call takes no pointers.
        match unsafe { libc::eventfd(0, libc::EFD_NONBLOCK | libc::EFD_CLOEXEC) } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is open and nobody else has it.
            fd => Ok(Self(ManuallyDrop::new(unsafe { OwnedFd::from_raw_fd(fd) }))),
        }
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

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the descriptor is not used again.
        super::uncancellable(|| unsafe { ManuallyDrop::drop(&mut self.0) });
    }
}

impl AsFd for Descriptor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub(super) fn has_heavy_barrier() -> bool {
    static REGISTERED: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
    // A filter may allow one command and refuse the other, so try both.
    *REGISTERED.get_or_init(|| {
        membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) && heavy_barrier()
    })
}

/// The heavy barrier puts a fence wherever this thread then is, so only the compiler needs one.
#[inline(always)]
pub(super) fn light_barrier() {
    std::sync::atomic::compiler_fence(Ordering::SeqCst);
}

pub(super) fn heavy_barrier() -> bool {
    membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED)
}

fn membarrier(command: libc::c_int) -> bool {
    // SAFETY: the call takes no pointers.
    !cfg!(miri) && unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) } == 0
}
