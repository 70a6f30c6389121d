//! Shares a checkpoint out among the subtasks of the job that restores it.

use super::sections::share_lists;
use super::snapshot::Keyed;
use super::{Checkpoint, Snapshot, mismatch};
use crate::Result;
use crate::stream::memory::try_collect;
use crate::stream::record::key_groups::KeyGroups;

impl Checkpoint {
    /// Fits the checkpoint to a job, given each of its operators' name and parallelism. In the
    /// result, snapshot `i` of an operator is the share of its subtask `i`.
    ///
    /// At the same parallelism each subtask gets back what it saved. At another, key groups and
    /// timers go to their new owners, and each subtask gets the lowest watermark of all. Lists are shared
    /// as their [`Sharing`](super::Sharing) says. An operator
    /// that the checkpoint lacks starts afresh.
    ///
    /// Nothing is dropped silently. The checkpoint is refused as mismatched if
    /// - the max parallelism differs;
    /// - it holds state for an operator that the job lacks, or shares no operator with the job;
    /// - an operator changes parallelism but saved plain state, a position, or state for a key
    ///   group that its subtask did not own.
    pub fn fit<'a>(
        mut self,
        max_parallelism: u32,
        operators: impl IntoIterator<Item = (&'a str, usize)>,
    ) -> Result<Self> {
        if max_parallelism != self.max_parallelism {
            return Err(mismatch(format!(
                "its max parallelism is {}, and the job's is {max_parallelism}",
                self.max_parallelism
            )));
        }
        let mut fitted = Self::new(self.id, max_parallelism)?;
        for (name, parallelism) in operators {
            let Some(mut stored) = self.operators.remove(name) else { continue };
            let mut subtasks = std::mem::take(stored.expand()?);
            let lists =
                try_collect(subtasks.iter_mut().map(|it| Ok(std::mem::take(&mut it.lists))))?;
            if subtasks.len() != parallelism {
                let owners = KeyGroups::new(max_parallelism, parallelism)?;
                subtasks = rescale(name, subtasks, owners)?;
            }
            share_lists(lists, &mut subtasks)?;
            fitted.insert(name, subtasks)?;
        }
        let unrelated = fitted.operators.is_empty();
        match self.operators.iter().find(|(_, saved)| unrelated || saved.has_state()) {
            Some((name, _)) => Err(mismatch(format!("the job has no operator {name:?}"))),
            None => Ok(fitted),
        }
    }
}

fn rescale(operator: &str, saved: Vec<Snapshot>, owners: KeyGroups) -> Result<Vec<Snapshot>> {
    let before = KeyGroups::new(owners.max_parallelism(), saved.len())?;
    // A higher one could make records late that no watermark had passed.
    let watermark = saved.iter().map(|snapshot| snapshot.watermark).min().flatten();
    let blank = |_| Ok(Snapshot { watermark, ..Snapshot::EMPTY });
    let mut shares = try_collect((0..owners.parallelism()).map(blank))?;
    for (subtask, mut snapshot) in saved.into_iter().enumerate() {
        let stuck = |what: &str| {
            mismatch(format!(
                "operator {operator:?} cannot go from parallelism {} to {}: \
                 subtask {subtask} saved {what}",
                before.parallelism(),
                owners.parallelism(),
            ))
        };
        snapshot.take_keyed(before, |group, item| {
            // Any subtask may set a timer for any key, but two states of one group cannot be joined.
            if matches!(item, Keyed::State(_) | Keyed::Table(..)) && before.owner(group) != subtask
            {
                return Err(stuck(&format!("key group {group}, which it did not own")));
            }
            shares[owners.owner(group)].put_keyed(group, item)
        })?;
        if !snapshot.is_empty() {
            let what = if snapshot.state.is_empty() { "an inlet position" } else { "plain state" };
            return Err(stuck(&format!("{what}, which has no key group")));
        }
    }
    Ok(shares)
}
