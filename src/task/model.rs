//! A task without a thread of its own, which is small enough for a model to try every interleaving.

use super::deployment::Reserved;
use super::{Environment, Executor, Invokable, Task, TaskOptions};
use crate::error::Result;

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
