//! Finding which descriptors are ready, on any Unix. Each look visits them all.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;

const EVENTS: [libc::c_short; 2] = [libc::POLLIN, libc::POLLOUT];

/// A set of descriptors, each watched for reading, writing or both, which is a pair of flags.
pub(crate) struct Poller(BTreeMap<RawFd, libc::c_short>);

impl Poller {
    pub(crate) fn new() -> crate::Result<Self> {
        Ok(Self(BTreeMap::new()))
    }

    /// Sets what `fd` is watched for, which may be nothing.
    pub(crate) fn set(&mut self, fd: RawFd, wanted: [bool; 2]) -> io::Result<()> {
        match EVENTS.into_iter().zip(wanted).filter(|it| it.1).map(|it| it.0).sum() {
            0 => self.0.remove(&fd),
            events => self.0.insert(fd, events),
        };
        Ok(())
    }

    /// Reports the descriptors that are ready now. One that has failed or hung up is ready for both.
    pub(crate) fn each_ready(&self, mut report: impl FnMut(RawFd, [bool; 2])) {
        let broken = libc::POLLERR | libc::POLLHUP | libc::POLLNVAL;
        for entry in self.poll(None, 0).iter().filter(|entry| entry.revents != 0) {
            report(entry.fd, EVENTS.map(|event| entry.revents & (event | broken) != 0));
        }
    }

    /// Sleeps until one is ready or `wakeup` is readable, for `timeout` rounded up to a millisecond.
    /// It may return early.
    pub(crate) fn wait(&self, wakeup: BorrowedFd<'_>, timeout: Duration) {
        self.poll(Some(wakeup), timeout.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(-1));
    }

    fn poll(&self, wakeup: Option<BorrowedFd<'_>>, milliseconds: i32) -> Vec<libc::pollfd> {
        let watched = self.0.iter().map(|(&fd, &events)| (fd, events));
        let all = watched.chain(wakeup.map(|fd| (fd.as_raw_fd(), libc::POLLIN)));
        let mut list =
            Vec::from_iter(all.map(|(fd, events)| libc::pollfd { fd, events, revents: 0 }));
        // SAFETY: the list has that many entries. A failure, such as EINTR, reports none.
        crate::os::uncancellable(|| unsafe {
            libc::poll(list.as_mut_ptr(), list.len() as _, milliseconds)
        });
        list
    }
}
