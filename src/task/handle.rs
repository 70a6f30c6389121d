//! The handle through which any thread watches, stops and joins a task.

use std::fmt;
use std::time::{Duration, Instant};

use super::state::{TaskLifecycle, TaskState};
use super::{Deployment, Invokable, TaskOptions};
use crate::error::{Error, ErrorKind, Result, abridged};
use crate::mailbox::{Control, Group, Meters, Stats};
use crate::metrics::{Metrics, task_label};
use crate::os::{Deadline, Thread};
use crate::sync::{Arc, Mutex, MutexGuard, Owner, SPINS, lock};
use crate::wait::Event;

/// A handle to a task. Clones are equal, and dropping them all leaves the task running.
#[derive(Clone)]
pub struct Task(Arc<Shared>);

#[derive(Default)]
struct Shared {
    name: String,
    core: Option<usize>,
    lifecycle: TaskLifecycle,
    details: Mutex<Details>,
    /// Notified when it has been introduced or has attached a mailbox, and when it has ended.
    changed: Event,
    thread: Thread,
    own_thread: Owner,
}

/// Locked only for a moment: never around user code, and never by a producer.
#[derive(Default)]
struct Details {
    control: Option<Control>,
    /// Set only before the invokable runs.
    stopper: Option<std::sync::Arc<dyn Fn() + Send + Sync>>,
    /// The invokable has been asked for those two.
    is_introduced: bool,
    /// The group stop that found it with no mailbox, and that any which it attaches joins.
    group: Option<std::sync::Weak<Group>>,
    cause: Option<Error>,
    aborted_at: Option<Instant>,
    is_watched: bool,
    /// What is kept of its mailbox once it has ended.
    last_readings: Option<(std::sync::Arc<Meters>, Stats)>,
}

impl Details {
    fn readings(&self) -> Option<(std::sync::Arc<Meters>, Stats)> {
        let now = self.control.as_ref().map(|control| (control.meters().clone(), control.stats()));
        now.or_else(|| self.last_readings.clone())
    }

    fn mailbox_to_stop(&self) -> Option<Control> {
        self.control.clone().filter(|_| self.stopper.is_none())
    }

    /// Returns the earlier one.
    fn set_control(&mut self, control: Control, task: &str) -> Option<Control> {
        control.name_after(&task_label(task));
        if self.is_watched {
            control.note_activity();
        }
        self.control.replace(control)
    }
}

impl Task {
    /// Starts a task that belongs to no executor. Returns once its thread is pinned and its start
    /// hook has run, or with the error of either.
    pub fn spawn(options: TaskOptions, invokable: impl Invokable) -> Result<Self> {
        Ok(Deployment::new(options)?.start(invokable))
    }

    /// The name from its options.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The core that its thread is pinned to.
    pub fn core(&self) -> Option<usize> {
        self.0.core
    }

    /// Its present state.
    pub fn state(&self) -> TaskState {
        self.lifecycle().load().state()
    }

    /// Whether it has cleaned up and told its listeners, so that a join would not wait.
    pub fn has_ended(&self) -> bool {
        self.lifecycle().load().has_ended()
    }

    /// Why it failed, from the moment that its state is `Failed`.
    pub fn failure(&self) -> Option<Error> {
        self.details().cause.clone()
    }

    /// Asks for a graceful end: the default action is not called again, and every mail whose post
    /// succeeded still runs. Does not wait.
    pub fn stop(&self) {
        self.lifecycle().request_stop();
        self.pass_on_requests(self.details());
    }

    /// Asks for an end at once: the mailbox closes, which ends every wait on it, and queued mail is
    /// released unrun. Does not wait, and does nothing if the outcome is already decided.
    pub fn cancel(&self) {
        self.abort(TaskState::Canceling, None);
    }

    /// Like [`cancel`](Self::cancel), but the task is `Failed` at once, with this cause.
    pub fn fail(&self, cause: Error) {
        self.abort(TaskState::Failed, Some(&cause));
    }

