//! Counters that any thread can read. They order nothing, so every access is relaxed.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::mailbox::MAX_CLASSES;
use crate::mailbox::shared::Shared;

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
    classes: [ClassStats; MAX_CLASSES],
    class_count: usize,
}

impl Stats {
    pub(crate) fn read(shared: &Shared) -> Self {
        let mut classes = [ClassStats::default(); MAX_CLASSES];
        for (stats, class) in classes.iter_mut().zip(&shared.classes) {
            stats.depth = if shared.is_emptied() { 0 } else { class.ring.depth() };
            stats.run = class.ring.taken();
            stats.refused = class.refused.load(Relaxed);
        }
        let (busy, idle) = shared.stopwatch.read();
        Self { busy, idle, classes, class_count: shared.classes.len() }
    }

    /// Each class, highest first.
    pub fn classes(&self) -> &[ClassStats] {
        &self.classes[..self.class_count]
    }
}
