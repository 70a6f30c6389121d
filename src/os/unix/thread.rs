//! A POSIX thread.

use std::os::unix::thread::{JoinHandleExt, RawPthread};
use std::{io, ptr, thread};

use super::signals::with_process_signals_blocked;
use crate::os::system;

/// It is empty once it has been joined. Dropping it before that detaches the thread.
pub(crate) struct Joinable(Option<RawPthread>);

impl Joinable {
    /// Starts a thread that takes none of the signals that are meant for the process.
    pub fn spawn(
        builder: thread::Builder,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self> {
        // The thread inherits this mask, so there is no moment at which it could take a signal.
        let started = with_process_signals_blocked(|| builder.spawn(body))?;
        Ok(Self(Some(started.into_pthread_t())))
    }

    /// Says whether the thread is gone.
    pub fn join(&mut self, may_block: bool) -> bool {
        let join = if may_block { libc::pthread_join } else { system::pthread_tryjoin };
        // SAFETY: the thread has been neither joined nor detached.
        self.0.take_if(
            |&mut thread| unsafe { join(thread as libc::pthread_t, ptr::null_mut()) } == 0,
        );
        self.0.is_none()
    }
}

impl Drop for Joinable {
    fn drop(&mut self) {
        if let Some(thread) = self.0 {
            // SAFETY: the thread has been neither joined nor detached.
            unsafe { libc::pthread_detach(thread as libc::pthread_t) };
        }
    }
}
