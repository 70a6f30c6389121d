//! Sleeping on an address, and a kqueue for the host's loop. Neither takes a lock.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use rustix::event::kqueue::{EventFilter, EventFlags, UserDefinedFlags, UserFlags};

use super::poller::{LONGEST_WAIT, Poller};
use crate::os::Futex;
use crate::sync::Ordering;

/// The system itself knows who sleeps on a word.
pub(crate) type Sleepers = ();

impl Futex {
    /// Sleeps while the value is `seen`, for at most `timeout`. It may return early.
    pub(crate) fn wait(&self, seen: u32, timeout: Duration) {
        // SAFETY: the word is aligned and has that size. Every failure, such as that for a timeout of
        // zero, means "look again", which callers do.
        unsafe {
            libc::os_sync_wait_on_address_with_timeout(
                self.word.as_ptr().cast(),
                seen.into(),
                size_of::<u32>(),
                libc::OS_SYNC_WAIT_ON_ADDRESS_NONE,
                libc::OS_CLOCK_MACH_ABSOLUTE_TIME,
                timeout.min(LONGEST_WAIT).as_nanos() as u64,
            )
        };
    }

    /// Moves the value and wakes every sleeper.
    pub(crate) fn wake_all(&self) {
        let Self { word, sleepers: () } = self;
        // Ordering: comes before the kernel's look for sleepers.
        word.fetch_add(1, Ordering::SeqCst);
        let (word, flags) = (word.as_ptr().cast(), libc::OS_SYNC_WAKE_BY_ADDRESS_NONE);
        // SAFETY: the word is aligned and has that size. It fails only if nobody sleeps.
        unsafe { libc::os_sync_wake_by_address_all(word, size_of::<u32>(), flags) };
    }
}

/// A file descriptor that is readable from `notify` until `clear`: a kqueue with one user event.
pub(crate) struct Descriptor(Poller);

impl Descriptor {
    pub(crate) fn new() -> io::Result<Self> {
        let descriptor = Self(Poller::new()?);
        descriptor.set(UserFlags::empty())?;
        Ok(descriptor)
    }

    pub(crate) fn waitable(&self) -> BorrowedFd<'_> {
        self.0.0.as_fd()
    }

    pub(crate) fn notify(&self) {
        // The event is there already, so this cannot fail.
        let _ = self.set(UserFlags::TRIGGER);
    }

    /// Taking the event resets it.
    pub(crate) fn clear(&self) {
        self.0.take::<1>(Duration::ZERO, drop);
    }

    fn set(&self, flags: UserFlags) -> io::Result<()> {
        let event = EventFilter::User { ident: 0, flags, user_flags: UserDefinedFlags::new(0) };
        self.0.change(event, EventFlags::ADD | EventFlags::CLEAR)
    }
}

/// macOS offers no barrier across a process, so every post passes a fence.
pub(crate) fn has_heavy_barrier() -> bool {
    false
}

pub(crate) fn light_barrier() {}

pub(crate) use has_heavy_barrier as heavy_barrier;
