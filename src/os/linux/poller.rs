//! Finding which descriptors are ready, on Linux. No call here is a cancellation point.

use std::collections::BTreeMap;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::ptr;
use std::time::Duration;

use rustix::event::epoll;

use crate::os::unix::cancellation::UncancellableFd;

/// The most descriptors that one look reports. The kernel puts the others first next time.
const MOST_READY: usize = 256;
const EVENTS: [libc::c_int; 2] = [libc::EPOLLIN, libc::EPOLLOUT];

/// A set of descriptors, each watched for reading, writing or both, which is a pair of flags.
///
/// The kernel keeps the entry of a closed descriptor for as long as that has a duplicate, and it can
/// then not be removed. So each entry has a serial number, and if one that is out of date is ever
/// ready, the set is made anew.
pub(crate) struct Poller {
    set: UncancellableFd,
    entries: BTreeMap<RawFd, Interest>,
    serial: u32,
}

#[derive(Clone, Copy)]
struct Interest {
    events: u32,
    serial: u32,
}

impl Poller {
    pub(crate) fn new() -> io::Result<Self> {
        let set = epoll::create(epoll::CreateFlags::CLOEXEC)?.into();
        Ok(Self { set, entries: BTreeMap::new(), serial: 0 })
    }

    /// Sets what `fd` is watched for, which may be nothing. After a failure, it is nothing.
    pub(crate) fn set(&mut self, fd: RawFd, wanted: [bool; 2]) -> io::Result<()> {
        self.entries.remove(&fd);
        self.serial = self.serial.wrapping_add(1);
        let events = EVENTS.into_iter().zip(wanted).filter(|it| it.1).map(|it| it.0 as u32).sum();
        let entry = Interest { events, serial: self.serial };
        let control = |operation| self.control(operation, fd, entry);
        if events == 0 {
            return control(libc::EPOLL_CTL_DEL);
        }
        control(libc::EPOLL_CTL_ADD).or_else(|error| match error.raw_os_error() {
            Some(libc::EEXIST) => control(libc::EPOLL_CTL_MOD),
            _ => Err(error),
        })?;
        self.entries.insert(fd, entry);
        Ok(())
    }

    fn control(&self, operation: libc::c_int, fd: RawFd, entry: Interest) -> io::Result<()> {
        let data = u64::from(entry.serial) << 32 | fd as u64;
        let mut event = libc::epoll_event { events: entry.events, u64: data };
        // SAFETY: the event lives through the call.
        checked(unsafe { libc::epoll_ctl(self.set.as_raw_fd(), operation, fd, &mut event) })
    }

    /// Reports the descriptors that are ready now. One that has failed or hung up is ready for both.
    pub(crate) fn each_ready(&self, mut report: impl FnMut(RawFd, [bool; 2])) {
        let mut events = [MaybeUninit::<libc::epoll_event>::uninit(); MOST_READY];
        let (set, list, no_mask) = (self.set.as_raw_fd(), events.as_mut_ptr(), ptr::null::<u8>());
        // SAFETY: the list has room for that many. A failure, such as EINTR, reports none.
        let count = unsafe {
            libc::syscall(libc::SYS_epoll_pwait, set, list, MOST_READY, 0, no_mask, 0_usize)
        };
        let mut is_out_of_date = false;
        for event in &events[..count.max(0) as usize] {
            // SAFETY: the kernel has written that many.
            let libc::epoll_event { events, u64: data } = unsafe { event.assume_init() };
            let (serial, fd) = ((data >> 32) as u32, data as RawFd);
            let has = |event| events & (event | libc::EPOLLERR | libc::EPOLLHUP) as u32 != 0;
            match self.entries.get(&fd) {
                Some(entry) if entry.serial == serial => report(fd, EVENTS.map(has)),
                _ => is_out_of_date = true,
            }
        }
        if is_out_of_date {
            // It fails for want of memory or descriptors, and the next look then tries again.
            let _ = self.make_anew();
        }
    }

    #[cold]
    fn make_anew(&self) -> io::Result<()> {
        let anew = Self::new()?;
        for (&fd, &entry) in &self.entries {
            // Any other error means that the host has closed this one too.
            if let Err(error) = anew.control(libc::EPOLL_CTL_ADD, fd, entry)
                && matches!(error.raw_os_error(), Some(libc::ENOMEM | libc::ENOSPC))
            {
                return Err(error);
            }
        }
        // SAFETY: both descriptors are owned here, and both stay open.
        checked(unsafe { libc::dup3(anew.set.as_raw_fd(), self.set.as_raw_fd(), libc::O_CLOEXEC) })
    }

    /// Sleeps until one is ready or `wakeup` is readable, for at most `timeout`. It may return early.
    pub(crate) fn wait(&self, wakeup: BorrowedFd<'_>, timeout: Duration) {
        let entry = |fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
        let mut both = [self.set.as_raw_fd(), wakeup.as_raw_fd()].map(entry);
        // Unlike epoll's own wait, this one takes nanoseconds on every kernel.
        let mut limit = timespec(timeout);
        let (limit, no_mask) =
            (limit.as_mut().map_or(ptr::null_mut(), ptr::from_mut), ptr::null::<u8>());
        // SAFETY: both entries are live, and `limit` is null or a timespec that may be written.
        unsafe {
            libc::syscall(libc::SYS_ppoll, both.as_mut_ptr(), both.len(), limit, no_mask, 0_usize)
        };
    }
}

/// `None` for a timeout that is as good as for ever.
fn timespec(timeout: Duration) -> Option<libc::timespec> {
    let tv_sec = timeout.as_secs().try_into().ok()?;
    Some(libc::timespec { tv_sec, tv_nsec: timeout.subsec_nanos() as _ })
}

fn checked(result: libc::c_int) -> io::Result<()> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
