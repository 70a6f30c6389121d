//! Takes a checkpoint apart by key group and list item, and joins it again, for a host that moves them.

use std::collections::BTreeMap;
use std::mem::take;

use super::sections::{List, check_alike};
use super::{Checkpoint, Sharing, Snapshot, Subtasks};
use crate::Result;
use crate::stream::codec::mismatched;
use crate::stream::memory::{HEADROOM, check_available};
use crate::stream::record::key_groups::KeyGroups;

/// More than a map takes for one more operator, or for eight more key groups.
const MAP_ENTRY: usize = 2 << 10;

impl Checkpoint {
    /// Moves the state and timers of each key group in use to a checkpoint of its own, and returns
    /// those parts and the rest.
    ///
    /// Only the operators that saved plain state, lists or a position stay in the rest. The error is
    /// `OutOfMemory`.
    ///
    /// A watermark makes no part by itself. Each part has that of the subtask it comes from, and
    /// the first part has them all. If no key group is in use they stay in the rest, if anything does.
    pub fn try_split(mut self) -> Result<(BTreeMap<u32, Self>, Self)> {
        let (blank, groups) = (self.blank(), KeyGroups::new(self.max_parallelism, 1)?);
        let mut parts = BTreeMap::new();
        for (name, subtasks) in &mut self.operators {
            let parallelism = subtasks.len();
            for (subtask, snapshot) in subtasks.expand()?.iter_mut().enumerate() {
                let time = snapshot.only_watermark();
                snapshot.move_keyed(groups, &mut parts, |parts, group| {
                    if !parts.contains_key(&group) {
                        check_available(HEADROOM)?;
                    }
                    let part = parts.entry(group).or_insert_with(|| blank.clone());
                    let piece = part.snapshot_mut(name, parallelism, subtask)?;
                    piece.copy_time(&time);
                    Ok(piece)
                })?;
            }
        }
        if let Some(first) = parts.values_mut().next() {
            first.copy_watermarks(&self)?;
        }
        let keeps_watermarks = parts.is_empty() && self.operators.values().any(Subtasks::has_state);
        self.operators.retain(|_, subtasks| {
            let has_watermark = || subtasks.iter().any(Snapshot::has_time);
            subtasks.has_state() || keeps_watermarks && has_watermark()
        });
        Ok((parts, self))
    }

    /// Moves each item of each list to a checkpoint of its own, for a host that shares lists out.
    ///
    /// `visit` gets the operator's name, the list's name and sharing, and that part. Ahead of an
    /// operator's items it gets no list, and a part with only the operator's name: a subtask that
    /// has this one counts as restored, though it may have no item.
    ///
    /// The error is `OutOfMemory` or the first of `visit`. Items are lost with it.
    pub fn split_off_items(
        &mut self,
        mut visit: impl FnMut(&str, Option<(&str, Sharing)>, Self) -> Result<()>,
    ) -> Result<()> {
        let blank = self.blank();
        for (name, subtasks) in &mut self.operators {
            if subtasks.stored().all(|(_, saved)| saved.lists.is_empty()) {
                continue;
            }
            let mut named = blank.clone();
            named.add(name, Subtasks::empty(subtasks.len()))?;
            visit(name, None, named.try_clone()?)?;
            for (subtask, saved) in subtasks.expand()?.iter_mut().enumerate() {
                for (list, List { sharing, format, items }) in take(&mut saved.lists) {
                    for item in items {
                        let mut part = named.try_clone()?;
                        let alone = List { sharing, format: format.clone(), items: vec![item] };
                        let only = part.operators.get_mut(name).expect("it has been added");
                        only.get_mut(subtask)?.lists.insert(list.clone(), alone);
                        visit(name, Some((&list, sharing)), part)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Adds another part of the same checkpoint. Its items go to the ends of their lists. Where the
    /// two differ in a subtask's watermark, the lower one stays.
    ///
    /// Fails as mismatched if the ids, the parallelisms or a list's format or sharing differ, or if
    /// both hold one subtask's plain state, position or state for a key group. After that or
    /// `OutOfMemory`, nothing has changed.
    pub fn merge(&mut self, part: Self) -> Result<()> {
        if (self.id, self.max_parallelism) != (part.id, part.max_parallelism) {
            return Err(mismatched(format!(
                "checkpoint {} (max parallelism {}) is no part of checkpoint {} ({})",
                part.id, part.max_parallelism, self.id, self.max_parallelism
            )));
        }
        let mut new_entries = part.operators.len();
        for (name, theirs) in &part.operators {
            let Some(ours) = self.operators.get_mut(name) else { continue };
            if ours.len() != theirs.len() {
                return Err(mismatched(format!(
                    "parts of operator {name:?} differ in parallelism"
                )));
            }
            let ours = ours.expand()?;
            for (subtask, theirs) in theirs.stored() {
                if ours[subtask].overlaps(theirs) {
                    return Err(mismatched(format!("parts of operator {name:?} overlap")));
                }
                check_alike(&ours[subtask].lists, &theirs.lists)?;
                ours[subtask].reserve_for(theirs)?;
                new_entries += (theirs.key_groups.len() + theirs.tables.len()).div_ceil(8);
            }
        }
        check_available(HEADROOM + new_entries * MAP_ENTRY)?;

        // Nothing fails from here on.
        for (name, theirs) in part.operators {
            match self.operators.get_mut(&name) {
                Some(ours) => {
                    let ours = ours.expand().expect("it has been expanded");
                    theirs.into_stored().for_each(|(subtask, it)| ours[subtask].absorb(it));
                }
                None => drop(self.operators.insert(name, theirs)),
            }
        }
        Ok(())
    }

    fn copy_watermarks(&mut self, from: &Self) -> Result<()> {
        for (name, subtasks) in &from.operators {
            for (subtask, saved) in subtasks.stored().filter(|(_, it)| it.has_time()) {
                self.snapshot_mut(name, subtasks.len(), subtask)?.copy_time(saved);
            }
        }
        Ok(())
    }

    fn snapshot_mut(
        &mut self,
        name: &str,
        parallelism: usize,
        subtask: usize,
    ) -> Result<&mut Snapshot> {
        if !self.operators.contains_key(name) {
            self.add(name, Subtasks::empty(parallelism))?;
        }
        self.operators.get_mut(name).expect("it has been added").get_mut(subtask)
    }
}
