//! What the host and the library hand each other: handles, sockets and paths.

use std::ffi::{OsStr, c_int};
use std::os::windows::io::{AsRawHandle, AsRawSocket, BorrowedSocket, RawHandle};
pub use std::os::windows::io::{
    AsSocket as Watchable, BorrowedHandle as Waitable, RawSocket as Watched,
};

use crate::{Error, Result};

/// What a watch goes by.
pub fn watched(socket: impl Watchable) -> Watched {
    socket.as_socket().as_raw_socket()
}

/// What C means by that number, unless it is negative.
pub fn watchable(number: c_int) -> Option<impl Watchable + Copy> {
    // SAFETY: it is not `INVALID_SOCKET`, and the library only compares it.
    (number >= 0).then(|| unsafe { BorrowedSocket::borrow_raw(number as Watched) })
}

/// What C gets for it.
pub fn raw_waitable(handle: Waitable<'_>) -> RawHandle {
    handle.as_raw_handle()
}

/// The path that C means by these bytes, which are UTF-8 whatever the process's code page is.
pub fn path_of(bytes: &[u8]) -> Result<&OsStr> {
    let not_text =
        |_| Error::invalid(format!("the path \"{}\" is not UTF-8", bytes.escape_ascii()));
    str::from_utf8(bytes).map(OsStr::new).map_err(not_text)
}
