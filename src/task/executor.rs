//! A fixed set of slots, and the tasks that hold them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::{Duration, Instant};

use super::deployment::Reserved;
use super::{Deployment, Invokable, Task, TaskOptions};
use crate::error::{Error, ErrorKind, Result};
use crate::os::cores::check_core;
use crate::sync::{self, Mutex};

type Factory = std::sync::Arc<dyn Fn(&[u8]) -> Result<Box<dyn Invokable>> + Send + Sync>;

/// Flink's `TaskExecutor`: it gives each task a slot, and the slot's core if it has one.
///
/// A slot is free again as soon as its task has cleaned up. Any thread may use the executor.
/// Dropping it leaves its tasks running; [`shutdown`](Self::shutdown) ends them.
pub struct Executor {
    table: Mutex<Table>,
    factories: Mutex<BTreeMap<String, Factory>>,
}

struct Table {
    slots: Vec<Slot>,
    is_shut_down: bool,
}

struct Slot {
    core: Option<usize>,
    last_task: Option<Task>,
}

impl Slot {
    fn live_task(&self) -> Option<&Task> {
        self.last_task.as_ref().filter(|task| !task.lifecycle().load().is_cleaned_up())
    }
}

impl Executor {
    /// The most slots that an executor may have.
    pub const MAX_SLOTS: usize = 1 << 16;

    /// An executor with one slot for each item: tied to that core, or to none.
    pub fn new(cores: impl IntoIterator<Item = Option<usize>>) -> Result<Self> {
        let slot = |core| Slot { core, last_task: None };
        let slots: Vec<_> = cores.into_iter().take(Self::MAX_SLOTS + 1).map(slot).collect();
        if !(1..=Self::MAX_SLOTS).contains(&slots.len()) {
            return Err(Error::invalid(format!("an executor has 1 to {} slots", Self::MAX_SLOTS)));
        }
        slots.iter().filter_map(|slot| slot.core).try_for_each(check_core)?;
        let table = Mutex::new(Table { slots, is_shut_down: false });
        Ok(Self { table, factories: Mutex::default() })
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

    /// Starts all the tasks or, if one has no slot or its pin or start hook fails, none.
    pub fn submit_all<I: Invokable>(
        &self,
        tasks: impl IntoIterator<Item = (TaskOptions, I)>,
    ) -> Result<Vec<Task>> {
        let (options, invokables): (Vec<_>, Vec<_>) = tasks.into_iter().unzip();
        let deployments = self.deploy_all(options)?.into_iter().zip(invokables);
        Ok(deployments.map(|(deployment, invokable)| deployment.start(invokable)).collect())
    }

    /// The half of [`submit`](Self::submit) that can fail.
    pub fn deploy(&self, options: TaskOptions) -> Result<Deployment> {
        Ok(self.deploy_all(vec![options])?.remove(0))
    }

    /// The half of [`submit_all`](Self::submit_all) that can fail. It gives the handles of all the
    /// tasks before any of them runs.
    pub fn deploy_all(&self, options: Vec<TaskOptions>) -> Result<Vec<Deployment>> {
        options.iter().try_for_each(TaskOptions::check)?;
        let reserved = sync::lock(&self.table).reserve(&options)?;
        reserved.into_iter().zip(options).map(|(task, options)| task.deploy(options)).collect()
    }

    /// Registers a way to make an invokable from an argument, under a name that is not yet taken.
    pub fn register<I: Invokable>(
        &self,
        name: impl Into<String>,
        factory: impl Fn(&[u8]) -> Result<I> + Send + Sync + 'static,
    ) -> Result<()> {
        match sync::lock(&self.factories).entry(name.into()) {
            Entry::Occupied(taken) => {
                Err(Error::invalid(format!("invokable {:?} is already registered", taken.key())))
            }
            Entry::Vacant(free) => {
                free.insert(std::sync::Arc::new(move |argument| Ok(Box::new(factory(argument)?))));
                Ok(())
            }
        }
    }

    /// Makes the invokable that is registered as `name`. Its factory runs on this thread.
    pub fn instantiate(&self, name: &str, argument: &[u8]) -> Result<Box<dyn Invokable>> {
        let factory = sync::lock(&self.factories).get(name).cloned().ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("no invokable is registered as {name:?}"))
        })?;
        Error::catch(|| factory(argument))
    }

    /// Submits the invokable that is registered as `name`.
    pub fn submit_named(&self, options: TaskOptions, name: &str, argument: &[u8]) -> Result<Task> {
        self.submit(options, self.instantiate(name, argument)?)
    }

    /// How many slots it has.
    pub fn slots(&self) -> usize {
        sync::lock(&self.table).slots.len()
    }

    /// How many slots hold no task.
    pub fn free_slots(&self) -> usize {
        sync::lock(&self.table).free().len()
    }

    /// The tasks that hold a slot, in the order of the slots.
    pub fn tasks(&self) -> Vec<Task> {
        sync::lock(&self.table).slots.iter().filter_map(Slot::live_task).cloned().collect()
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
        let started = Instant::now();
        let tasks = sync::lock(&self.table).shut_down()?;
        tasks.iter().for_each(Task::cancel);
        tasks.iter().try_for_each(|task| {
            match task.join(timeout.saturating_sub(started.elapsed())) {
                Err(alive) if alive.kind() == ErrorKind::TimedOut => Err(alive),
                _ => Ok(()),
            }
        })
    }
}

