//! Saved state: snapshots, the checkpoints that they make up, their bytes and their rescaling.

mod collector;
mod format;
mod parts;
mod rescale;

use std::collections::BTreeMap;

pub(super) use collector::Collector;
pub use collector::{PendingCheckpoint, SnapshotWriter};

use crate::stream::record::key_groups::KeyGroups;
use crate::stream::time::timer_queue::KeyedTimer;
use crate::{Error, ErrorKind, Result};

/// What one subtask of one operator saved.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub struct Snapshot {
    /// Plain state, which belongs to this subtask. Empty means none.
    pub state: Vec<u8>,
    /// State by key group, which can move to another subtask.
    pub key_groups: BTreeMap<u32, Vec<u8>>,
    /// The pending event-time timers.
    pub event_timers: Vec<KeyedTimer>,
    /// The pending processing-time timers.
    pub processing_timers: Vec<KeyedTimer>,
    /// The position of the last record processed from an inlet.
    pub position: Option<u64>,
}

impl Snapshot {
    /// Whether nothing was saved.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// The snapshots of a job's operators at one barrier, by stable name and then by subtask.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Checkpoint {
    id: u64,
    max_parallelism: u32,
    operators: BTreeMap<String, Vec<Snapshot>>,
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

    /// Adds an operator, with one snapshot for each of its subtasks.
    ///
    /// Fails if the name is taken, or if the number of subtasks or a key group is out of range.
    pub fn insert(&mut self, operator: impl Into<String>, subtasks: Vec<Snapshot>) -> Result<()> {
        let (operator, max) = (operator.into(), self.max_parallelism);
        let mut groups = subtasks.iter().filter_map(|saved| saved.key_groups.keys().next_back());
        let fault = if self.snapshots(&operator).is_some() {
            "appears twice".to_owned()
        } else if !(1..=max as usize).contains(&subtasks.len()) {
            format!("has {} subtasks, but the max parallelism is {max}", subtasks.len())
        } else if let Some(group) = groups.find(|&&group| group >= max) {
            format!("has key group {group}, but the max parallelism is {max}")
        } else {
            self.operators.insert(operator, subtasks);
            return Ok(());
        };
        Err(Error::invalid(format!("operator {operator:?} {fault}")))
    }

    /// Takes an operator's snapshots out: to hand them to its subtasks, or to drop them on purpose.
    pub fn remove(&mut self, operator: &str) -> Option<Vec<Snapshot>> {
        self.operators.remove(operator)
    }

    /// An operator's snapshots, by subtask.
    pub fn snapshots(&self, operator: &str) -> Option<&[Snapshot]> {
        self.operators.get(operator).map(Vec::as_slice)
    }

    /// Each operator's name and snapshots, in the order of the names.
    pub fn operators(&self) -> impl ExactSizeIterator<Item = (&str, &[Snapshot])> {
        self.operators.iter().map(|(name, subtasks)| (name.as_str(), subtasks.as_slice()))
    }
}

/// The refusal of a checkpoint: `verdict` is truncated, corrupt, newer or mismatched.
fn refusal(verdict: &str, detail: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::BadCheckpoint, format!("{verdict}: {detail}"))
}

fn mismatch(detail: String) -> Error {
    refusal("mismatched", detail)
}
