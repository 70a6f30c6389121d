//! Which signals a task's thread blocks.

use std::{mem, ptr};

use libc::{SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP, SIGVTALRM, c_int};

use crate::error::{Error, Result};

/// Signals that are about the thread that takes them: its own faults, and a profiler's samples.
const PER_THREAD: [c_int; 8] =
    [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF, SIGVTALRM];

/// A set of signals to block.
#[derive(Clone, Copy)]
pub struct SignalMask(libc::sigset_t);

impl SignalMask {
    /// Just these signals.
    pub fn of(signals: impl IntoIterator<Item = c_int>) -> Result<Self> {
        // SAFETY: a signal set is plain data, and each pointer is to a local.
        unsafe {
            let mut set = mem::zeroed();
            libc::sigemptyset(&mut set);
            match signals.into_iter().find(|&signal| libc::sigaddset(&mut set, signal) != 0) {
                Some(refused) => Err(Error::invalid(format!("signal {refused} cannot be blocked"))),
                None => Ok(Self(set)),
            }
        }
    }

    /// Makes this the calling thread's mask.
    pub fn apply(&self) {
        // SAFETY: the set is filled in, and with a valid `how` the call cannot fail.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
    }
}

/// Runs `body` with the signals blocked that are meant for the process as a whole.
pub(super) fn with_process_signals_blocked<T>(body: impl FnOnce() -> T) -> T {
    // SAFETY: a signal set is plain data, and each pointer is to a local. With a valid `how` and
    // valid signal numbers, none of the calls can fail.
    let before = unsafe {
        let (mut blocked, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut blocked);
        for signal in PER_THREAD {
            libc::sigdelset(&mut blocked, signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
        SignalMask(before)
    };
    let value = body();
    before.apply();
    value
}
