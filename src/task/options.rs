//! How a task's thread is started and watched.

use std::fmt;

use super::{Task, TaskState, Watchdog};
use crate::error::{Error, Result, abridged};
use crate::os::{SignalMask, cores};

pub(super) type StartHook = Box<dyn FnOnce() -> Result<()> + Send>;
pub(super) type StateListener = Box<dyn FnMut(&Task, TaskState) + Send>;

/// The options of one task.
#[must_use]
pub struct TaskOptions {
    pub(super) name: String,
    pub(super) core: Option<usize>,
    pub(super) stack_size: usize,
    pub(super) signal_mask: Option<Result<SignalMask>>,
    pub(super) start_hook: Option<StartHook>,
    pub(super) listeners: Vec<StateListener>,
    pub(super) watchdog: Option<Watchdog>,
}

impl TaskOptions {
    /// The stack of a task that asks for no other: what a C thread usually gets.
    pub const DEFAULT_STACK_SIZE: usize = 8 << 20;
    /// The smallest stack that a task may ask for.
    pub const MIN_STACK_SIZE: usize = 64 << 10;
    /// The largest stack that a task may ask for.
    pub const MAX_STACK_SIZE: usize = 1 << 30;

    /// An unpinned task. Its thread has the same name, of which Linux keeps 15 bytes.
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            core: None,
            stack_size: Self::DEFAULT_STACK_SIZE,
            signal_mask: None,
            start_hook: None,
            listeners: Vec::new(),
            watchdog: None,
        }
    }

    /// Pins the thread to a core before any user code runs on it.
    pub fn core(self, core: impl Into<Option<usize>>) -> Self {
        Self { core: core.into(), ..self }
    }

    /// Sets the size of the thread's stack, in bytes. Room for thread-local variables and for the
    /// library's own frames is added to it.
    pub fn stack_size(self, stack_size: usize) -> Self {
        Self { stack_size, ..self }
    }

    /// Has the thread block exactly these signals. A child process that it starts inherits them.
    ///
    /// By default it blocks what the starting thread does, and every other signal except those of
    /// its own faults and a profiler's `SIGPROF` and `SIGVTALRM`. On Windows, naming any is `Unsupported`.
    pub fn blocked_signals(self, signals: impl IntoIterator<Item = i32>) -> Self {
        Self { signal_mask: Some(SignalMask::of(signals)), ..self }
    }

    /// Runs `hook` on the thread once it is pinned, for instance to set a real-time priority or a
    /// NUMA policy. If it fails, the task does not start and the submitter gets the error.
    pub fn on_start(self, hook: impl FnOnce() -> Result<()> + Send + 'static) -> Self {
        Self { start_hook: Some(Box::new(hook)), ..self }
    }

    /// Adds a listener, which hears each state from `Deploying` on, once and in order.
    ///
    /// It runs on the task's thread with no lock held, so it may cancel any task or submit another.
    /// A change made by another thread is therefore heard only when the task notices it. The last
    /// state is heard before [`Task::join`] returns. A task that never starts tells nothing.
    pub fn on_state(mut self, listener: impl FnMut(&Task, TaskState) + Send + 'static) -> Self {
        self.listeners.push(Box::new(listener));
        self
    }

    /// Has `watchdog` look at the task from its start to its end.
    pub fn watchdog(self, watchdog: &Watchdog) -> Self {
        Self { watchdog: Some(watchdog.clone()), ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        let (name, stack_size) = (abridged(&self.name), &self.stack_size);
        if self.name.contains('\0') {
            return Err(Error::invalid(format!("the task name {name:?} contains a NUL byte")));
        }
        let stack_sizes = Self::MIN_STACK_SIZE..=Self::MAX_STACK_SIZE;
        if !stack_sizes.contains(stack_size) {
            return Err(Error::invalid(format!(
                "task {name:?}: a stack of {stack_size} bytes is outside {stack_sizes:?}"
            )));
        }
        if let Some(Err(cause)) = &self.signal_mask {
            return Err(cause.clone());
        }
        self.core.map_or(Ok(()), cores::check_core)
    }
}

impl Default for TaskOptions {
    fn default() -> Self {
        Self::named("corepost")
    }
}

impl fmt::Debug for TaskOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskOptions")
            .field("name", &self.name)
            .field("core", &self.core)
            .field("stack_size", &self.stack_size)
            .finish_non_exhaustive()
    }
}
