//! Finding which descriptors are ready, with kqueue.

use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;
use std::{io, ptr};

use rustix::event::kqueue::{Event, EventFilter, EventFlags, kevent, kqueue};

use crate::os::unix::cancellation::UncancellableFd;

/// The kernel refuses a timeout of some years, and every wait may return early.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(24 * 60 * 60);
/// The most events that one look reports. The kernel puts the others first next time.
const MOST_READY: usize = 256;

/// A set of descriptors, each watched for reading, writing or both, which is a pair of flags.
///
/// The kernel closes it on `exec`, and removes the events of a descriptor that is closed.
pub(crate) struct Poller(pub(super) UncancellableFd);

impl Poller {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self(kqueue()?.into()))
    }

    /// Sets what `fd` is watched for, which may be nothing.
    pub(crate) fn set(&mut self, fd: RawFd, wanted: [bool; 2]) -> io::Result<()> {
        for (filter, is_wanted) in [EventFilter::Read, EventFilter::Write].into_iter().zip(wanted) {
            if is_wanted {
                self.change(filter(fd), EventFlags::ADD)?;
            } else {
                // It fails if there was no such watch, or the host has closed the descriptor.
                let _ = self.change(filter(fd), EventFlags::DELETE);
            }
        }
        Ok(())
    }

    /// Reports the descriptors that are ready now. One that has failed or hung up is ready too.
    pub(crate) fn each_ready(&self, mut report: impl FnMut(RawFd, [bool; 2])) {
        self.take::<MOST_READY>(Duration::ZERO, |event| match event {
            EventFilter::Read(fd) => report(fd, [true, false]),
            EventFilter::Write(fd) => report(fd, [false, true]),
            _ => {}
        });
    }

    /// Sleeps until one is ready or `wakeup` is readable, for at most `timeout`. It may return early.
    pub(crate) fn wait(&self, wakeup: BorrowedFd<'_>, timeout: Duration) {
        // A look may still report `wakeup`, which nobody watches.
        let once = EventFlags::ADD | EventFlags::ONESHOT;
        if self.change(EventFilter::Read(wakeup.as_raw_fd()), once).is_ok() {
            // A descriptor's event stays for as long as it is ready, so the next look finds it again.
            self.take::<1>(timeout, drop);
        }
    }

    pub(super) fn change(&self, filter: EventFilter, flags: EventFlags) -> io::Result<()> {
        let (change, no_room) =
            (Event::new(filter, flags, ptr::null_mut()), &mut [] as &mut [Event]);
        // SAFETY: a descriptor is only a number to the kernel, which checks it.
        unsafe { kevent(&*self.0, &[change], no_room, Some(Duration::ZERO)) }?;
        Ok(())
    }

    /// Waits for events, and reports at most `N`. A failure, such as EINTR, reports none.
    pub(super) fn take<const N: usize>(&self, timeout: Duration, report: impl FnMut(EventFilter)) {
        let mut room = [MaybeUninit::<Event>::uninit(); N];
        // SAFETY: no descriptor is added.
        let taken = unsafe { kevent(&*self.0, &[], &mut room, Some(timeout.min(LONGEST_WAIT))) };
        if let Ok((events, _)) = taken {
            events.iter().map(Event::filter).for_each(report);
        }
    }
}
