//! A task's thread as loom sees it. Only the first joiner waits, and no join times out.

use std::sync::Mutex;

use loom::thread::JoinHandle;

use super::Deadline;
use crate::error::Result;
use crate::sync::lock_plain;

/// The lock is never held across an operation of loom's, at which another thread may run.
#[derive(Default)]
pub struct Thread(Mutex<Option<JoinHandle<()>>>);

impl Thread {
    pub fn start(&self, _: &str, _: usize, body: impl FnOnce() + Send + 'static) -> Result<()> {
        let thread = loom::thread::spawn(body);
        *lock_plain(&self.0) = Some(thread);
        Ok(())
    }

    pub fn join(&self, _: Deadline) {
        let thread = lock_plain(&self.0).take();
        drop(thread.map(JoinHandle::join));
    }
}
