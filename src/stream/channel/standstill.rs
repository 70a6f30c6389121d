//! Tells a reader that stands still, and so may be waiting for its writer, from one that is slow.
//!
//! Only time can tell them apart, and what has been sent cannot be taken back. So a reader gets nothing
//! more until it is well overdue.

use std::time::Duration;

/// No reader stands still that has taken a record within this time.
const LEAST_PATIENCE: Duration = Duration::from_secs(5);
/// Nor does one within so many times what it took for each of its last records.
const SLOWDOWN: u32 = 3;

#[derive(Default)]
pub struct Standstill {
    /// The count of records, and when it was first seen.
    last: Option<(u64, Duration)>,
    per_record: Duration,
}

impl Standstill {
    /// Whether a reader that has had so many `records` by `now` stands still.
    pub fn look(&mut self, records: u64, now: Duration) -> bool {
        let (before, since) = *self.last.get_or_insert((records, now));
        let passed = now.saturating_sub(since);
        if records == before {
            return passed >= self.per_record.saturating_mul(SLOWDOWN).max(LEAST_PATIENCE);
        }
        self.per_record = passed / records.abs_diff(before).try_into().unwrap_or(u32::MAX);
        self.last = Some((records, now));
        false
    }
}
