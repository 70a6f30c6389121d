//! Keeping a host's `pthread_cancel` out of the library.
//!
//! A cancelled thread unwinds at its next cancellation point, such as `close` or `pthread_join`, and
//! unwinding through Rust aborts the process. So each such call goes through [`uncancellable`]. The
//! standard `HashMap` is avoided too, as it calls `getrandom` for its seed.

#![cfg_attr(corepost_loom, allow(dead_code, reason = "a model makes no system calls"))]

/// Runs `body`, which must not panic, and leaves a cancel pending until the host's own code is back.
#[cfg(all(target_os = "linux", not(miri)))]
pub(crate) fn uncancellable<T>(body: impl FnOnce() -> T) -> T {
    use std::ffi::c_int;

    const PTHREAD_CANCEL_DISABLE: c_int = 1;
    // SAFETY: this is its signature in POSIX, and it refuses a state that it does not know.
    unsafe extern "C" {
        safe fn pthread_setcancelstate(state: c_int, before: &mut c_int) -> c_int;
    }

    let mut before = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut before);
    let value = body();
    pthread_setcancelstate(before, &mut 0);
    value
}

#[cfg(not(all(target_os = "linux", not(miri))))]
pub(crate) fn uncancellable<T>(body: impl FnOnce() -> T) -> T {
    body()
}
