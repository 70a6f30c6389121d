//! Starts a job's checkpoints one at a time, and tells its tasks what became of them.
//!
//! The coordinator has no thread. Whoever asks for a checkpoint waits for it, and a task reads the
//! [`Status`] when it is nudged, which takes no room in its mailbox.

use std::collections::VecDeque;
use std::time::Duration;

use crate::mailbox::Event;
use crate::os::Deadline;
use crate::stream::control::{Request, TaskHandle};
use crate::stream::state::{Checkpoint, Collector, PendingCheckpoint};
use crate::stream::task::{Coordinator, Status};
use crate::sync::{self, Arc, Mutex, MutexGuard};
use crate::{Error, ErrorKind, Result};

/// How many checkpoints can await the host's word. A newer one pushes the oldest out.
const MAX_UNCONFIRMED: usize = 1024;
/// The pause before a final checkpoint is tried again.
const RETRY: Duration = Duration::from_millis(100);

const NO_MORE_IDS: &str = "the ids are used up";

/// Takes a job's checkpoints and passes on the host's word about them, from any thread.
#[derive(Clone)]
pub struct Checkpoints(Arc<Shared>);

struct Shared {
    plan: Plan,
    state: Mutex<State>,
    changed: Event,
}

/// What the coordinator knows of its job.
pub(crate) struct Plan {
    pub tasks: Vec<TaskHandle>,
    /// The name and parallelism of each operator that has a name.
    pub operators: Vec<(String, usize)>,
    pub max_parallelism: u32,
    /// The id of the checkpoint restored, or 0.
    pub restored: u64,
    /// Whether there is a listener, and so a final checkpoint.
    pub has_listener: bool,
}

#[derive(Default)]
struct State {
    status: Status,
    last_id: u64,
    unconfirmed: VecDeque<u64>,
    /// How many tasks have finished their operators, and the first checkpoint after all had.
    finished: usize,
    first_final: Option<u64>,
    /// Why no more checkpoints can be taken.
    over: Option<String>,
    triggered: bool,
}

impl State {
    fn is_final(&self, id: u64) -> bool {
        self.first_final.is_some_and(|first| id >= first)
    }

    fn awaits_word_on_final(&self) -> bool {
        self.unconfirmed.back().is_some_and(|&id| self.is_final(id))
    }
}

impl Checkpoints {
    /// Takes a checkpoint and waits for it. Store it, and then [`confirm`](Self::confirm) it.
    ///
    /// The error is `TimedOut`, `OutOfMemory`, `Declined` with the reason, such as a task that has ended, or
    /// `WrongThread` on the thread of one of the job's tasks. The job carries on in each case.
    pub fn take(&self, timeout: Duration) -> Result<Checkpoint> {
        if self.0.plan.tasks.iter().any(TaskHandle::is_own_thread) {
            return Err(Error::new(ErrorKind::WrongThread, "a task cannot wait for a checkpoint"));
        }
        let deadline = Deadline::after(timeout);
        let collector = self.0.changed.wait_until(deadline, || self.begin())??;
        self.announce();

        let id = collector.id;
        let outcome = PendingCheckpoint(collector).wait_until(deadline);
        let mut state = self.state();
        state.status.collecting = None;
        match outcome {
            Ok(_) => state.unconfirmed.push_back(id),
            Err(_) => state.status.aborted = id,
        }
        if state.unconfirmed.len() > MAX_UNCONFIRMED {
            state.unconfirmed.pop_front();
        }
        drop(state);
        self.announce();
        outcome
    }

    /// Asks for a checkpoint that goes to the job's listener, and does not wait. Requests coalesce.
    pub fn trigger(&self) -> Result<()> {
        if !self.0.plan.has_listener {
            return Err(Error::new(ErrorKind::WrongState, "the job has no checkpoint listener"));
        }
        let mut state = self.state();
        state.over.as_deref().map_or(Ok(()), |reason| Err(declined(reason)))?;
        state.triggered = true;
        drop(state);
        self.0.changed.notify_all();
        Ok(())
    }

    /// Says that a checkpoint is stored, on which operators get the completion notice. A task that
    /// has gone gets none; only a job with a listener keeps its tasks for the last notice.
    ///
    /// The error is `Declined` if that id is unknown, has had its answer, or is older than one
    /// that was confirmed.
    pub fn confirm(&self, checkpoint: u64) -> Result<()> {
        self.answer(checkpoint, |state, index| {
            state.unconfirmed.drain(..=index);
            state.status.confirmed = checkpoint;
            if state.is_final(checkpoint) {
                state.status.released = true;
                state.over.get_or_insert_with(|| "the job has finished".to_owned());
            }
        })
    }

