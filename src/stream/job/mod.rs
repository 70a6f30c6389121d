//! Jobs: chains that are connected by channels, and start, fail and are checkpointed together.

mod builder;
mod coordinator;
mod graph;
mod graphviz;
mod keeper;
mod layout;
mod metrics;
mod query;
mod store_thread;
mod stragglers;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use builder::{ChainId, JobBuilder, JobOptions};
pub use coordinator::Checkpoints;

use crate::os::Deadline;
use crate::stream::control::TaskHandle;
use crate::task::{Task, TaskOptions, TaskState};
use crate::{ErrorKind, Result};

/// A handle to a submitted job. Dropping it leaves the job running.
#[derive(Clone)]
pub struct Job {
    group: Arc<TaskGroup>,
    /// By chain and subtask.
    handles: Vec<Vec<TaskHandle>>,
    checkpoints: Checkpoints,
    directory: Arc<query::Directory>,
    drawing: Arc<graphviz::Drawing>,
}

impl Job {
    /// Takes, confirms and aborts its checkpoints.
    pub fn checkpoints(&self) -> &Checkpoints {
        &self.checkpoints
    }

    /// Its tasks, in the order of their chains and subtasks.
    pub fn tasks(&self) -> &[Task] {
        &self.group.tasks()[..self.handles.iter().map(Vec::len).sum()]
    }

    /// The handle of one subtask, for its counters.
    pub fn subtask(&self, chain: ChainId, subtask: usize) -> Option<&TaskHandle> {
        self.handles.get(chain.0)?.get(subtask)
    }

    /// Ends the input of every source and inlet, after which the job finishes as usual.
    pub fn stop(&self) {
        self.handles.iter().flatten().for_each(TaskHandle::stop);
    }

    /// Ends the job at a checkpoint, from which it can start again as if it had never stopped. Returns
    /// the checkpoint's id once the tasks have ended, or at the timeout if they are still closing.
    ///
    /// Each task halts once it has saved its state. When the job's store or listener has confirmed the
    /// checkpoint, every operator gets `checkpoint_complete` and `close`, but no last watermark and no
    /// `finish`.
    ///
    /// If the checkpoint fails, is aborted or is not confirmed in time, the error says so and the job
    /// carries on. It is `WrongState` if there is no store or listener; see
    /// [`take_and_halt`](Checkpoints::take_and_halt). It may also be one of those of [`join`](Self::join).
    pub fn suspend(&self, timeout: Duration) -> Result<u64> {
        self.group.tasks().iter().try_for_each(Task::check_not_own_thread)?;
        let deadline = Deadline::after(timeout);
        let checkpoint = self.checkpoints.suspend(deadline)?;
        match self.join(deadline.remaining()) {
            Err(error) if error.kind() != ErrorKind::TimedOut => Err(error),
            _ => Ok(checkpoint),
        }
    }

    /// Cancels every task. It does not wait.
    pub fn cancel(&self) {
        self.group.cancel();
    }

    /// The task whose failure ended the job, if one did.
    pub fn failed_task(&self) -> Option<&Task> {
        self.group.first_failed.get()
    }

    /// Waits until every task has ended. The error is the job's first failure, or else one of those
    /// of [`Task::join`]: `Cancelled`, `TimedOut` or `WrongThread`.
    pub fn join(&self, timeout: Duration) -> Result<()> {
        self.group.tasks().iter().try_for_each(Task::check_not_own_thread)?;
        let (deadline, mut outcome) = (Deadline::after(timeout), Ok(()));
        // The keeper's thread comes next, and waits for the store's as long as that is due.
        for task in self.group.tasks().iter().take(self.tasks().len() + 1) {
            match task.join(deadline.remaining()) {
                Err(error) if error.kind() == ErrorKind::TimedOut => return Err(error),
                ended => outcome = outcome.and(ended),
            }
        }
        self.failed_task().map_or(outcome, |task| task.join(Duration::ZERO))
    }
}

/// The tasks of a job, of which the first to fail or be cancelled cancels the rest.
#[derive(Default)]
struct TaskGroup {
    /// They are named before any of them starts.
    tasks: OnceLock<Vec<Task>>,
    first_failed: OnceLock<Task>,
}

impl TaskGroup {
    fn watch(self: &Arc<Self>, options: TaskOptions) -> TaskOptions {
        let group = self.clone();
        options.on_state(move |task, state| {
            if state == TaskState::Failed {
                group.first_failed.get_or_init(|| task.clone());
            }
            if matches!(state, TaskState::Failed | TaskState::Canceling) {
                group.cancel();
            }
        })
    }

    fn tasks(&self) -> &[Task] {
        self.tasks.get().map_or(&[], Vec::as_slice)
    }

    fn cancel(&self) {
        self.tasks().iter().for_each(Task::cancel);
    }
}
