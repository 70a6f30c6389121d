//! Starts a job's checkpoints one at a time, and tells its tasks what became of them.
//!
//! The coordinator has no thread. Whoever asks for a checkpoint waits for it, and a task reads the
//! [`Status`] when it is nudged, which takes no room in its mailbox.

use std::collections::VecDeque;
use std::mem::take;
use std::time::Duration;

use super::keeper::Keeper;
use super::metrics::CheckpointMeter;
use super::stragglers::Stragglers;
use crate::os::Deadline;
use crate::stream::checkpoint::{Checkpoint, Collector, PendingCheckpoint};
use crate::stream::control::{Request, TaskHandle};
use crate::stream::task::{Coordinator, Status};
use crate::sync::{self, Arc, Mutex, MutexGuard};
use crate::wait::Event;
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
    meter: CheckpointMeter,
}

/// What the coordinator knows of its job.
pub(crate) struct Plan {
    pub tasks: Vec<TaskHandle>,
    /// The name and parallelism of each operator that has a name.
    pub operators: Vec<(String, usize)>,
    pub max_parallelism: u32,
    /// The highest id that earlier runs have used, or 0.
    pub last_id: u64,
    /// Whether there is a listener or a store, and so a final checkpoint.
    pub has_keeper: bool,
    pub stragglers: Stragglers,
}

/// Who takes a checkpoint.
#[derive(Clone, Copy)]
pub(super) enum Taker {
    Host,
    HaltingHost,
    Listener,
    /// It takes the snapshots piece by piece.
    Store {
        likely_size: u64,
    },
}

impl Taker {
    fn is_keeper(self) -> bool {
        matches!(self, Self::Listener | Self::Store { .. })
    }
}

/// How far a call of `suspend` has come.
#[derive(Default)]
enum Suspension {
    #[default]
    Unasked,
    /// The keeper's next checkpoint is for it.
    Wanted,
    Begun(u64),
    Failed(Error),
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
    suspension: Suspension,
}

impl State {
    /// A checkpoint is aborted. Tasks that have halted for it go on.
    fn give_up(&mut self, id: u64, why: Error) {
        self.status.aborted = self.status.aborted.max(id);
        self.go_on_without(id, why);
    }

    fn go_on_without(&mut self, id: u64, why: Error) {
        if self.status.suspending == id {
            self.status.suspending = 0;
        }
        if matches!(self.suspension, Suspension::Begun(own) if own == id) {
            self.suspension = Suspension::Failed(why);
        }
    }

