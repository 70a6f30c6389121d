//! A task's thread as loom sees it. Only the first joiner waits, and no join times out.

use std::sync::{Mutex, MutexGuard};

use loom::thread::JoinHandle;

use super::Deadline;
use crate::error::Result;

#[derive(Default)]
pub struct Thread(Mutex<Option<JoinHandle<()>>>);

impl Thread {
    pub fn start(&self, _: &str, _: usize, body: impl FnOnce() + Send + 'static) -> Result<()> {
        let thread = loom::thread::spawn(body);
        *self.handle() = Some(thread);
        Ok(())
    }

    pub fn join(&self, _: Deadline) {
        let thread = self.handle().take();
        drop(thread.map(JoinHandle::join));
    }

    /// Never held across an operation of loom's, at which another thread may run.
    fn handle(&self) -> MutexGuard<'_, Option<JoinHandle<()>>> {
        self.0.lock().expect("nothing panics under this lock")
    }
}