    /// Says that a checkpoint will not be stored. The error is as for [`confirm`](Self::confirm).
    pub fn abort(&self, checkpoint: u64) -> Result<()> {
        self.answer(checkpoint, |state, index| {
            state.unconfirmed.remove(index);
            state.status.aborted = state.status.aborted.max(checkpoint);
        })
    }

    fn answer(&self, id: u64, apply: impl FnOnce(&mut State, usize)) -> Result<()> {
        let mut state = self.state();
        let index = state.unconfirmed.binary_search(&id);
        apply(&mut state, index.map_err(|_| declined(&format!("{id} awaits no answer")))?);
        drop(state);
        self.announce();
        Ok(())
    }

    /// Starts a checkpoint, unless another is still being collected.
    fn begin(&self) -> Option<Result<Arc<Collector>>> {
        let (plan, mut state) = (&self.0.plan, self.state());
        if let Some(reason) = &state.over {
            return Some(Err(declined(reason)));
        } else if state.status.collecting.is_some() {
            return None;
        }
        let Some(id) = state.last_id.checked_add(1) else {
            return Some(Err(declined(NO_MORE_IDS)));
        };
        let collector =
            match Collector::new(id, plan.max_parallelism, plan.tasks.len(), &plan.operators) {
                Ok(collector) => collector,
                Err(no_memory) => return Some(Err(no_memory)),
            };
        state.last_id = id;
        if state.finished == plan.tasks.len() {
            state.first_final.get_or_insert(id);
        }
        Some(Ok(state.status.collecting.insert(collector).clone()))
    }

    fn announce(&self) {
        self.0.plan.tasks.iter().for_each(|task| task.request(Request::Checkpoints));
        self.0.changed.notify_all();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        sync::lock(&self.0.state)
    }
}

/// The side that the job sees.
impl Checkpoints {
    pub(crate) fn new(plan: Plan) -> Self {
        let status = Status { released: !plan.has_listener, ..Status::default() };
        let state = Mutex::new(State { status, last_id: plan.restored, ..State::default() });
        Self(Arc::new(Shared { plan, state, changed: Event::new() }))
    }

    /// Takes the periodic, triggered and final checkpoints for `listener`, until the job is over.
    pub(crate) fn serve(
        &self,
        every: Duration,
        timeout: Duration,
        mut listener: impl FnMut(&Self, Result<Checkpoint>) -> Result<()>,
    ) -> Result<()> {
        let is_over = || self.state().over.is_some().then_some(());
        let is_wanted = || {
            let mut state = self.state();
            let wants_final =
                state.finished == self.0.plan.tasks.len() && !state.awaits_word_on_final();
            (std::mem::take(&mut state.triggered) || wants_final || state.over.is_some())
                .then_some(())
        };
        loop {
            let on_time = self.0.changed.wait_until(Deadline::after(every), is_wanted).is_err();
            if on_time && self.state().awaits_word_on_final() {
                continue;
            }
            let outcome = self.take(timeout);
            if outcome.is_err() && is_over().is_some() {
                return Ok(());
            }
            // With no id left, no final checkpoint could ever end the job.
            if self.state().last_id == u64::MAX && outcome.is_err() {
                return Err(declined(NO_MORE_IDS));
            }
            listener(self, outcome)?;
            if self.state().first_final.is_some() {
                let _ = self.0.changed.wait_until(Deadline::after(RETRY), is_over);
            }
        }
    }
}

impl Coordinator for Checkpoints {
    fn status(&self) -> Status {
        self.state().status.clone()
    }

    fn task_finished(&self) {
        self.state().finished += 1;
        self.0.changed.notify_all();
    }

    fn task_left(&self, name: &str, last_joined: u64) {
        let reason = format!("task {name:?} has ended");
        let mut state = self.state();
        if let Some(collector) = state.status.collecting.as_ref().filter(|it| it.id > last_joined) {
            collector.decline(&reason);
        }
        state.over.get_or_insert(reason);
        drop(state);
        self.0.changed.notify_all();
    }
}

fn declined(reason: &str) -> Error {
    Error::new(ErrorKind::Declined, reason.to_owned())
}
