//! An executor's slots: which task holds each, and how a task's slot is chosen.

use std::collections::VecDeque;

use super::deployment::Reserved;
use super::{Executor, Task, TaskOptions};
use crate::error::{Error, ErrorKind, Result, abridged};
use crate::os::cores::check_core;
use crate::os::{MEMORY_MARGIN, check_available};

/// More than a task's record and its place in each list take, before it has a thread.
const BYTES_PER_TASK: usize = 1024;

pub(super) struct TaskSlots {
    slots: Vec<TaskSlot>,
    is_shut_down: bool,
}

struct TaskSlot {
    core: Option<usize>,
    last_task: Option<Task>,
}

impl TaskSlot {
    fn live_task(&self) -> Option<&Task> {
        self.last_task.as_ref().filter(|task| !task.lifecycle().load().is_cleaned_up())
    }
}

impl TaskSlots {
    pub fn new(cores: impl IntoIterator<Item = Option<usize>>) -> Result<Self> {
        const MOST: usize = Executor::MAX_SLOTS;
        let mut slots = Vec::new();
        for core in cores.into_iter().take(MOST + 1) {
            slots.try_reserve(1).map_err(|_| ErrorKind::OutOfMemory)?;
            slots.push(TaskSlot { core, last_task: None });
        }
        if !(1..=MOST).contains(&slots.len()) {
            return Err(Error::invalid(format!("an executor has 1 to {MOST} slots")));
        }
        slots.iter().filter_map(|slot| slot.core).try_for_each(check_core)?;
        Ok(Self { slots, is_shut_down: false })
    }

    pub fn count(&self) -> usize {
        self.slots.len()
    }

    pub fn live_tasks(&self) -> impl Iterator<Item = &Task> {
        self.slots.iter().filter_map(TaskSlot::live_task)
    }

    /// The numbers of the slots that hold no task.
    pub fn free(&self) -> impl Iterator<Item = usize> {
        (0..self.slots.len()).filter(|&slot| self.slots[slot].live_task().is_none())
    }

    /// Refuses tasks from now on, and returns the last task of each slot.
    pub fn shut_down(&mut self) -> Result<Vec<Task>> {
        let tasks: Vec<_> = self.slots.iter().filter_map(|slot| slot.last_task.clone()).collect();
        tasks.iter().try_for_each(Task::check_not_own_thread)?;
        self.is_shut_down = true;
        Ok(tasks)
    }

    /// Gives each of the tasks a slot, and moves its name out of its options; or changes nothing.
    pub fn reserve(&mut self, tasks: &mut [TaskOptions]) -> Result<Vec<Reserved>> {
        if self.is_shut_down {
            return Err(Error::new(ErrorKind::Closed, "the executor has been shut down"));
        }
        let chosen = self.choose(tasks)?;
        let occupy = |(index, options): (usize, &mut TaskOptions)| {
            let slot = &mut self.slots[index];
            let task = Task::new(std::mem::take(&mut options.name), options.core.or(slot.core));
            slot.last_task = Some(task.clone());
            Reserved::new(task)
        };
        Ok(chosen.into_iter().zip(tasks).map(occupy).collect())
    }

    fn choose(&self, tasks: &[TaskOptions]) -> Result<Vec<usize>> {
        let no_slot = |text: String| Error::new(ErrorKind::NoFreeSlot, text);
        let mut free = VecDeque::new();
        free.try_reserve_exact(self.count()).map_err(|_| ErrorKind::OutOfMemory)?;
        free.extend(self.free());
        if free.len() < tasks.len() {
            let (needed, free, all) = (tasks.len(), free.len(), self.count());
            return Err(no_slot(format!("{needed} needed, but {free} of {all} slots are free")));
        }
        check_available(MEMORY_MARGIN + tasks.len() * BYTES_PER_TASK)?;
        // Tasks that name a core choose first, since the others can take any slot that is left.
        let mut turns: Vec<_> = tasks.iter().enumerate().collect();
        turns.sort_by_key(|(_, task)| task.core.is_none());
        let mut chosen = vec![0; tasks.len()];
        for (index, TaskOptions { name, core, .. }) in turns {
            let tied_to = |core| free.iter().position(|&slot| self.slots[slot].core == core);
            let place = match *core {
                Some(core) => tied_to(Some(core)).or_else(|| tied_to(None)).ok_or_else(|| {
                    let name = abridged(name);
                    no_slot(format!("task {name:?} needs core {core}, which no free slot allows"))
                })?,
                None => 0,
            };
            chosen[index] = free.remove(place).expect("there is a free slot for each task");
        }
        Ok(chosen)
    }
}
