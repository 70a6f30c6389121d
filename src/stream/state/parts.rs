//! Takes a checkpoint apart by key group and joins it again, for a host that moves key groups.

use std::collections::BTreeMap;
use std::mem::take;

use super::{Checkpoint, Snapshot, mismatch};
use crate::Result;
use crate::stream::record::key_groups::KeyGroups;

impl Checkpoint {
    /// Moves the state and timers of each key group in use to a checkpoint of its own.
    ///
    /// Only the operators that saved plain state or a position stay in this one.
    pub fn split_off_key_groups(&mut self) -> BTreeMap<u32, Self> {
        let blank = Self { operators: BTreeMap::new(), ..*self };
        let groups = KeyGroups::new(self.max_parallelism, 1).expect("checked at creation");
        let mut parts = BTreeMap::new();
        self.operators.retain(|name, subtasks| {
            let parallelism = subtasks.len();
            for (subtask, snapshot) in subtasks.iter_mut().enumerate() {
                for (group, piece) in snapshot.take_key_groups(groups) {
                    let part = parts.entry(group).or_insert_with(|| blank.clone());
                    part.subtasks_mut(name.clone(), parallelism)[subtask] = piece;
                }
            }
            !subtasks.iter().all(Snapshot::is_empty)
        });
        parts
    }

    /// Adds another part of the same checkpoint.
    ///
    /// Fails as mismatched, and changes nothing, if the ids or parallelisms differ, or if both hold
    /// one subtask's plain state, position or state for a key group.
    pub fn merge(&mut self, part: Self) -> Result<()> {
        if (self.id, self.max_parallelism) != (part.id, part.max_parallelism) {
            return Err(mismatch(format!(
                "checkpoint {} (max parallelism {}) is no part of checkpoint {} ({})",
                part.id, part.max_parallelism, self.id, self.max_parallelism
            )));
        }
        for (name, theirs) in part.operators() {
            let Some(ours) = self.snapshots(name) else { continue };
            if ours.len() != theirs.len() {
                return Err(mismatch(format!("parts of operator {name:?} differ in parallelism")));
            }
            if ours.iter().zip(theirs).any(|(ours, theirs)| ours.overlaps(theirs)) {
                return Err(mismatch(format!("parts of operator {name:?} overlap")));
            }
        }
        for (name, theirs) in part.operators {
            let ours = self.subtasks_mut(name, theirs.len());
            ours.iter_mut().zip(theirs).for_each(|(ours, theirs)| ours.absorb(theirs));
        }
        Ok(())
    }

    fn subtasks_mut(&mut self, operator: String, parallelism: usize) -> &mut [Snapshot] {
        self.operators.entry(operator).or_insert_with(|| vec![Snapshot::default(); parallelism])
    }
}

impl Snapshot {
    /// Moves out what belongs to key groups, as one snapshot for each.
    pub(super) fn take_key_groups(&mut self, groups: KeyGroups) -> BTreeMap<u32, Self> {
        let mut parts = BTreeMap::<u32, Self>::new();
        for (group, state) in take(&mut self.key_groups) {
            parts.entry(group).or_default().key_groups.insert(group, state);
        }
        for timer in take(&mut self.event_timers) {
            parts.entry(groups.group_of(timer.key_hash)).or_default().event_timers.push(timer);
        }
        for timer in take(&mut self.processing_timers) {
            parts.entry(groups.group_of(timer.key_hash)).or_default().processing_timers.push(timer);
        }
        parts
    }

    fn overlaps(&self, other: &Self) -> bool {
        (!self.state.is_empty() && !other.state.is_empty())
            || (self.position.is_some() && other.position.is_some())
            || other.key_groups.keys().any(|group| self.key_groups.contains_key(group))
    }

    /// Takes over a snapshot that this one does not overlap.
    pub(super) fn absorb(&mut self, other: Self) {
        let Self { state, key_groups, event_timers, processing_timers, position } = other;
        self.state.extend(state);
        self.key_groups.extend(key_groups);
        self.event_timers.extend(event_timers);
        self.processing_timers.extend(processing_timers);
        self.position = self.position.or(position);
    }
}