    /// What to tell the caller of `suspend`, unless it has to wait.
    fn suspended(&self) -> Option<Result<u64>> {
        match (&self.suspension, self.status.suspending) {
            (_, id @ 1..) if id == self.status.confirmed => Some(Ok(id)),
            (Suspension::Failed(error), _) => Some(Err(error.clone())),
            _ => self.over.as_deref().map(|reason| Err(declined(reason))),
        }
    }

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
        self.take_for(Taker::Host, timeout)
    }

    /// As [`take`](Self::take), but each task halts once it has saved its state. To
    /// [`confirm`](Self::confirm) the checkpoint then ends the job as [`suspend`](super::Job::suspend)
    /// does. If it fails, or is [aborted](Self::abort), the job carries on.
    ///
    /// No other checkpoint starts until this one has its answer.
    pub fn take_and_halt(&self, timeout: Duration) -> Result<Checkpoint> {
        self.take_for(Taker::HaltingHost, timeout)
    }

    /// For a test that steps a job's tasks on this thread: starts a checkpoint, and has `receive` step
    /// them until it has taken it. It then awaits its answer, unless `receive` fails.
    pub(crate) fn take_by_stepping<T>(
        &self,
        halts: bool,
        receive: impl FnOnce(PendingCheckpoint) -> Result<T>,
    ) -> Result<T> {
        self.collect(if halts { Taker::HaltingHost } else { Taker::Host }, Deadline::NEVER, receive)
    }

    pub(super) fn take_for(&self, taker: Taker, timeout: Duration) -> Result<Checkpoint> {
        if self.0.plan.tasks.iter().any(|task| task.control().is_owner()) {
            return Err(Error::new(ErrorKind::WrongThread, "a task cannot wait for a checkpoint"));
        }
        let deadline = Deadline::after(timeout);
        self.collect(taker, deadline, |mut pending| pending.wait(deadline.remaining()))
    }

    /// Starts a checkpoint, and has `receive` take it. If that succeeds, it awaits its answer.
    pub(super) fn collect<T>(
        &self,
        taker: Taker,
        deadline: Deadline,
        receive: impl FnOnce(PendingCheckpoint) -> Result<T>,
    ) -> Result<T> {
        let begun = self.0.changed.wait_until(deadline, || self.begin(taker, deadline).transpose());
        let collector = begun
            .map_err(|kind| self.explain(kind.into()))
            .and_then(|it| it)
            .inspect_err(|error| self.fail_to_begin(taker.is_keeper(), error))?;
        self.announce();

        let outcome = Error::catch(|| receive(PendingCheckpoint::new(collector.clone())));
        let outcome = outcome.map_err(|error| self.explain(error));
        if let (Err(error), Taker::Store { .. }) = (&outcome, taker) {
            // Operators may be waiting to send it more, or for what they have lent.
            collector.withdraw(error.clone());
        }
        let mut state = self.state();
        state.status.collecting = None;
        match &outcome {
            Ok(_) => {
                self.meter().note_taken(&collector);
                state.unconfirmed.push_back(collector.id);
            }
            Err(error) => {
                self.count_failure(&state);
                state.give_up(collector.id, error.clone());
            }
        }
        if state.unconfirmed.len() > MAX_UNCONFIRMED {
            state.unconfirmed.pop_front();
        }
        drop(state);
        self.announce();
        outcome
    }

    fn fail_to_begin(&self, is_for_keeper: bool, error: &Error) {
        let mut state = self.state();
        self.count_failure(&state);
        if is_for_keeper && matches!(state.suspension, Suspension::Wanted) {
            state.suspension = Suspension::Failed(error.clone());
            drop(state);
            self.0.changed.notify_all();
        }
    }

    /// Asks for a checkpoint that goes to the job's listener or store, and does not wait. Requests
    /// coalesce.
    pub fn trigger(&self) -> Result<()> {
        self.check_has_keeper()?;
        let mut state = self.state();
        state.over.as_deref().map_or(Ok(()), |reason| Err(declined(reason)))?;
        state.triggered = true;
        drop(state);
        self.0.changed.notify_all();
        Ok(())
    }

    /// Says that a checkpoint is stored, on which operators get the completion notice. A task that
    /// has gone gets none; only a job with a listener or a store keeps its tasks for the last
    /// notice.
    ///
    /// The error is `Declined` if that id is unknown, has had its answer, or is older than one
    /// that was confirmed.
    pub fn confirm(&self, checkpoint: u64) -> Result<()> {
        self.answer(checkpoint, |state, index| {
            state.unconfirmed.drain(..=index);
            state.status.confirmed = checkpoint;
            self.meter().confirmed.add(1);
            if state.status.suspending == checkpoint {
                state.over.get_or_insert_with(|| "the job is suspended".to_owned());
            }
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
            self.count_failure(state);
            state.give_up(checkpoint, declined(&format!("the host has aborted {checkpoint}")));
        })
    }

    /// Goes on as after an abort, but tells no operator.
    pub(super) fn leave_open(&self, checkpoint: u64, why: Error) {
        let _ = self.answer(checkpoint, |state, index| {
            state.unconfirmed.remove(index);
            self.count_failure(state);
            state.go_on_without(checkpoint, why);
        });
    }

    fn answer(&self, id: u64, apply: impl FnOnce(&mut State, usize)) -> Result<()> {
        let mut state = self.state();
        let index = state.unconfirmed.binary_search(&id);
        apply(&mut state, index.map_err(|_| declined(&format!("{id} awaits no answer")))?);
        drop(state);
        self.announce();
        Ok(())
    }

    /// A checkpoint that the job's end has cut short is no failure.
    fn count_failure(&self, state: &State) {
        self.meter().failed.add(state.over.is_none().into());
    }

    /// Has a bare timeout say what the checkpoint that is being collected still waits for.
    fn explain(&self, error: Error) -> Error {
        let is_bare = error.kind() == ErrorKind::TimedOut && error.cause().is_none();
        let collecting = self.state().status.collecting.clone().filter(|_| is_bare);
        collecting.map_or(error, |it| match it.awaits_store() {
            true => it.store_is_late(),
            false => self.0.plan.stragglers.timed_out(it.id, it.unfinished()),
        })
    }

    fn check_has_keeper(&self) -> Result<()> {
        let none =
            || Error::new(ErrorKind::WrongState, "the job has no checkpoint listener or store");
        self.0.plan.has_keeper.then_some(()).ok_or_else(none)
    }

    /// Starts a checkpoint, unless another is still being collected or has halted the tasks.
    fn begin(&self, taker: Taker, deadline: Deadline) -> Result<Option<Arc<Collector>>> {
        let (plan, mut state) = (&self.0.plan, self.state());
        if let Some(reason) = &state.over {
            return Err(declined(reason));
        } else if state.status.collecting.is_some() || state.status.suspending != 0 {
            return Ok(None);
        }
        let id = state.last_id.checked_add(1).ok_or_else(|| declined(NO_MORE_IDS))?;
        let streams_until = matches!(taker, Taker::Store { .. }).then_some(deadline);
        let outline = (id, plan.max_parallelism);
        let collector = Collector::new(outline, plan.tasks.len(), &plan.operators, streams_until)?;
        if let Taker::Store { likely_size } = taker {
            collector.expect_size(likely_size);
        }
        state.last_id = id;
        if taker.is_keeper() && matches!(state.suspension, Suspension::Wanted) {
            (state.suspension, state.status.suspending) = (Suspension::Begun(id), id);
        } else if matches!(taker, Taker::HaltingHost) {
            state.status.suspending = id;
        }
        if state.finished == plan.tasks.len() {
            state.first_final.get_or_insert(id);
        }
        Ok(Some(state.status.collecting.insert(collector).clone()))
    }

    fn announce(&self) {
        let (tasks, state) = (&self.0.plan.tasks, self.state());
        tasks.iter().for_each(|task| task.control().set_reprieve(state.status.suspending == 0));
        drop(state);
        tasks.iter().for_each(|task| task.request(Request::Checkpoints));
        self.0.changed.notify_all();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        sync::lock(&self.0.state)
    }
}

