//! `WaitOnAddress`, an event for the host's loop, and `FlushProcessWriteBuffers`.

use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, HandleOrNull, OwnedHandle};
use std::time::Duration;
use std::{io, ptr};

use windows_sys::Win32::Foundation::{FALSE, TRUE};
use windows_sys::Win32::System::Threading::{
    CreateEventW, FlushProcessWriteBuffers, INFINITE, ResetEvent, SetEvent, WaitOnAddress,
    WakeByAddressAll,
};

use crate::os::Futex;
use crate::sync::Ordering;

/// The system itself knows who sleeps on a word.
pub(crate) type Sleepers = ();

impl Futex {
    /// Sleeps while the value is `seen`, for `timeout` rounded up to a tick of the system's timer. It
    /// may return early.
    pub(crate) fn wait(&self, seen: u32, timeout: Duration) {
        let milliseconds = match timeout {
            Duration::MAX => INFINITE,
            _ => timeout.as_nanos().div_ceil(1_000_000).min(u128::from(INFINITE - 1)) as u32,
        };
        let (word, seen) = (self.word.as_ptr().cast(), (&raw const seen).cast());
        // SAFETY: both words have that size. A failure means "look again", which callers do.
        unsafe { WaitOnAddress(word, seen, size_of::<u32>(), milliseconds) };
    }

    /// Moves the value and wakes every sleeper.
    pub(crate) fn wake_all(&self) {
        let Self { word, sleepers: () } = self;
        // Ordering: comes before the system's look for sleepers.
        word.fetch_add(1, Ordering::SeqCst);
        // SAFETY: the address is only a key.
        unsafe { WakeByAddressAll(word.as_ptr().cast()) };
    }
}

/// An event that is signalled from `notify` until `clear`. The host's wait does not reset it.
pub(crate) struct Descriptor(OwnedHandle);

impl Descriptor {
    pub(crate) fn new() -> io::Result<Self> {
        let (resets_by_hand, is_signalled) = (TRUE, FALSE);
        // SAFETY: the event has no name and no attributes. The result is null, or a handle to own.
        let event = unsafe {
            let event = CreateEventW(ptr::null(), resets_by_hand, is_signalled, ptr::null());
            HandleOrNull::from_raw_handle(event)
        };
        event.try_into().map(Self).map_err(|_| io::Error::last_os_error())
    }

    pub(crate) fn waitable(&self) -> BorrowedHandle<'_> {
        self.0.as_handle()
    }

    pub(crate) fn notify(&self) {
        // SAFETY: the event is open, so this cannot fail.
        unsafe { SetEvent(self.0.as_raw_handle()) };
    }

    pub(crate) fn clear(&self) {
        // SAFETY: the event is open, so this cannot fail.
        unsafe { ResetEvent(self.0.as_raw_handle()) };
    }
}

pub(crate) fn has_heavy_barrier() -> bool {
    true
}

/// The heavy barrier puts a fence wherever this thread then is, so only the compiler needs one.
#[inline(always)]
pub(crate) fn light_barrier() {
    std::sync::atomic::compiler_fence(Ordering::SeqCst);
}

pub(crate) fn heavy_barrier() -> bool {
    // Ordering: the call promises only what the other processors do, so this thread fences itself.
    std::sync::atomic::fence(Ordering::SeqCst);
    // SAFETY: it takes nothing, and cannot fail.
    unsafe { FlushProcessWriteBuffers() };
    std::sync::atomic::fence(Ordering::SeqCst);
    true
}
