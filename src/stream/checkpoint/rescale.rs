//! Shares a checkpoint out among the subtasks of the job that restores it.

use std::collections::BTreeSet;

use super::sections::share_lists;
use super::{Checkpoint, Snapshot, Subtasks};
use crate::Result;
use crate::stream::codec::mismatched;
use crate::stream::memory::try_collect;
use crate::stream::record::key_groups::KeyGroups;
use crate::stream::time::progress::{Lead, Progress};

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
        let operators = Vec::from_iter(operators);
        self.check_fit(max_parallelism, &operators)?;
        let mut fitted = Self::new(self.id, max_parallelism)?;
        for (name, parallelism) in operators {
            let Some(stored) = self.operators.remove(name) else { continue };
            let mut subtasks = stored.into_all()?;
            let lists =
                try_collect(subtasks.iter_mut().map(|it| Ok(std::mem::take(&mut it.lists))))?;
            if subtasks.len() != parallelism {
                subtasks = rescale(subtasks, KeyGroups::new(max_parallelism, parallelism)?)?;
            }
            share_lists(lists, &mut subtasks)?;
            fitted.insert(name, subtasks)?;
        }
        Ok(fitted)
    }

    /// Gives the refusal that [`fit`](Self::fit) would, and moves nothing.
    pub(crate) fn check_fit(&self, max_parallelism: u32, job: &[(&str, usize)]) -> Result<()> {
        if max_parallelism != self.max_parallelism {
            return Err(mismatched(format!(
                "its max parallelism is {}, and the job's is {max_parallelism}",
                self.max_parallelism
            )));
        }
        let mut shared = BTreeSet::new();
        for &(name, parallelism) in job {
            let Some(saved) = self.operators.get(name) else { continue };
            shared.insert(name);
            if saved.len() != parallelism {
                KeyGroups::new(max_parallelism, parallelism)?;
                check_movable(saved, KeyGroups::new(max_parallelism, saved.len())?).map_err(|why| {
                    let before = saved.len();
                    mismatched(format!(
                        "operator {name:?} cannot go from parallelism {before} to {parallelism}: {why}"
                    ))
                })?;
            }
        }
        let mut left_out = self.operators.iter().filter(|(name, _)| !shared.contains(&***name));
        match left_out.find(|(_, saved)| shared.is_empty() || saved.has_state()) {
            Some((name, _)) => Err(mismatched(format!("the job has no operator {name:?}"))),
            None => Ok(()),
        }
    }
}

/// The error says what cannot move to another subtask.
fn check_movable(saved: &Subtasks, before: KeyGroups) -> Result<(), String> {
    for (subtask, snapshot) in saved.stored() {
        // Any subtask may set a timer for any key, but two states of one group cannot be joined.
        let mut groups = snapshot.key_groups.keys().chain(snapshot.tables.keys().map(|it| &it.0));
        let what = match groups.find(|&&group| before.owner(group) != subtask) {
            Some(group) => &format!("key group {group}, which it did not own"),
            None if !snapshot.state.is_empty() => "plain state, which has no key group",
            None if snapshot.position.is_some() => "an inlet position, which has no key group",
            None => continue,
        };
        return Err(format!("subtask {subtask} saved {what}"));
    }
    Ok(())
}

fn rescale(saved: Vec<Snapshot>, owners: KeyGroups) -> Result<Vec<Snapshot>> {
    // A higher one could make records late that no watermark had passed.
    let watermark = saved.iter().map(|snapshot| snapshot.watermark).min().flatten();
    let mut progress =
        saved.iter().map(|it| it.progress.clone()).reduce(Progress::merge).unwrap_or_default();
    let before = KeyGroups::new(owners.max_parallelism(), saved.len())?;
    let mut leads = std::mem::take(&mut progress.leads);
    leads.extend(saved.iter().enumerate().filter_map(|(subtask, it)| {
        Some(Lead { groups: before.range(subtask), watermark: it.watermark? })
    }));
    let blank = |_| Ok(Snapshot { watermark, progress: progress.clone(), ..Snapshot::default() });
    let mut shares = try_collect((0..owners.parallelism()).map(blank))?;
    for lead in leads.into_iter().filter(|it| Some(it.watermark) > watermark) {
        for (heir, share) in shares.iter_mut().enumerate().skip(owners.owner(lead.groups.start)) {
            let own = owners.range(heir);
            let groups = own.start.max(lead.groups.start)..own.end.min(lead.groups.end);
            if groups.is_empty() {
                break;
            }
            share.progress.leads.push(Lead { groups, ..lead });
        }
    }
    for mut snapshot in saved {
        snapshot.move_keyed(owners, &mut shares, |all, group| Ok(&mut all[owners.owner(group)]))?;
    }
    Ok(shares)
}
