//! What Linux, macOS and every other Unix share.

#[cfg(not(target_os = "linux"))]
pub(super) mod basic;
pub(super) mod cancellation;
mod directory;
pub mod handles;
mod signals;
mod thread;

pub(crate) use cancellation::uncancellable;
pub(crate) use directory::{Directory, Lock};
pub(crate) use signals::SignalMask;
pub(super) use thread::Joinable;

/// Whether the process could get that many bytes now.
pub(super) fn can_map(length: usize) -> bool {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let kind = libc::MAP_PRIVATE | libc::MAP_ANON;
    // SAFETY: it maps fresh pages where the kernel chooses, and unmaps those same pages.
    unsafe {
        match libc::mmap(std::ptr::null_mut(), length, access, kind, -1, 0) {
            libc::MAP_FAILED => return false,
            pages => libc::munmap(pages, length),
        };
    }
    true
}
