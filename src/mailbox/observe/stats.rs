//! Counters that any thread can read.

use std::time::Duration;

use crate::mailbox::MAX_CLASSES;

/// The counters of one class.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub struct ClassStats {
    /// Mails waiting to run, open reservations included.
    pub depth: u64,
    /// Mails that have started to run.
    pub run: u64,
    /// Posts, batches and reservations that were refused.
    pub refused: u64,
}

/// The counters of a mailbox. Each is read on its own, so they may disagree while mail moves.
/// Only a depth ever falls.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Stats {
    /// Time in the loop with work to do, and in the first microseconds of each wait.
    pub busy: Duration,
    /// The rest of the time from creation to close.
    pub idle: Duration,
    pub(crate) classes: [ClassStats; MAX_CLASSES],
    pub(crate) class_count: usize,
}

impl Stats {
    /// Each class, highest first.
    pub fn classes(&self) -> &[ClassStats] {
        &self.classes[..self.class_count]
    }
}