/// The side that the job sees.
impl Checkpoints {
    pub(crate) fn new(plan: Plan) -> Self {
        let status = Status { released: !plan.has_keeper, ..Status::default() };
        let state = Mutex::new(State { status, last_id: plan.last_id, ..State::default() });
        Self(Arc::new(Shared { plan, state, changed: Event::default(), meter: Default::default() }))
    }

    pub(super) fn meter(&self) -> &CheckpointMeter {
        &self.0.meter
    }

    /// Waits for news of the job or of its store's thread, and says whether it came in time.
    pub(super) fn wait_until(&self, deadline: Deadline, has_come: impl Fn() -> bool) -> bool {
        self.0.changed.wait_until(deadline, || has_come().then_some(())).is_ok()
    }

    pub(super) fn notify(&self) {
        self.0.changed.notify_all();
    }

    pub(super) fn is_over(&self) -> bool {
        self.state().over.is_some()
    }

    /// Has the keeper take a checkpoint that halts the tasks, and waits until it is confirmed.
    pub(super) fn suspend(&self, deadline: Deadline) -> Result<u64> {
        self.check_has_keeper()?;
        self.0.changed.wait_until(deadline, || {
            let mut state = self.state();
            matches!(state.suspension, Suspension::Unasked)
                .then(|| (state.suspension, state.triggered) = (Suspension::Wanted, true))
        })?;
        self.0.changed.notify_all();
        let waited = self.0.changed.wait_until(deadline, || self.state().suspended());
        let waited = waited.map_err(|kind| self.explain(kind.into()));

        let mut state = self.state();
        // A confirmation that came after the wait had ended counts all the same.
        let outcome = state.suspended().unwrap_or_else(|| waited?);
        if let (Suspension::Begun(_), Err(_)) = (take(&mut state.suspension), &outcome) {
            state.status.suspending = 0;
        }
        drop(state);
        self.announce();
        outcome
    }

    /// Takes the periodic, triggered and final checkpoints for `keeper`, until the job is over.
    pub(super) fn serve(
        &self,
        every: Duration,
        timeout: Duration,
        mut keeper: Keeper,
    ) -> Result<()> {
        let has_finished = || self.state().finished == self.0.plan.tasks.len();
        let is_pressed = || has_finished() || matches!(self.state().suspension, Suspension::Wanted);
        let is_wanted = || {
            let mut state = self.state();
            let wants_final =
                state.finished == self.0.plan.tasks.len() && !state.awaits_word_on_final();
            (take(&mut state.triggered) || wants_final || state.over.is_some()).then_some(())
        };
        loop {
            let on_time = self.0.changed.wait_until(Deadline::after(every), is_wanted).is_err();
            if on_time && self.state().awaits_word_on_final() {
                continue;
            }
            match keeper.wait_until_free(is_pressed) {
                Ok(()) => {}
                Err(_) if self.is_over() => return Ok(()),
                Err(overdue) if has_finished() => return Err(overdue.for_waiter()),
                Err(overdue) => {
                    self.fail_to_begin(true, &overdue);
                    continue;
                }
            }
            let outcome = keeper.take(self, timeout);
            if outcome.is_err() && self.is_over() {
                return Ok(());
            }
            // With no id left, no final checkpoint could ever end the job.
            if self.state().last_id == u64::MAX && outcome.is_err() {
                return Err(declined(NO_MORE_IDS));
            }
            let is_final = self.state().first_final.is_some();
            outcome.transpose().map_or(Ok(()), |taken| keeper.tell(self, taken, is_final))?;
            if is_final {
                self.wait_until(Deadline::after(RETRY), || self.is_over());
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
