//! A mailbox as those who wait for it see it, and what holds its task up in turn.
//!
//! A task whose channel is full runs mail and sleeps as an idle one does. So it leaves its hold here,
//! where those who wait for it can follow it.

use std::sync::{Arc, Mutex};

use crate::sync::{OnceLock, Owner, lock_plain};

#[derive(Default)]
pub(crate) struct Party {
    pub owner: Owner,
    /// The name of its task, for messages.
    pub name: OnceLock<Box<str>>,
    hold: Mutex<Option<Hold>>,
}

/// A queue in which a sleeper waits for room.
pub(crate) trait Queue: Send + Sync {
    /// An owner is slow to tell of room that has come back. If there is some, this wakes the sleepers
    /// and says so.
    fn wake_if_it_has_room(&self) -> bool;
}

/// The reading end of a channel or an inlet.
pub(crate) trait Intake: Send + Sync {
    fn reader(&self) -> &Arc<Party>;

    /// How many records the reader has had, from all its inputs.
    fn records_read(&self) -> u64;

    /// Whether a writer that found it full, after `taken` buffers had been read, should look again.
    fn has_room(&self, taken: u64) -> bool;

    /// Whether the reader found it empty last time, and so takes one more buffer even if it is held.
    fn is_starved(&self) -> bool;
}

/// A reader that has yet to take from a full channel or inlet.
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
        lock_plain(&self.intake.reader().hold).clone()
    }
}

impl Party {
    /// Says what keeps this mailbox's task from reading its input.
    pub(crate) fn set_hold(&self, hold: Option<Hold>) {
        let _earlier = std::mem::replace(&mut *lock_plain(&self.hold), hold);
    }
}
