//! What holds a writer up, when that is a task which has yet to read from a full channel or inlet.
//!
//! That task may be held up in turn. It then runs mail and sleeps as an idle one does, so it leaves its
//! hold with its mailbox, where those who wait for it can follow it.

use std::sync::{Arc, MutexGuard, PoisonError};

use crate::mailbox::Control;

/// The reading end of a channel or an inlet.
pub(crate) trait Intake: Send + Sync {
    fn reader(&self) -> &Control;

    /// How many records the reader has had, from all its inputs.
    fn records_read(&self) -> u64;

    /// Whether a writer that found it full, after `taken` buffers had been read, should look again.
    fn has_room(&self, taken: u64) -> bool;

    /// Whether the reader found it empty last time, and so takes one more buffer even if it is held.
    fn is_starved(&self) -> bool;
}

#[derive(Clone)]
pub(crate) struct Hold {
    pub intake: Arc<dyn Intake>,
    pub taken: u64,
    /// Whether only the reader can end it. If not, the channel may yet grow.
    pub is_firm: bool,
}

impl Hold {
    pub fn stands(&self) -> bool {
        !self.intake.has_room(self.taken)
    }

    /// What last held the reader up. As a job has no cycle, following these comes to an end.
    pub fn behind(&self) -> Option<Self> {
        self.intake.reader().hold().clone()
    }
}

impl Control {
    /// Says what keeps this mailbox's task from reading its input.
    pub(crate) fn set_hold(&self, hold: Option<Hold>) {
        let _earlier = std::mem::replace(&mut *self.hold(), hold);
    }

    fn hold(&self) -> MutexGuard<'_, Option<Hold>> {
        self.0.hold.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
