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
//! the flag of a later sleep. A future sleeps in the same way, with a waker in place of the futex.

use std::io;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::deadlock;
use super::deadlock::Awaited;
use super::spin::spin_until;
use crate::ErrorKind;
use crate::error::on_drop;
use crate::os::handles::Waitable;
use crate::os::{Deadline, Descriptor, Futex, Poller, WakerSlot, interrupt};
use crate::sync::unreported::AtomicU64;
use crate::sync::{OnceLock, Ordering, fence, observer};

const ON_FUTEX: u64 = 1;
const ON_DESCRIPTOR: u64 = 2;
const ON_WAKER: u64 = 4;
/// Comes with `ON_FUTEX`: the sleeper has a note in the search for [`deadlock`].
const NOTED: u64 = 8;
const FLAGS: u64 = ONE_EPOCH - 1;
const ONE_EPOCH: u64 = 16;

/// Lets threads, and one future, sleep until a condition, kept elsewhere, may have become true.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Event {
    /// First, as it is all that a notification reads when nobody sleeps.
    sleep: AtomicU64,
    futex: Futex,
    descriptor: OnceLock<Descriptor>,
    waker: WakerSlot,
}

impl Event {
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
        if sleep & NOTED != 0 {
            deadlock::on_wake(self.address());
        }
        if sleep & ON_WAKER != 0 {
            self.waker.wake();
        }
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

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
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
    fn arm_futex(&self, more_flags: u64) -> u32 {
        let seen = self.futex.value();
        self.arm(ON_FUTEX | more_flags);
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
        look: impl FnMut() -> Option<T>,
    ) -> Result<T, ErrorKind> {
        self.wait_for(None, deadline, look)
    }

    /// The same, for something that only the owner of the `awaited` mailbox can bring about. With no
    /// deadline, the error may also be `Deadlock`.
    pub(crate) fn wait_for<T>(
        &self,
        awaited: Option<Awaited<'_>>,
        deadline: Deadline,
        mut look: impl FnMut() -> Option<T>,
    ) -> Result<T, ErrorKind> {
        spin_until(deadline, &mut look).map_or_else(|| self.sleep_for(awaited, deadline, look), Ok)
    }

    /// As [`wait_for`](Self::wait_for), with no spin first.
    pub(crate) fn sleep_for<T>(
        &self,
        awaited: Option<Awaited<'_>>,
        deadline: Deadline,
        mut look: impl FnMut() -> Option<T>,
    ) -> Result<T, ErrorKind> {
        let awaited = awaited.filter(|_| deadline.is_never());
        let noted = awaited.and_then(|awaited| deadlock::Wait::begin(awaited, self.address()));
        loop {
            let timeout = if noted.is_some() { deadlock::RECHECK } else { deadline.remaining() };
            if timeout.is_zero() {
                return look().ok_or(ErrorKind::TimedOut);
            }
            let seen =
                self.arm_futex(noted.as_ref().inspect(|it| it.prepare()).map_or(0, |_| NOTED));
            if let Some(found) = look() {
                return Ok(found);
            }
            noted.as_ref().map_or(Ok(()), deadlock::Wait::fall_asleep)?;
            interrupt::sleep(&self.futex, seen, timeout)?;
            if let Some(found) = look() {
                return Ok(found);
            }
        }
    }

    /// What `look` finds, or else has the next notification call `waker`.
    pub(crate) fn poll<T>(&self, waker: &Waker, mut look: impl FnMut() -> Option<T>) -> Poll<T> {
        let found = look().or_else(|| {
            self.waker.set(waker);
            self.arm(ON_WAKER);
            look()
        });
        found.map_or(Poll::Pending, Poll::Ready)
    }

    /// For the future that has polled, when it goes.
    #[inline]
    pub(crate) fn forget_waker(&self) {
        // Ordering: this future set the flag, and only whoever has taken the waker clears it.
        if self.sleep.load(Ordering::Relaxed) & ON_WAKER != 0 {
            self.waker.take();
        }
    }

    /// Waits, as a future, until `look` finds something. It leaves no waker behind.
    pub(crate) async fn until<T>(&self, mut look: impl FnMut() -> Option<T>) -> T {
        let _tidy = on_drop(|| drop(self.waker.take()));
        std::future::poll_fn(|task| self.poll(task.waker(), &mut look)).await
    }

    /// Sleeps once, unless `ready`. For an event on which only one thread ever sleeps.
    pub(crate) fn sleep_alone(&self, timeout: Duration, ready: impl FnOnce() -> bool) {
        let seen = self.arm_futex(0);
        if !ready() {
            self.futex.wait(seen, timeout);
        }
        self.disarm(ON_FUTEX);
    }

    /// The same, but any of the poller's descriptors ends it too. The event has a descriptor.
    pub(crate) fn sleep_with(
        &self,
        poller: &Poller,
        timeout: Duration,
        ready: impl FnOnce() -> bool,
    ) {
        self.arm_descriptor();
        if let Some(descriptor) = self.descriptor.get().filter(|_| !ready()) {
            poller.wait(descriptor.waitable(), timeout);
        }
        self.disarm_descriptor();
    }

    /// The descriptor for a host's event loop, readable at first so that the host takes a step.
    /// Only the sole sleeper calls this.
    pub(crate) fn descriptor(&self) -> io::Result<Waitable<'_>> {
        if let Some(descriptor) = self.descriptor.get() {
            return Ok(descriptor.waitable());
        }
        let descriptor = Descriptor::new()?;
        descriptor.notify();
        Ok(self.descriptor.get_or_init(|| descriptor).waitable())
    }

    /// Has the next notification make the descriptor readable, if there is one. Look again after.
    pub(crate) fn arm_descriptor(&self) {
        if let Some(descriptor) = self.descriptor.get() {
            descriptor.clear();
            self.arm(ON_DESCRIPTOR);
        }
    }

    /// Makes the descriptor readable now, if there is one.
    pub(crate) fn notify_descriptor(&self) {
        if let Some(descriptor) = self.descriptor.get() {
            descriptor.notify();
        }
    }

    pub(crate) fn disarm_descriptor(&self) {
        self.disarm(ON_DESCRIPTOR);
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // The last handle may go on any thread, long after the host's loop polled the descriptor.
        observer::unobserved(|| drop(self.descriptor.take()));
    }
}