impl Table {
    fn free(&self) -> Vec<usize> {
        (0..self.slots.len()).filter(|&slot| self.slots[slot].live_task().is_none()).collect()
    }

    fn shut_down(&mut self) -> Result<Vec<Task>> {
        let tasks: Vec<_> = self.slots.iter().filter_map(|slot| slot.last_task.clone()).collect();
        tasks.iter().try_for_each(Task::check_not_own_thread)?;
        self.is_shut_down = true;
        Ok(tasks)
    }

    /// Gives each of the tasks a slot, or changes nothing.
    fn reserve(&mut self, tasks: &[TaskOptions]) -> Result<Vec<Reserved>> {
        if self.is_shut_down {
            return Err(Error::new(ErrorKind::Closed, "the executor has been shut down"));
        }
        let chosen = self.choose_slots(tasks)?;
        let occupy = |(index, options): (usize, &TaskOptions)| {
            let slot = &mut self.slots[index];
            slot.last_task = Some(Task::new(&options.name, options.core.or(slot.core)));
            Reserved(slot.last_task.clone())
        };
        Ok(chosen.into_iter().zip(tasks).map(occupy).collect())
    }

    fn choose_slots(&self, tasks: &[TaskOptions]) -> Result<Vec<usize>> {
        let no_slot = |text: String| Error::new(ErrorKind::NoFreeSlot, text);
        let mut free = self.free();
        if free.len() < tasks.len() {
            let (needed, free, all) = (tasks.len(), free.len(), self.slots.len());
            return Err(no_slot(format!("{needed} needed, but {free} of {all} slots are free")));
        }
        // Tasks that name a core choose first, since the others can take any slot that is left.
        let mut turns: Vec<_> = tasks.iter().enumerate().collect();
        turns.sort_by_key(|(_, task)| task.core.is_none());
        let mut chosen = vec![0; tasks.len()];
        for (index, TaskOptions { name, core, .. }) in turns {
            let tied_to = |core| free.iter().position(|&slot| self.slots[slot].core == core);
            let place = match *core {
                Some(core) => tied_to(Some(core)).or_else(|| tied_to(None)).ok_or_else(|| {
                    no_slot(format!("task {name:?} needs core {core}, which no free slot allows"))
                })?,
                None => 0,
            };
            chosen[index] = free.remove(place);
        }
        Ok(chosen)
    }
}
