//! Windows 10 and later.

pub(super) mod affinity;
mod directory;
pub mod handles;
pub(super) mod poller;
mod thread;
pub(super) mod waiting;

use std::{io, ptr};

use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_RELEASE, MEM_RESERVE, PAGE_READWRITE, VirtualAlloc, VirtualFree,
};
use windows_sys::core::BOOL;

pub(crate) use directory::{Directory, Lock, sync_file};
pub(crate) use thread::SignalMask;
pub(super) use thread::{Joinable, stack_bounds, thread_local_bytes};

/// Windows cancels no threads.
pub(crate) fn uncancellable<T>(body: impl FnOnce() -> T) -> T {
    body()
}

/// Whether the process could get that many bytes now.
pub(super) fn can_map(length: usize) -> bool {
    // SAFETY: it takes fresh pages where the system chooses, and frees those same pages.
    unsafe {
        let pages = VirtualAlloc(ptr::null(), length, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
        !pages.is_null() && VirtualFree(pages, 0, MEM_RELEASE) != 0
    }
}

/// Discarded pages would still count against the limit on memory, so it is left to `free`.
pub(super) fn discard_pages(_unused: &mut [u8]) {}

fn checked(has_worked: BOOL) -> io::Result<()> {
    if has_worked == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
