//! Finding which descriptors are ready, on Linux. No call here is a cancellation point.

use std::io;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::ptr;
use std::time::Duration;

/// The most descriptors that one look reports. The kernel puts the others first next time.
const MOST_READY: usize = 256;
const EVENTS: [libc::c_int; 2] = [libc::EPOLLIN, libc::EPOLLOUT];

/// A set of descriptors, each watched for reading, writing or both, which is a pair of flags.
pub(crate) struct Poller(ManuallyDrop<OwnedFd>);

impl Poller {
    pub(crate) fn new() -> io::Result<Self> {
        // SAFETY: the call takes no pointers.
        match unsafe { libc::epoll_create1(libc::EPOLL_CLOEXEC) } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is open and nobody else has it.
            fd => Ok(Self(ManuallyDrop::new(unsafe { OwnedFd::from_raw_fd(fd) }))),
        }
    }

    /// Sets what `fd` is watched for, which may be nothing.
    pub(crate) fn set(&mut self, fd: RawFd, wanted: [bool; 2]) -> io::Result<()> {
        let events = EVENTS.into_iter().zip(wanted).filter(|it| it.1).map(|it| it.0 as u32).sum();
        let control = |operation| {
            let mut event = libc::epoll_event { events, u64: fd as u64 };
            // SAFETY: the event lives through the call.
            match unsafe { libc::epoll_ctl(self.0.as_raw_fd(), operation, fd, &mut event) } {
                -1 => Err(io::Error::last_os_error()),
                _ => Ok(()),
            }
        };
        if events == 0 {
            return control(libc::EPOLL_CTL_DEL);
        }
        control(libc::EPOLL_CTL_ADD).or_else(|error| match error.raw_os_error() {
            Some(libc::EEXIST) => control(libc::EPOLL_CTL_MOD),
            _ => Err(error),
        })
    }

    /// Reports the descriptors that are ready now. One that has failed or hung up is ready for both.
    pub(crate) fn each_ready(&self, mut report: impl FnMut(RawFd, [bool; 2])) {
        let mut events = [MaybeUninit::<libc::epoll_event>::uninit(); MOST_READY];
        let (set, list, no_mask) = (self.0.as_raw_fd(), events.as_mut_ptr(), ptr::null::<u8>());
        // SAFETY: the list has room for that many. A failure, such as EINTR, reports none.
        let count = unsafe {
            libc::syscall(libc::SYS_epoll_pwait, set, list, MOST_READY, 0, no_mask, 0_usize)
        };
        for event in &events[..count.max(0) as usize] {
            // SAFETY: the kernel has written that many.
            let libc::epoll_event { events, u64: fd } = unsafe { event.assume_init() };
            let has = |event| events & (event | libc::EPOLLERR | libc::EPOLLHUP) as u32 != 0;
            report(fd as RawFd, EVENTS.map(has));
        }
    }

    /// Sleeps until one is ready or `wakeup` is readable, for at most `timeout`. It may return early.
    pub(crate) fn wait(&self, wakeup: BorrowedFd<'_>, timeout: Duration) {
        let entry = |fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
        let mut both = [self.0.as_raw_fd(), wakeup.as_raw_fd()].map(entry);
        // Unlike epoll's own wait, this one takes nanoseconds on every kernel.
        let mut limit = super::platform::timespec(timeout);
        let (limit, no_mask) =
            (limit.as_mut().map_or(ptr::null_mut(), ptr::from_mut), ptr::null::<u8>());
        // SAFETY: both entries are live, and `limit` is null or a timespec that may be written.
        unsafe {
            libc::syscall(libc::SYS_ppoll, both.as_mut_ptr(), both.len(), limit, no_mask, 0_usize)
        };
    }
}

impl Drop for Poller {
    fn drop(&mut self) {
        // SAFETY: the descriptor is not used again.
        super::uncancellable(|| unsafe { ManuallyDrop::drop(&mut self.0) });
    }
}
