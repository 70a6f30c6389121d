//! Gathers the snapshots of one checkpoint, from whichever threads finish them.

use std::ops::Range;
use std::time::Duration;

use super::{Checkpoint, Snapshot};
use crate::mailbox::Event;
use crate::os::Deadline;
use crate::stream::memory::{try_collect, try_copy_text};
use crate::stream::record::Subtask;
use crate::sync::{self, Arc, Mutex};
use crate::{Error, ErrorKind, Result};

/// A checkpoint that is still being taken.
pub struct PendingCheckpoint(pub(crate) Arc<Collector>);

impl PendingCheckpoint {
    /// Waits until every snapshot is finished. After `TimedOut` it may be called again.
    ///
    /// This thread then encodes the keyed state and timers that the tasks have lent, while they go
    /// on. The timeout does not cover that.
    pub fn wait(&mut self, timeout: Duration) -> Result<Checkpoint> {
        self.wait_until(Deadline::after(timeout))
    }

    pub(crate) fn wait_until(&mut self, deadline: Deadline) -> Result<Checkpoint> {
        let operators =
            self.0.done.wait_until(deadline, || sync::lock(&self.0.progress).outcome())??;
        let mut checkpoint = Checkpoint::new(self.0.id, self.0.max_parallelism)?;
        for (name, subtasks) in operators {
            checkpoint.insert(name, try_collect(subtasks.into_iter().map(Draft::complete))?)?;
        }
        Ok(checkpoint)
    }
}

type Deferred = Box<dyn FnOnce(&mut Snapshot) -> Result<()> + Send>;
type Drafts = Vec<(String, Vec<Draft>)>;

/// A snapshot, and the work that is left to do on it.
#[derive(Default)]
struct Draft {
    saved: Snapshot,
    deferred: Vec<Deferred>,
    /// Shows the task that its state is on loan.
    loan: Option<std::sync::Arc<()>>,
}

impl Draft {
    fn complete(mut self) -> Result<Snapshot> {
        for deferred in self.deferred {
            Error::catch(|| deferred(&mut self.saved))?;
        }
        drop(self.loan);
        Ok(self.saved)
    }
}

pub(crate) struct Collector {
    pub id: u64,
    max_parallelism: u32,
    progress: Mutex<Progress>,
    done: Event,
}

struct Progress {
    /// Each operator's name and snapshots, in the order of the names.
    operators: Vec<(String, Vec<Draft>)>,
    /// How many snapshots and tasks have yet to report.
    missing: usize,
    failure: Option<Error>,
}

impl Progress {
    fn outcome(&mut self) -> Option<Result<Drafts>> {
        if self.missing > 0 || self.failure.is_some() {
            return self.failure.clone().map(Err);
        }
        self.failure = Some(Error::new(ErrorKind::WrongState, "the checkpoint was handed out"));
        Some(Ok(std::mem::take(&mut self.operators)))
    }
}

impl Collector {
    /// Expects a report from each of `tasks` tasks, and from each subtask of the named operators.
    pub fn new(
        id: u64,
        max_parallelism: u32,
        tasks: usize,
        named: &[(String, usize)],
    ) -> Result<Arc<Self>> {
        let blank = |(name, count): &(String, usize)| {
            Ok((try_copy_text(name)?, try_collect((0..*count).map(|_| Ok(Draft::default())))?))
        };
        let mut operators = try_collect(named.iter().map(blank))?;
        operators.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let missing = tasks + named.iter().map(|(_, count)| count).sum::<usize>();
        let progress = Mutex::new(Progress { operators, missing, failure: None });
        Ok(Arc::new(Self { id, max_parallelism, progress, done: Event::new() }))
    }

    /// A task has called all its operators, and none has failed.
    pub fn acknowledge(&self) {
        self.report(|_| {});
    }

    pub fn decline(&self, cause: impl std::fmt::Display) {
        self.fail(Error::new(ErrorKind::Declined, cause.to_string()));
    }

    /// Gives the checkpoint up. The first error counts.
    pub fn fail(&self, error: Error) {
        sync::lock(&self.progress).failure.get_or_insert(error);
        self.done.notify_all();
    }

    fn report(&self, record: impl FnOnce(&mut Vec<(String, Vec<Draft>)>)) {
        let mut progress = sync::lock(&self.progress);
        record(&mut progress.operators);
        progress.missing -= 1;
        if progress.missing == 0 {
            drop(progress);
            self.done.notify_all();
        }
    }
}

/// Where an operator saves its state for one checkpoint. It may move to another thread.
///
/// Dropping it unfinished declines the checkpoint, and the job carries on.
#[must_use = "call `finish`"]
pub struct SnapshotWriter {
    collector: Arc<Collector>,
    /// The operator's name, or none if it has no share in the checkpoint or has reported.
    name: Option<String>,
    /// The index of the snapshot among the operator's.
    index: usize,
    owned: Range<u32>,
    draft: Draft,
    loan: std::sync::Arc<()>,
}

impl SnapshotWriter {
    pub(crate) fn new(
        collector: Arc<Collector>,
        (name, index): (Option<String>, usize),
        subtask: Subtask,
        loan: std::sync::Arc<()>,
    ) -> Self {
        Self { collector, name, index, owned: subtask.owned(), draft: Draft::default(), loan }
    }

    pub(crate) fn saved(&mut self) -> &mut Snapshot {
        &mut self.draft.saved
    }

    /// Leaves `work` to the thread that waits for the checkpoint.
    pub(crate) fn defer(
        &mut self,
        work: impl FnOnce(&mut Snapshot) -> Result<()> + Send + 'static,
    ) {
        self.draft.loan = Some(self.loan.clone());
        self.draft.deferred.push(Box::new(work));
    }

    /// The checkpoint's id.
    pub fn checkpoint(&self) -> u64 {
        self.collector.id
    }

    /// The plain state, to append to. It can be restored only at the same parallelism.
    pub fn state(&mut self) -> &mut Vec<u8> {
        &mut self.saved().state
    }

    /// The state of a key group that this subtask owns, to append to.
    pub fn key_group(&mut self, group: u32) -> Result<&mut Vec<u8>> {
        if !self.owned.contains(&group) {
            let owned = &self.owned;
            return Err(Error::invalid(format!(
                "key group {group} is not in this subtask's {owned:?}"
            )));
        }
        self.saved().key_group_mut(group)
    }

    /// Hands the snapshot in.
    pub fn finish(mut self) {
        let Some(name) = self.name.take() else { return };
        self.collector.report(|operators| {
            let found = operators.binary_search_by(|(other, _)| other.cmp(&name));
            let found = found.expect("the collector expects every named operator");
            operators[found].1[self.index] = std::mem::take(&mut self.draft);
        });
    }

    /// Gives the checkpoint up, and tells its requester why. The job carries on.
    pub fn decline(mut self, cause: impl std::fmt::Display) {
        self.name = None;
        self.collector.decline(cause);
    }
}

impl Drop for SnapshotWriter {
    fn drop(&mut self) {
        match &self.name {
            Some(name) => self.collector.decline(format!("{name:?} did not finish its snapshot")),
            None if self.draft.saved.is_empty() && self.draft.deferred.is_empty() => {}
            None => self.collector.decline("an operator that has no name has state or timers"),
        }
    }
}
