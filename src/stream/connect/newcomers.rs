//! Holds a subtask's event time back while another takes in a new partition.
//!
//! Subtasks list at different moments. Without this, the first to see some new partitions could read its own
//! to the end, and make late all the records of a subtask that was still idle.

use std::collections::{BTreeSet, VecDeque};

#[derive(Default)]
pub struct Newcomers {
    /// The other subtasks' partitions in the last list, once there has been one.
    listed: Option<BTreeSet<String>>,
    is_first_list: bool,
    /// Where event time stood at each list that had new ones, oldest first.
    holds: VecDeque<i64>,
    lowest: Option<i64>,
}

impl Newcomers {
    /// Says whether any of `others` is new, and if so holds event time at `time` until a
    /// [`release`](Self::release). At the first list none is, as every subtask starts active.
    pub fn notice(&mut self, others: BTreeSet<String>, time: i64) -> bool {
        let has_new = self.listed.as_ref().is_some_and(|earlier| !others.is_subset(earlier));
        self.is_first_list = self.listed.replace(others).is_none();
        if has_new {
            self.holds.push_back(time);
            self.lowest = Some(self.ceiling().min(time));
        }
        has_new
    }

    /// Until the second list, another subtask's first may have shown it partitions that this one has yet
    /// to see. It takes no hold for those, so this one must stay active even if it has none.
    pub fn may_have_missed(&self) -> bool {
        self.is_first_list
    }

    /// Ends the oldest hold. Under a steady flow of new partitions, event time so lags and does not stop.
    pub fn release(&mut self) {
        self.holds.pop_front();
        self.lowest = self.holds.iter().copied().min();
    }

    pub fn ceiling(&self) -> i64 {
        self.lowest.unwrap_or(i64::MAX)
    }
}
