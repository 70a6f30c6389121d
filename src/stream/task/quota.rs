//! How many records one default action takes: enough to make the loop's cost vanish, but few
//! enough that timers do not wait.

use std::time::Duration;

/// How long one default action should last.
const TARGET: Duration = Duration::from_micros(50);
const MAX_RECORDS: usize = 1 << 14;
/// The most records between two looks at the mailbox.
const MAX_RUN: usize = 1 << 9;
/// The same while a checkpoint has the state on loan, when any record may have to copy a part of it.
const MAX_RUN_ON_LOAN: usize = 2;

pub struct Quota {
    records: usize,
}

impl Quota {
    pub fn new() -> Self {
        Self { records: 1 }
    }

    /// How many records to take before the next look at the mailbox, or 0 if `done` are enough.
    pub fn next_run(&self, done: usize, is_on_loan: bool) -> usize {
        self.records.saturating_sub(done).min(if is_on_loan { MAX_RUN_ON_LOAN } else { MAX_RUN })
    }

    /// Whether an action that has taken this long must end.
    pub fn is_overrun(took: Duration) -> bool {
        took > 2 * TARGET
    }

    /// Slows down at once, and speeds up by doubling.
    pub fn observe(&mut self, done: usize, took: Duration) {
        if Self::is_overrun(took) {
            self.records = (done as f32 * TARGET.div_duration_f32(took)).max(1.0) as usize;
        } else if done >= self.records && took < TARGET / 2 {
            self.records = MAX_RECORDS.min(2 * self.records);
        }
    }
}
