//! Waiting for a mailbox's descriptor, as a host's loop does. A timeout of -1 means for ever.

#[cfg(unix)]
pub fn is_readable(descriptor: impl std::os::fd::AsRawFd, milliseconds: i32) -> bool {
    let mut entry = libc::pollfd { fd: descriptor.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: one live entry.
    unsafe { libc::poll(&mut entry, 1, milliseconds) == 1 }
}

#[cfg(windows)]
pub fn is_readable(event: impl std::os::windows::io::AsRawHandle, milliseconds: i32) -> bool {
    use windows_sys::Win32::System::Threading::WaitForSingleObject;
    // SAFETY: the handle is open.
    unsafe { WaitForSingleObject(event.as_raw_handle(), milliseconds as u32) == 0 }
}
