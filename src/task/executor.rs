//! A fixed set of slots, and the tasks that hold them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Duration;

use super::deployment::Reserved;
use super::slots::TaskSlots;
use super::{Deployment, Invokable, Task, TaskOptions};
use crate::error::{Error, ErrorKind, Result, abridged};
use crate::os::Deadline;
use crate::sync::{self, Mutex};

type Factory = std::sync::Arc<dyn Fn(&[u8]) -> Result<Box<dyn Invokable>> + Send + Sync>;

/// Flink's `TaskExecutor`: it gives each task a slot, and the slot's core if it has one.
///
/// A slot is free again as soon as its task has cleaned up. Any thread may use the executor.
/// Dropping it leaves its tasks running; [`shutdown`](Self::shutdown) ends them.
pub struct Executor {
    slots: Mutex<TaskSlots>,
    factories: Mutex<BTreeMap<String, Factory>>,
}

impl Executor {
    /// The most slots that an executor may have.
    pub const MAX_SLOTS: usize = 1 << 16;

    /// An executor with one slot for each item: tied to that core, or to none.
    pub fn new(cores: impl IntoIterator<Item = Option<usize>>) -> Result<Self> {
        Ok(Self { slots: Mutex::new(TaskSlots::new(cores)?), factories: Mutex::default() })
    }

    /// An executor whose slots are tied to no core.
    pub fn unpinned(slots: usize) -> Result<Self> {
        Self::new(std::iter::repeat_n(None, slots))
    }

    /// Starts a task in the first free slot. A task whose options name a core takes a slot tied to
    /// that core or, failing that, one tied to none.
    pub fn submit(&self, options: TaskOptions, invokable: impl Invokable) -> Result<Task> {
        Ok(self.deploy(options)?.start(invokable))
    }

    /// The half of [`submit`](Self::submit) that can fail.
    pub fn deploy(&self, options: TaskOptions) -> Result<Deployment> {
        Ok(self.deploy_all(vec![options])?.remove(0))
    }

    /// Deploys all the tasks or, if one has no slot or its pin or start hook fails, none. It gives the
    /// handles of all the tasks before any of them runs.
    pub fn deploy_all(&self, mut options: Vec<TaskOptions>) -> Result<Vec<Deployment>> {
        let reserved = self.reserve(&mut options)?;
        reserved.into_iter().zip(options).map(|(task, options)| task.deploy(options)).collect()
    }

    pub(super) fn reserve(&self, options: &mut [TaskOptions]) -> Result<Vec<Reserved>> {
        options.iter().try_for_each(TaskOptions::check)?;
        sync::lock(&self.slots).reserve(options)
    }

    /// Registers a way to make an invokable from an argument, under a name that is not yet taken.
    pub fn register<I: Invokable>(
        &self,
        name: impl Into<String>,
        factory: impl Fn(&[u8]) -> Result<I> + Send + Sync + 'static,
    ) -> Result<()> {
        match sync::lock(&self.factories).entry(name.into()) {
            Entry::Occupied(taken) => Err(Error::invalid(format!(
                "invokable {:?} is already registered",
                abridged(taken.key())
            ))),
            Entry::Vacant(free) => {
                free.insert(std::sync::Arc::new(move |argument| Ok(Box::new(factory(argument)?))));
                Ok(())
            }
        }
    }

    /// Makes the invokable that is registered as `name`. Its factory runs on this thread.
    pub(crate) fn instantiate(&self, name: &str, argument: &[u8]) -> Result<Box<dyn Invokable>> {
        let factory = sync::lock(&self.factories).get(name).cloned().ok_or_else(|| {
            Error::new(
                ErrorKind::NotFound,
                format!("no invokable is registered as {:?}", abridged(name)),
            )
        })?;
        Error::catch(|| factory(argument))
    }

    /// Submits the invokable that is registered as `name`.
    pub fn submit_named(&self, options: TaskOptions, name: &str, argument: &[u8]) -> Result<Task> {
        self.submit(options, self.instantiate(name, argument)?)
    }

    /// How many slots it has.
    pub fn slots(&self) -> usize {
        sync::lock(&self.slots).count()
    }

    /// How many slots hold no task.
    pub fn free_slots(&self) -> usize {
        sync::lock(&self.slots).free().count()
    }

    /// The tasks that hold a slot, in the order of the slots.
    pub fn tasks(&self) -> Vec<Task> {
        sync::lock(&self.slots).live_tasks().cloned().collect()
    }

    /// The tasks that have ignored a cancel for `grace` or longer.
    pub fn stuck_tasks(&self, grace: Duration) -> Vec<Task> {
        let mut tasks = self.tasks();
        tasks.retain(|task| task.ignoring_cancel_for().is_some_and(|time| time >= grace));
        tasks
    }

    /// Refuses further tasks, cancels those it has, and waits for them to end.
    ///
    /// The error is `TimedOut`, naming a task that is still alive, or `WrongThread` on the thread of
    /// one of its tasks. How each task ended is for [`Task::join`] to say.
    pub fn shutdown(&self, timeout: Duration) -> Result<()> {
        let deadline = Deadline::after(timeout);
        let tasks = sync::lock(&self.slots).shut_down()?;
        tasks.iter().for_each(Task::cancel);
        tasks.iter().try_for_each(|task| match task.join(deadline.remaining()) {
            Err(alive) if alive.kind() == ErrorKind::TimedOut => Err(alive),
            _ => Ok(()),
        })
    }
}
