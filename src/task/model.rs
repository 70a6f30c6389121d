//! Parts of a task's life that are small enough for a model to search.

use super::deployment::Reserved;
use super::{Environment, Executor, Invokable, Task, TaskOptions};
use crate::error::Result;

/// The first half of [`stop_together`](super::stop_together).
pub fn wind_down(tasks: &[Task]) -> Result<()> {
    super::group::wind_down(&mut Vec::from_iter(tasks), crate::os::Deadline::NEVER)
}

/// A task that holds its slot, and waits to be run.
pub struct Threadless(Reserved, TaskOptions);

impl Threadless {
    /// Takes a slot, as [`Executor::deploy`] does before it starts a thread.
    pub fn reserve(executor: &Executor, mut options: TaskOptions) -> Result<Self> {
        let reserved = executor.reserve(std::slice::from_mut(&mut options))?.remove(0);
        Ok(Self(reserved, options))
    }

    /// The task.
    pub fn task(&self) -> &Task {
        self.0.task()
    }

    /// Does on the calling thread what the task's own would.
    pub fn run(self, invokable: impl Invokable) {
        let task = self.0.begin_deploying();
        self.0.hand_over();
        Environment::run(task.clone(), self.1.listeners, Box::new(invokable));
        task.end();
    }
}
