//! Starting a task in two steps: everything that can fail, and then the invokable.

use std::time::Duration;

use super::options::StartHook;
use super::{Environment, Invokable, Task, TaskOptions, TaskState};
use crate::error::{Error, Result, abridged, catch};
use crate::os::{Deadline, SignalMask, cores};
use crate::sync::{self, Arc, Mutex};
use crate::wait::Event;

/// A task whose thread is pinned, has run its start hook, and waits for an invokable.
///
/// Starting it cannot fail, which lets several tasks start together or not at all. Dropping it
/// instead cancels the task and waits for the thread to go.
#[must_use]
pub struct Deployment {
    task: Task,
    /// Gone once it is used.
    to_thread: Option<Arc<InvokableHandoff>>,
}

/// Takes the invokable to the thread, or `None` to make it give up.
type InvokableHandoff = Handoff<Option<Box<dyn Invokable>>>;

impl Deployment {
    /// Deploys a task that belongs to no executor.
    pub fn new(mut options: TaskOptions) -> Result<Self> {
        options.check()?;
        Reserved::new(Task::new(std::mem::take(&mut options.name), options.core)).deploy(options)
    }

    /// The task, which can already be cancelled or stopped.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// Runs `invokable` on the task's thread.
    pub fn start(mut self, invokable: impl Invokable) -> Task {
        if let Some(to_thread) = self.to_thread.take() {
            to_thread.put(Some(Box::new(invokable)));
        }
        self.task.clone()
    }
}

impl Drop for Deployment {
    fn drop(&mut self) {
        if let Some(to_thread) = self.to_thread.take() {
            self.task.cancel();
            to_thread.put(None);
            let _ = self.task.join(Duration::MAX);
        }
    }
}

/// A task that has no thread yet. Dropping it ends the task, and so frees its slot.
pub(super) struct Reserved(Option<Task>);

impl Reserved {
    pub fn new(task: Task) -> Self {
        Self(Some(task))
    }

    pub fn task(&self) -> &Task {
        self.0.as_ref().expect("only `hand_over` takes the task")
    }

    pub fn begin_deploying(&self) -> Task {
        self.task().lifecycle().advance_to(TaskState::Deploying);
        self.task().clone()
    }

    /// Leaves it to the task's thread to end the task.
    pub fn hand_over(mut self) {
        self.0 = None;
    }

    /// Starts the thread, and waits to hear whether its pin and start hook worked.
    pub fn deploy(self, options: TaskOptions) -> Result<Deployment> {
        let TaskOptions { stack_size, signal_mask, start_hook, listeners, watchdog, .. } = options;
        let signal_mask = signal_mask.transpose()?;
        let task = self.begin_deploying();
        let (from_thread, to_thread) = (Handoff::new(), Handoff::new());

        let body = {
            let (task, from_thread, to_thread) =
                (task.clone(), from_thread.clone(), to_thread.clone());
            move || {
                task.enter_thread();
                from_thread
                    .put(Error::catch(|| prepare_thread(task.core(), signal_mask, start_hook)));
                match to_thread.take() {
                    Some(invokable) => {
                        let _watched = watchdog.map(|watchdog| watchdog.watch(&task));
                        Environment::run(task.clone(), listeners, invokable);
                    }
                    None => {
                        let _ = catch(|| drop(listeners));
                        task.lifecycle().clean_up();
                    }
                }
                task.end();
            }
        };
        task.thread().start(abridged(task.name()), stack_size, body)?;
        self.hand_over();

        let deployment = Deployment { task, to_thread: Some(to_thread) };
        from_thread.take().inspect_err(|cause| deployment.task.fail(cause.clone()))?;
        Ok(deployment)
    }
}

impl Drop for Reserved {
    fn drop(&mut self) {
        if let Some(task) = &self.0 {
            task.cancel();
            task.lifecycle().clean_up();
            task.end();
        }
    }
}

fn prepare_thread(
    core: Option<usize>,
    signal_mask: Option<SignalMask>,
    hook: Option<StartHook>,
) -> Result<()> {
    core.map_or_else(cores::unpin, cores::pin_current_thread)?;
    signal_mask.inspect(SignalMask::apply);
    hook.map_or(Ok(()), |hook| hook())
}

/// One value on its way from one thread to another.
struct Handoff<T> {
    value: Mutex<Option<T>>,
    filled: Event,
}

impl<T> Handoff<T> {
    fn new() -> Arc<Self> {
        Arc::new(Self { value: Mutex::new(None), filled: Event::default() })
    }

    fn put(&self, value: T) {
        *sync::lock(&self.value) = Some(value);
        self.filled.notify_all();
    }

    fn take(&self) -> T {
        let value = || sync::lock(&self.value).take();
        crate::os::uninterrupted(|| self.filled.wait_until(Deadline::NEVER, value))
            .expect("a wait with no deadline ends with a value")
    }
}
