//! Keeping a host's `pthread_cancel` out of the library.
//!
//! A cancelled thread unwinds at its next cancellation point, such as `close` or `pthread_join`, and
//! unwinding through Rust aborts the process. So each such call goes through [`uncancellable`]. The
//! standard `HashMap` is avoided too, as it calls `getrandom` for its seed.

use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::os::fd::OwnedFd;

use crate::os::system;

/// Runs `body`, which must not panic, and leaves a cancel pending until the host's own code is back.
pub(crate) fn uncancellable<T>(body: impl FnOnce() -> T) -> T {
    // SAFETY: this is its signature in POSIX, and it refuses a state that it does not know.
    unsafe extern "C" {
        safe fn pthread_setcancelstate(state: c_int, before: &mut c_int) -> c_int;
    }

    let Some(disable) = system::PTHREAD_CANCEL_DISABLE.filter(|_| !cfg!(miri)) else {
        return body();
    };
    let mut before = 0;
    pthread_setcancelstate(disable, &mut before);
    let value = body();
    pthread_setcancelstate(before, &mut 0);
    value
}

/// A descriptor whose closing is no cancellation point.
#[allow(dead_code, reason = "the fallback has none")]
pub(crate) struct UncancellableFd(ManuallyDrop<OwnedFd>);

impl From<OwnedFd> for UncancellableFd {
    fn from(descriptor: OwnedFd) -> Self {
        Self(ManuallyDrop::new(descriptor))
    }
}

impl Deref for UncancellableFd {
    type Target = OwnedFd;

    fn deref(&self) -> &OwnedFd {
        &self.0
    }
}

impl Drop for UncancellableFd {
    fn drop(&mut self) {
        // SAFETY: the descriptor is not used again.
        uncancellable(|| unsafe { ManuallyDrop::drop(&mut self.0) });
    }
}