    /// How long ago it was cancelled or failed, if its invokable has still not returned.
    ///
    /// A thread cannot be killed safely, so the host decides what to do about one that stays.
    pub fn ignoring_cancel_for(&self) -> Option<Duration> {
        let aborted_at = self.details().aborted_at?;
        (!self.lifecycle().load().is_cleaned_up()).then(|| aborted_at.elapsed())
    }

    /// The measurements of its mailbox and its chain, which stay after its end. There are none until
    /// its thread has started on an invokable that has a mailbox.
    pub fn metrics(&self) -> Metrics {
        let readings = self.details().readings();
        readings
            .map(|(meters, stats)| meters.read(&task_label(self.name()), &stats))
            .unwrap_or_default()
    }

    /// Waits for the end, and gives the same answer to every caller.
    ///
    /// The error is the task's first failure, whose text names the task, `Cancelled`, `TimedOut` while it is still alive, or
    /// `WrongThread` on its own thread. A failure that is itself of the kind `Cancelled` or
    /// `TimedOut` is wrapped in `Failed`, so that those two answers always mean the same.
    ///
    /// It also waits for the thread's thread-local destructors. If the timeout passes during those,
    /// the task has ended all the same, and the answer is its outcome. On macOS the timeout does not cut them short.
    pub fn join(&self, timeout: Duration) -> Result<()> {
        self.check_not_own_thread()?;
        let (deadline, ended) = (Deadline::after(timeout), || self.has_ended().then_some(()));
        // Even for a caller that is cancelled: after a join, it may free what the task uses.
        if crate::os::uninterrupted(|| self.0.changed.wait_until(deadline, ended)).is_err() {
            return Err(self.still_alive());
        }
        self.0.thread.join(deadline);
        match self.failure() {
            Some(cause) => Err(cause.for_waiter().in_task(self.name())),
            None if self.state() == TaskState::Canceled => Err(ErrorKind::Cancelled.into()),
            None => Ok(()),
        }
    }

    fn still_alive(&self) -> Error {
        match self.ignoring_cancel_for() {
            Some(time) => Error::new(
                ErrorKind::TimedOut,
                format!("task {:?} has ignored cancel for {time:.1?}", abridged(self.name())),
            ),
            None => ErrorKind::TimedOut.into(),
        }
    }

    fn abort(&self, state: TaskState, cause: Option<&Error>) {
        // Under the lock, so that whoever sees `Failed` finds the cause.
        let mut details = self.details();
        if self.lifecycle().advance_to(state) {
            details.cause = cause.cloned();
            details.aborted_at = Some(Instant::now());
            self.pass_on_requests(details);
        }
    }

    /// Tells the mailbox what has been asked of the task. Both a request and [`attach`](Self::attach)
    /// come here after their own write, so whichever takes the lock second sees both.
    fn pass_on_requests(&self, details: MutexGuard<'_, Details>) {
        let (control, stopper) = (details.control.clone(), details.stopper.clone());
        drop(details);
        let now = self.lifecycle().load();
        if now.is_aborted() {
            control.inspect(|control| control.close());
        } else if now.is_stop_requested() {
            match (stopper, control) {
                (Some(stop), _) => stop(),
                (None, Some(control)) => control.stop(),
                (None, None) => {}
            }
        }
    }

    fn details(&self) -> MutexGuard<'_, Details> {
        lock(&self.0.details)
    }
}

/// The side that the task's own thread and its submitter see.
impl Task {
    pub(super) fn new(name: String, core: Option<usize>) -> Self {
        Self(Arc::new(Shared { name, core, ..Shared::default() }))
    }

    pub(super) fn lifecycle(&self) -> &TaskLifecycle {
        &self.0.lifecycle
    }

    pub(super) fn is_own_thread(&self) -> bool {
        self.0.own_thread.is_this_thread()
    }

