//! A task's part in a checkpoint: hearing of it, saving the operators, passing on its outcome, and
//! restoring from it. In a job the coordinator gives the word, and otherwise the host does.

use std::collections::BTreeMap;
use std::mem::take;

use super::HostedTask;
use super::driver::{Driver, TaskPhase};
use crate::stream::chain::operator_ref::{Call, OperatorState};
use crate::stream::chain::{ChainState, Cx, Scope};
use crate::stream::checkpoint::{Collector, PendingCheckpoint, Snapshot, SnapshotWriter};
use crate::stream::record::Mark;
use crate::stream::state::with_key_format;
use crate::sync::Arc;
use crate::{Error, ErrorKind, Result};

/// A job's checkpoint coordinator, as its tasks see it.
pub trait Coordinator: Send {
    fn status(&self) -> Status;

    /// A task has finished its operators.
    fn task_finished(&self);

    /// A task is going. It has had its part in checkpoints up to `last_joined`.
    fn task_left(&self, name: &str, last_joined: u64);
}

/// What the coordinator has decided so far.
#[derive(Clone, Default)]
pub(crate) struct Status {
    pub collecting: Option<Arc<Collector>>,
    /// The highest ids confirmed and aborted, or 0.
    pub confirmed: u64,
    pub aborted: u64,
    /// The checkpoint at which tasks halt, and with whose confirmation they end; or 0.
    pub suspending: u64,
    /// Whether a task whose input has ended may go.
    pub released: bool,
}

/// How far a task has come with checkpoints.
#[derive(Default)]
pub struct CheckpointProgress {
    /// The checkpoint that comes before any more input.
    due: Option<u64>,
    /// The last checkpoint that the operators have been saved for.
    joined: u64,
    /// The last that they have heard to be complete, and to be aborted.
    confirmed: u64,
    aborted: u64,
    /// The checkpoint that was joined last, while it is still being collected.
    borrower: Option<Arc<Collector>>,
    /// As in the [`Status`].
    suspending: u64,
    /// That checkpoint, once it has been joined.
    halting: Option<Arc<Collector>>,
    /// At most how much of an inlet's input was pushed before that checkpoint, and is still unread.
    pub backlog: u64,
}

impl CheckpointProgress {
    /// This checkpoint's barrier has come on every channel.
    pub fn barrier_aligned(&mut self, id: u64) {
        self.due = Some(id);
    }

    /// Whether more input has to wait until the checkpoint has given some of the state back.
    #[inline]
    pub fn is_short_of_memory(&self, chain: &ChainState) -> bool {
        self.borrower
            .as_ref()
            .is_some_and(|it| it.spares_memory() && chain.loans.has_too_many_copies())
    }

    /// Whether the task has saved its state for a suspension, and so must not add to it.
    pub fn is_halted(&self) -> bool {
        self.suspending != 0 && self.suspending == self.joined
    }

    /// Whether it has, or is about to.
    pub fn is_suspending(&self) -> bool {
        self.is_halted() || self.due == Some(self.suspending)
    }

    /// For a halted task: the floor of the first operator that has yet to finish its snapshot, which
    /// may take a timer.
    pub fn first_saving(&self, scope: &mut Scope<'_>) -> Option<u16> {
        let (unfinished, subtask) =
            (self.halting.as_ref()?.unfinished(), scope.chain.subtask.index());
        let is_saving = |name: &str| unfinished.contains(&(name, subtask));
        let mut states = scope.rest.operators().map(|(_, state)| state);
        states.find(|it| it.name.as_deref().is_some_and(is_saving)).map(|it| it.floor)
    }
}

/// In a job.
impl Driver {
    /// Acts on what the coordinator has decided since the task last asked.
    pub(super) fn follow_status(&mut self, scope: &mut Scope<'_>, cx: &mut Cx) -> Result<()> {
        let Some(status) = self.job.as_ref().map(|job| job.coordinator.status()) else {
            return Ok(());
        };
        self.released = status.released;
        let collecting = status.collecting.as_ref().map(|collector| collector.id);
        self.checkpoints.borrower.take_if(|joined| Some(joined.id) != collecting);
        // A task that reads channels waits for their barriers instead.
        let starting = status.collecting.filter(|_| !self.gate.reads_channels());
        let progress = &mut self.checkpoints;
        if let Some(collector) = starting {
            progress.due = Some(collector.id).filter(|&id| id > progress.joined);
        }
        if status.suspending != progress.suspending {
            (progress.suspending, progress.halting) = (status.suspending, None);
            progress.backlog = if status.suspending == 0 { 0 } else { self.gate.backlog() };
        }
        scope.chain.is_halted = progress.is_halted();
        if !progress.is_suspending() && self.phase == TaskPhase::Reading {
            self.last_call.call_off(cx);
        }
        if status.aborted > progress.aborted {
            progress.aborted = status.aborted;
            progress.due.take_if(|id| *id <= status.aborted);
            self.gate.alignment.give_up(status.aborted);
            scope.tell_all(|| Call::CheckpointAborted(status.aborted), cx)?;
        }
        if status.confirmed > progress.confirmed {
            progress.confirmed = status.confirmed;
            scope.tell_all(|| Call::CheckpointComplete(status.confirmed), cx)?;
            if status.confirmed == status.suspending {
                scope.rest.operators().for_each(|(_, state)| state.finished = true);
                self.gate.discard_the_rest();
                self.phase = TaskPhase::Suspended;
            }
        }
        Ok(())
    }

