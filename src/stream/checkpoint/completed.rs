//! A completed checkpoint.

use std::collections::BTreeMap;

use super::{Snapshot, Subtasks};
use crate::stream::memory::{HEADROOM, check_available, try_copy_text};
use crate::stream::record::key_groups::KeyGroups;
use crate::stream::time::progress::Progress;
use crate::{Error, Result};

/// The snapshots of a job's operators at one barrier, by stable name and then by subtask.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Checkpoint {
    pub(super) id: u64,
    pub(super) max_parallelism: u32,
    pub(super) operators: BTreeMap<String, Subtasks>,
}

impl Checkpoint {
    /// A checkpoint with no operators yet, of a job with `max_parallelism` key groups.
    pub fn new(id: u64, max_parallelism: u32) -> Result<Self> {
        KeyGroups::new(max_parallelism, 1)?;
        Ok(Self { id, max_parallelism, operators: BTreeMap::new() })
    }

    /// The checkpoint's id.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The number of key groups in the job that took it.
    pub fn max_parallelism(&self) -> u32 {
        self.max_parallelism
    }

    /// As `clone`, but gives `OutOfMemory` if there is no memory for the copy.
    pub fn try_clone(&self) -> Result<Self> {
        let mut copy = self.blank();
        for (name, subtasks) in &self.operators {
            copy.add(name, subtasks.try_clone()?)?;
        }
        Ok(copy)
    }

    /// Adds an operator, with one snapshot for each of its subtasks.
    ///
    /// Fails if the name is taken, or if the number of subtasks or a key group is out of range.
    pub fn insert(&mut self, operator: impl Into<String>, subtasks: Vec<Snapshot>) -> Result<()> {
        let (operator, max) = (operator.into(), self.max_parallelism);
        self.check_new_operator(&operator, subtasks.len())?;
        if let Some(group) = subtasks.iter().filter_map(Snapshot::last_group).find(|&it| it >= max)
        {
            return Err(Error::invalid(format!(
                "operator {operator:?} has key group {group}, but the max parallelism is {max}"
            )));
        }
        self.add(&operator, Subtasks::all(subtasks)?)
    }

    /// Takes an operator's snapshots out: to hand them to its subtasks, or to drop them on purpose.
    pub fn remove(&mut self, operator: &str) -> Option<Vec<Snapshot>> {
        Some(self.operators.remove(operator)?.into_all().expect(NO_MEMORY))
    }

    /// Forgets how far event time had come, and keeps all state and timers. That undoes a timestamp from
    /// the far future, which has made every later record late. A window that has fired may fire again.
    ///
    /// The error is `OutOfMemory`.
    pub fn reset_watermarks(&mut self) -> Result<()> {
        for subtasks in self.operators.values_mut() {
            for saved in subtasks.expand()?.iter_mut().filter(|saved| saved.has_time()) {
                (saved.watermark, saved.progress) =
                    (None, Progress { is_reset: true, ..Progress::default() });
            }
        }
        Ok(())
    }

    /// An operator's snapshots, by subtask.
    pub fn snapshots(&self, operator: &str) -> Option<&[Snapshot]> {
        self.operators.get(operator).map(Subtasks::as_slice)
    }

    /// Each operator's name and snapshots, in the order of the names.
    pub fn operators(&self) -> impl ExactSizeIterator<Item = (&str, &[Snapshot])> {
        self.operators.iter().map(|(name, subtasks)| (name.as_str(), subtasks.as_slice()))
    }

    /// One of [`snapshots`](Self::snapshots), which never allocates.
    pub fn snapshot(&self, operator: &str, subtask: usize) -> Option<&Snapshot> {
        self.operators.get(operator).filter(|all| subtask < all.len()).map(|all| all.get(subtask))
    }

    /// For the C interface: each operator's name and number of subtasks, which never allocates.
    pub(crate) fn parallelisms(&self) -> impl ExactSizeIterator<Item = (&str, usize)> {
        self.operators.iter().map(|(name, subtasks)| (name.as_str(), subtasks.len()))
    }

    /// The same checkpoint with no operators.
    pub(super) fn blank(&self) -> Self {
        Self { operators: BTreeMap::new(), ..*self }
    }

    pub(super) fn check_new_operator(&self, operator: &str, subtasks: usize) -> Result<()> {
        let max = self.max_parallelism;
        let fault = if self.operators.contains_key(operator) {
            "appears twice".to_owned()
        } else if !(1..=max as usize).contains(&subtasks) {
            format!("has {subtasks} subtasks, but the max parallelism is {max}")
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!("operator {operator:?} {fault}")))
    }

    /// Adds an operator that is known to be valid.
    pub(super) fn add(&mut self, operator: &str, subtasks: Subtasks) -> Result<()> {
        let operator = try_copy_text(operator)?;
        check_available(HEADROOM)?;
        self.operators.insert(operator, subtasks);
        Ok(())
    }
}

/// The panic of a method that has no way to give `OutOfMemory`.
pub(super) const NO_MEMORY: &str = "there is no memory for the checkpoint";