    /// The mailbox that a stop would finish, once the invokable has had the chance to name one.
    pub(super) fn mailbox_to_stop(&self, deadline: Deadline) -> Result<Option<Control>, ErrorKind> {
        self.0.changed.wait_until(deadline, || {
            let details = self.details();
            (details.is_introduced || self.has_ended()).then(|| details.mailbox_to_stop())
        })
    }

    /// The same, but there is none only once the task has ended.
    pub(super) fn wait_for_mailbox(
        &self,
        deadline: Deadline,
    ) -> Result<Option<Control>, ErrorKind> {
        self.0.changed.wait_until(deadline, || {
            let control = self.details().mailbox_to_stop();
            (control.is_some() || self.has_ended()).then_some(control)
        })
    }

    /// Asks it to stop, but so that a mailbox which it attaches later winds down with `group`.
    pub(super) fn stop_or_join_later(&self, group: &std::sync::Arc<Group>) {
        let mut details = self.details();
        if details.stopper.is_some() {
            drop(details);
            return self.stop();
        }
        details.group.get_or_insert_with(|| std::sync::Arc::downgrade(group));
    }

    /// A group asks that only until it has a mailbox to wind down.
    pub(super) fn is_stop_requested(&self) -> bool {
        self.lifecycle().load().is_stop_requested() || {
            let details = self.details();
            details.group.is_some() && details.control.is_none()
        }
    }

    pub(crate) fn check_not_own_thread(&self) -> Result<()> {
        if !self.is_own_thread() {
            return Ok(());
        }
        let text = format!("task {:?} cannot wait for its own end", abridged(self.name()));
        Err(Error::new(ErrorKind::WrongThread, text))
    }

    /// Takes what the invokable has named for a stop or a cancel to act on.
    pub(super) fn introduce(
        &self,
        stopper: Option<Box<dyn Fn() + Send + Sync>>,
        control: Option<Control>,
    ) {
        let mut details = self.details();
        (details.stopper, details.is_introduced) = (stopper.map(Into::into), true);
        control.map(|control| details.set_control(control, self.name()));
        self.pass_on_requests(details);
        self.0.changed.notify_all();
    }

    pub(super) fn attach(&self, control: Control) {
        let mut details = self.details();
        let _earlier = details.set_control(control.clone(), self.name());
        let group = details.group.as_ref().and_then(std::sync::Weak::upgrade);
        self.pass_on_requests(details);
        if let Some(group) = group {
            group.enrol(&control);
            self.0.changed.notify_all();
        }
    }

    /// Has each mailbox that it is given from now on note what it runs, for a watchdog.
    pub(super) fn note_activity(&self) {
        self.details().is_watched = true;
    }

    pub(super) fn meters(&self) -> Option<std::sync::Arc<Meters>> {
        self.details().control.as_ref().map(|control| control.meters().clone())
    }

    /// Keeps a stop from being reported as a success when it has lost mail.
    pub(super) fn check_stop_was_graceful(&self) -> Result<()> {
        let details = self.details();
        let has_lost_mail = details.stopper.is_none()
            && details.control.as_ref().is_some_and(Control::was_dropped_with_mail);
        let is_stopped = details.group.is_some() || self.lifecycle().load().is_stop_requested();
        if has_lost_mail && is_stopped {
            let text = "the task was stopped, but let go of its mailbox with accepted mail unrun; \
                        run it until it is finished, or shut it down";
            return Err(Error::new(ErrorKind::WrongState, text));
        }
        Ok(())
    }

    pub(super) fn thread(&self) -> &Thread {
        &self.0.thread
    }

    pub(super) fn enter_thread(&self) {
        self.0.own_thread.take_over();
    }

    /// Lets go of the mailbox and wakes joiners.
    pub(super) fn end(&self) {
        let mut details = self.details();
        // To a model, reading the counters would add only schedules.
        details.last_readings = SPINS.then(|| details.readings()).flatten();
        let _hooks = (details.control.take(), details.stopper.take());
        drop(details);
        self.lifecycle().end();
        self.0.changed.notify_all();
    }
}

impl PartialEq for Task {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Task {}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Task({:?}, {})", self.name(), self.state())
    }
}