    /// Whether a checkpoint comes next. None is taken while only some operators have finished, and a
    /// suspension waits for what an inlet has accepted.
    pub(super) fn is_checkpoint_due(&self) -> bool {
        self.checkpoints.due.is_some()
            && match self.phase {
                TaskPhase::Reading => self.checkpoints.backlog == 0,
                TaskPhase::Finishing { .. } => false,
                _ => true,
            }
    }

    /// Saves the operators for the checkpoint that is due, or else gets nearer to that if it can.
    pub(super) fn try_join_checkpoint(
        &mut self,
        scope: &mut Scope<'_>,
        cx: &mut Cx,
    ) -> Result<bool> {
        // A barrier can overtake the coordinator's word.
        self.follow_status(scope, cx)?;
        if !self.is_checkpoint_due() {
            return Ok(true);
        }
        if (self.checkpoints.is_suspending() || self.phase != TaskPhase::Reading)
            && let Some(has_moved) = self.take_last_mail(scope, cx)?
        {
            return Ok(has_moved);
        }
        if let Some(floor) = scope.first_unsettled() {
            // Its results may be waiting for timers.
            return scope.rest.catch_up_a_slice(floor, false, scope.chain, cx);
        }
        let due = self.checkpoints.due.take();
        let status = self.job.as_ref().map(|job| job.coordinator.status()).unwrap_or_default();
        if let Some(collector) = status.collecting.filter(|collector| Some(collector.id) == due) {
            self.job.iter().for_each(|job| job.barriers.note_saving(&collector));
            self.save(scope, &collector, scope.chain.subtask.index(), cx)?;
            self.checkpoints.joined = collector.id;
            self.job.iter().for_each(|job| job.barriers.note_saved(collector.id));
            scope.chain.is_halted = self.checkpoints.is_halted();
            if scope.chain.is_halted {
                self.checkpoints.halting = Some(collector.clone());
                self.last_call.refuse(cx);
            }
            self.checkpoints.borrower = scope.chain.is_on_loan().then_some(collector);
        }
        Ok(true)
    }

    /// Tells the coordinator, if there is one, that this task takes part in no more checkpoints.
    pub(super) fn leave_job(&self, ended_well: bool) {
        // A job that is going down waits for no snapshot that another thread has yet to finish.
        let joined = if ended_well { self.checkpoints.joined } else { 0 };
        if let Some(job) = &self.job {
            job.coordinator.task_left(&job.name, joined);
        }
    }
}

/// Checkpoints by direct calls, for a task that is in no job.
impl HostedTask {
    /// Takes a checkpoint of this task now, in which each operator has one subtask. It is complete
    /// at once unless an operator finishes its snapshot on another thread.
    ///
    /// The error is `Declined` for an id that does not rise, and `WouldBlock` while an operator has
    /// work in flight.
    pub fn snapshot(&mut self, checkpoint: u64) -> Result<PendingCheckpoint> {
        let named: Vec<_> = self.parts().1.names().into_iter().map(|name| (name, 1)).collect();
        self.call(|scope, driver, cx| {
            let progress = &mut driver.checkpoints;
            if driver.job.is_some() {
                return Ok(Err(has_coordinator()));
            } else if checkpoint <= progress.joined.max(progress.aborted) {
                return Ok(Err(stale(checkpoint)));
            } else if matches!(driver.phase, TaskPhase::Finishing { .. }) || !scope.is_settled() {
                driver.settling.host_waits(scope.chain);
                return driver
                    .settling
                    .defer_work(true, scope, cx)
                    .map(|()| Err(ErrorKind::WouldBlock.into()));
            }
            let groups = scope.chain.subtask.key_groups().max_parallelism();
            let collector = match Collector::new((checkpoint, groups), 1, &named, None) {
                Ok(collector) => collector,
                Err(no_memory) => return Ok(Err(no_memory)),
            };
            progress.joined = checkpoint;
            driver.settling.host_has_its_snapshot();
            driver.save(scope, &collector, 0, cx)?;
            Ok(Ok(PendingCheckpoint::new(collector)))
        })
    }

