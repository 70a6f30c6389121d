//! The one protocol for sleeping and waking.
//!
//! ```text
//!   sleeper                               waker
//!   read the futex (or clear the fd)      make the condition true
//!   set its flag with a fresh epoch       fence
//!   fence                                 read the flags; if one is set:
//!   look at the condition again               wake
//!   sleep                                     clear the flags, if the epoch still stands
//! ```
//!
//! The fences let at least one side see the other. A waker clears the flags only after waking, so
//! one that is stopped half-way leaves the next to do it again; the epoch keeps it from clearing
//! the flag of a later sleep.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use crossbeam_utils::Backoff;

use crate::ErrorKind;
use crate::os::{Deadline, Descriptor, Futex, interrupt};
use crate::sync::unreported::AtomicU64;
use crate::sync::{OnceLock, Ordering, SPINS, fence, observer};

const ON_FUTEX: u64 = 1;
const ON_DESCRIPTOR: u64 = 2;
const FLAGS: u64 = ON_FUTEX | ON_DESCRIPTOR;
const ONE_EPOCH: u64 = 4;

/// Lets threads sleep until a condition, kept elsewhere, may have become true.
pub(crate) struct Event {
    sleep: AtomicU64,
    futex: Futex,
    descriptor: OnceLock<Descriptor>,
}

impl Event {
    pub(crate) fn new() -> Self {
        Self { sleep: AtomicU64::new(0), futex: Futex::new(), descriptor: OnceLock::new() }
    }

    /// Wakes every sleeper. With none, this is a fence and a load.
    #[inline(always)]
    pub(crate) fn notify_all(&self) {
        // Ordering: pairs with the fence in `arm`.
        fence(Ordering::SeqCst);
        // Ordering: pairs with `arm`, so the sleeper read the futex before it moves.
        let sleep = self.sleep.load(Ordering::Acquire);
        if sleep & FLAGS != 0 {
            self.wake(sleep);
        }
    }

    #[cold]
    fn wake(&self, sleep: u64) {
        if sleep & ON_FUTEX != 0 {
            self.futex.wake_all();
        }
        if sleep & ON_DESCRIPTOR != 0 {
            self.notify_descriptor();
        }
        // Ordering: a waker that sees the flags clear relies on this wake-up, after which the
        // sleeper arms again, with a fence, before it can sleep.
        let _ = self.sleep.compare_exchange(
            sleep,
            sleep & !FLAGS,
            Ordering::Relaxed,
            Ordering::Relaxed,
        );
    }

    fn arm(&self, flag: u64) {
        let fresh = |sleep: u64| Some(sleep.wrapping_add(ONE_EPOCH) | flag);
        // Ordering: pairs with the load in `notify_all`.
        let _ = self.sleep.fetch_update(Ordering::Release, Ordering::Relaxed, fresh);
        // Ordering: pairs with the fence in `notify_all`.
        fence(Ordering::SeqCst);
    }

    /// Only for a sole sleeper: spares the wakers a system call.
    fn disarm(&self, flag: u64) {
        // Ordering: a waker that misses this only wakes needlessly.
        if self.sleep.load(Ordering::Relaxed) & flag != 0 {
            self.sleep.fetch_and(!flag, Ordering::Relaxed);
        }
    }

    /// Has the next notification move the futex on from the value that this returns.
    fn arm_futex(&self) -> u32 {
        let seen = self.futex.value();
        self.arm(ON_FUTEX);
        seen
    }

    /// Waits until `look` finds something. Any number of threads may wait at once.
    ///
    /// # Errors
    /// `TimedOut` at the deadline; `Cancelled` if the wait is made from inside a mailbox, by mail or
    /// a record, and that mailbox is closed.
    pub(crate) fn wait_until<T>(
        &self,
        deadline: Deadline,
        mut look: impl FnMut() -> Option<T>,
    ) -> Result<T, ErrorKind> {
        spin_until(deadline, &mut look).map_or_else(|| self.sleep_until(deadline, look), Ok)
    }

    /// As [`wait_until`](Self::wait_until), with no spin first.
    pub(super) fn sleep_until<T>(
        &self,
        deadline: Deadline,
        mut look: impl FnMut() -> Option<T>,
    ) -> Result<T, ErrorKind> {
        loop {
            let timeout = deadline.remaining();
            if timeout.is_zero() {
                return look().ok_or(ErrorKind::TimedOut);
            }
            let seen = self.arm_futex();
            if let Some(found) = look() {
                return Ok(found);
            }
            interrupt::sleep(&self.futex, seen, timeout)?;
            if let Some(found) = look() {
                return Ok(found);
            }
        }
    }

    /// Sleeps once, unless `ready`. For an event on which only one thread ever sleeps.
    pub(super) fn sleep_alone(&self, timeout: Duration, ready: impl FnOnce() -> bool) {
        let seen = self.arm_futex();
        if !ready() {
            self.futex.wait(seen, timeout);
        }
        self.disarm(ON_FUTEX);
    }

    /// The descriptor for a host's event loop, readable at first so that the host takes a step.
    /// Only the sole sleeper calls this.
    pub(super) fn descriptor(&self) -> io::Result<BorrowedFd<'_>> {
        if let Some(descriptor) = self.descriptor.get() {
            return Ok(descriptor.as_fd());
        }
        let descriptor = Descriptor::new()?;
        descriptor.notify();
        Ok(self.descriptor.get_or_init(|| descriptor).as_fd())
    }

    /// Has the next notification make the descriptor readable, if there is one. Look again after.
    pub(super) fn arm_descriptor(&self) {
        if let Some(descriptor) = self.descriptor.get() {
            descriptor.clear();
            self.arm(ON_DESCRIPTOR);
        }
    }

    /// Makes the descriptor readable now, if there is one.
    pub(super) fn notify_descriptor(&self) {
        if let Some(descriptor) = self.descriptor.get() {
            descriptor.notify();
        }
    }

    pub(super) fn disarm_descriptor(&self) {
        self.disarm(ON_DESCRIPTOR);
    }
}

/// Looks a few times, with growing pauses, in case a sleep can be spared.
pub(crate) fn spin_until<T>(deadline: Deadline, mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let backoff = Backoff::new();
    while SPINS && !backoff.is_completed() && !deadline.passed() {
        if let Some(found) = look() {
            return Some(found);
        }
        backoff.snooze();
    }
    None
}

impl Drop for Event {
    fn drop(&mut self) {
        // The last handle may go on any thread, long after the host's loop polled the descriptor.
        observer::unobserved(|| drop(self.descriptor.take()));
    }
}
