//! Starting a task's thread, and waiting for it to exit.

use std::sync::Mutex;
use std::time::Duration;

use super::system::{Joinable, thread_local_bytes};
use super::{Deadline, MEMORY_MARGIN, check_available, uncancellable};
use crate::error::{Error, ErrorKind, Result};
use crate::sync::{lock_plain, observer};

/// The stack that a thread gets for the library's own frames, on top of what the host asks for. It
/// is about twice what the longest chain and the deepest yields need together. Both check the
/// stack as they go, so if it were too little they would fail, and not overflow.
const LIBRARY_STACK: usize = if cfg!(debug_assertions) { 4 << 20 } else { 3 << 19 };

/// A task's thread, until it has been joined. Dropping this detaches it.
#[derive(Default)]
pub struct Thread(Mutex<Option<Joinable>>);

impl Thread {
    /// Starts `body` on a thread that takes none of the signals that are meant for the process.
    pub fn start(
        &self,
        name: &str,
        stack: usize,
        body: impl FnOnce() + Send + 'static,
    ) -> Result<()> {
        let whole_stack = stack + LIBRARY_STACK + thread_local_bytes();
        // A thread that only just fitted would abort the process at its first allocation.
        check_available(MEMORY_MARGIN + whole_stack)?;
        let builder = std::thread::Builder::new().name(name.to_owned()).stack_size(whole_stack);
        // Held from now, so that a join cannot come before the handle is in place.
        let mut thread = lock_plain(&self.0);
        let started = Joinable::spawn(builder, body).map_err(|cause| {
            let text = format!("cannot start a thread with a stack of {stack} bytes: {cause}");
            Error::new(ErrorKind::System, text)
        })?;
        *thread = Some(started);
        Ok(())
    }

    /// Waits until the thread has run its thread-local destructors and exited, or until the deadline.
    /// Any number of threads may wait at once.
    ///
    /// It polls if there is a deadline, because the only timed join that every C library has goes by
    /// the wall clock, which can jump.
    pub fn join(&self, deadline: Deadline) {
        uncancellable(|| {
            let mut pause = Duration::from_micros(20);
            while !self.join_once(deadline.is_never()) && !deadline.passed() {
                std::thread::sleep(pause.min(deadline.remaining()));
                pause = (pause * 2).min(Duration::from_millis(10));
            }
        });
    }

    /// Says whether the thread is gone. It never waits for another joiner.
    fn join_once(&self, may_block: bool) -> bool {
        let Ok(mut thread) = self.0.try_lock() else { return false };
        if thread.take_if(|thread| thread.join(may_block)).is_some() {
            observer::release(self);
        }
        observer::acquire(self);
        thread.is_none()
    }
}