    /// Tells the operators that a checkpoint is stored. `Declined` for an id that does not rise.
    pub fn checkpoint_complete(&mut self, checkpoint: u64) -> Result<()> {
        self.notify(checkpoint, Call::CheckpointComplete, |progress| &mut progress.confirmed)
    }

    /// Tells them that it never will be. `Declined` for an id that does not rise.
    pub fn checkpoint_aborted(&mut self, checkpoint: u64) -> Result<()> {
        self.notify(checkpoint, Call::CheckpointAborted, |progress| &mut progress.aborted)
    }

    fn notify(
        &mut self,
        checkpoint: u64,
        call: fn(u64) -> Call<'static>,
        last: fn(&mut CheckpointProgress) -> &mut u64,
    ) -> Result<()> {
        self.call(|scope, driver, cx| {
            let progress = &mut driver.checkpoints;
            if driver.job.is_some() {
                return Ok(Err(has_coordinator()));
            } else if checkpoint <= progress.confirmed.max(*last(progress)) {
                return Ok(Err(stale(checkpoint)));
            }
            *last(progress) = checkpoint;
            scope.tell_all(|| call(checkpoint), cx).map(Ok)
        })
    }
}

impl Driver {
    /// `prepare_snapshot` head to tail, the barrier, and `snapshot` tail to head. Each snapshot is
    /// number `index` among its operator's.
    fn save(
        &self,
        scope: &mut Scope<'_>,
        into: &Arc<Collector>,
        index: usize,
        cx: &mut Cx,
    ) -> Result<()> {
        for floor in scope.floors() {
            let (mut operator, chain) = scope.at(floor);
            operator.call(Call::PrepareSnapshot(into.id), chain, cx)?;
        }
        scope.announce(Mark::Barrier(into.id))?;
        scope.chain.loans.begin_checkpoint();
        let clocks = scope.clocks();
        for floor in scope.floors().rev() {
            let (mut operator, chain) = scope.at(floor);
            let owner = (operator.state.name.as_deref(), index);
            let (loans, size) = (chain.loans.clone(), chain.meter.state_size(floor));
            let mut writer = SnapshotWriter::new(into.clone(), owner, chain.subtask, loans, size);
            capture(operator.state, chain, &mut writer);
            let progress = &mut writer.saved().progress;
            let is_source_idle = chain.has_source() && chain.is_source_idle();
            progress.is_idle = floor == 1 && (is_source_idle || self.gate.is_idle());
            progress
                .clocks
                .extend(clocks.iter().filter(|it| it.keeper == floor).map(|it| it.clock));
            operator.call(Call::Snapshot(&mut Some(writer)), chain, cx)?;
        }
        into.acknowledge();
        Ok(())
    }
}

/// The sections of an operator's snapshot that the task fills in for it.
fn capture(operator: &mut OperatorState, chain: &ChainState, writer: &mut SnapshotWriter) {
    let timers = &mut operator.timers;
    writer.saved().position = chain.position.filter(|_| operator.floor == 1);
    timers.save_time(writer.saved());
    if !timers.event.is_empty() || !timers.processing.is_empty() {
        writer.limit_copies(&timers.event.copies, timers.event.runs());
        writer.limit_copies(&timers.processing.copies, timers.processing.runs());
        let (event, processing) = (timers.event.lend(), timers.processing.lend());
        let (key_format, subtask) = (timers.key_format.clone(), chain.subtask);
        writer.defer(move |send| {
            let mut send = with_key_format(key_format, subtask, send);
            event?
                .try_for_each(|run| send(Snapshot { event_timers: run?, ..Snapshot::default() }))?;
            processing?.try_for_each(|run| {
                send(Snapshot { processing_timers: run?, ..Snapshot::default() })
            })
        });
    }
}

/// Takes an operator's snapshot out of `all`, puts back what [`capture`] saved, and returns the
/// rest for the operator.
pub(super) fn restore(
    operator: &mut OperatorState,
    all: &mut BTreeMap<String, Snapshot>,
    chain: &mut ChainState,
) -> Result<Option<Snapshot>> {
    let Some(mut saved) = operator.name.as_ref().and_then(|name| all.remove(name)) else {
        return Ok(None);
    };
    operator.timers.event.restore(take(&mut saved.event_timers))?;
    operator.timers.processing.restore(take(&mut saved.processing_timers))?;
    operator.saved_tables = take(&mut saved.tables);
    chain.position = saved.position.or(chain.position);
    operator.timers.restore_time(&saved);
    Ok(Some(saved))
}

fn stale(checkpoint: u64) -> Error {
    Error::new(ErrorKind::Declined, format!("checkpoint {checkpoint} is not new"))
}

fn has_coordinator() -> Error {
    Error::new(ErrorKind::WrongState, "the task's job takes its checkpoints")
}
