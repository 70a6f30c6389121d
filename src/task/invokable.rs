//! The work that a task runs, and what that work can ask of its task.

use std::cell::{Cell, RefCell};

use super::options::StateListener;
use super::{Task, TaskState};
use crate::error::{Error, Outcome, Result, catch};
use crate::mailbox::Control;

/// What a task's thread runs.
pub trait Invokable: Send + 'static {
    /// The mailbox that a cancel closes and a stop finishes. Without one, the invokable has to poll
    /// [`Environment::is_cancelled`], or [`attach`](Environment::attach) one later.
    fn control(&self) -> Option<Control> {
        None
    }

    /// What a stop calls in place of finishing the mailbox, for an invokable that needs its loop in
    /// order to end well. It runs on any thread, perhaps more than once, and must not wait.
    fn stopper(&self) -> Option<Box<dyn Fn() + Send + Sync>> {
        None
    }

    /// Does the work and cleans up. It is called exactly once on a task that has started, even if
    /// the task was cancelled first.
    fn invoke(self: Box<Self>, env: &Environment) -> Result<()>;
}

impl Invokable for Box<dyn Invokable> {
    fn control(&self) -> Option<Control> {
        (**self).control()
    }

    fn stopper(&self) -> Option<Box<dyn Fn() + Send + Sync>> {
        (**self).stopper()
    }

    fn invoke(self: Box<Self>, env: &Environment) -> Result<()> {
        (*self).invoke(env)
    }
}

/// An invokable that counts as running from the start, and is nothing but `body`.
pub fn from_fn<R: Outcome>(
    body: impl FnOnce(&Environment) -> R + Send + 'static,
) -> impl Invokable {
    struct FromFn<F>(F);

    impl<R: Outcome, F: FnOnce(&Environment) -> R + Send + 'static> Invokable for FromFn<F> {
        fn invoke(self: Box<Self>, env: &Environment) -> Result<()> {
            env.running();
            (self.0)(env).into_result()
        }
    }

    FromFn(body)
}

/// An invokable's view of its task. It stays on the task's thread.
pub struct Environment {
    task: Task,
    listeners: RefCell<Vec<StateListener>>,
    told: Cell<TaskState>,
}

impl Environment {
    /// The task.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// Reports that initialization is over.
    pub fn running(&self) {
        self.advance_to(TaskState::Running);
    }

    /// Whether the task has been cancelled or has failed, and so should end at once.
    pub fn is_cancelled(&self) -> bool {
        self.task.lifecycle().load().is_aborted()
    }

    /// Whether the task has been asked to stop gracefully.
    pub fn is_stop_requested(&self) -> bool {
        self.task.is_stop_requested()
    }

    /// Fails the task and tells the listeners now, ahead of its clean-up. Only the first cause
    /// counts, and none does after a cancel.
    pub fn fail(&self, cause: Error) {
        self.task.fail(cause);
        self.tell_listeners();
    }

    /// Sends cancel and stop to this mailbox from now on, including one that has already come.
    ///
    /// A cancel closes it. After a stop, its loop refuses posts, runs every accepted mail, and returns
    /// [`Exit::Finished`](crate::mailbox::Exit::Finished). If the invokable drops the mailbox before
    /// that mail has run, the task fails.
    pub fn attach(&self, control: Control) {
        self.task.attach(control);
    }

    /// Runs the whole life of a started task, up to the moment before joiners are woken.
    pub(super) fn run(task: Task, listeners: Vec<StateListener>, invokable: Box<dyn Invokable>) {
        let env = Self { task, listeners: listeners.into(), told: TaskState::Created.into() };
        env.advance_to(TaskState::Initializing);
        env.guard(|| {
            env.task.introduce(invokable.stopper(), invokable.control());
            invokable.invoke(&env)?;
            env.task.check_stop_was_graceful()
        });
        env.task.lifecycle().clean_up();
        env.tell_listeners();
        for listener in env.listeners.take() {
            env.guard(|| drop(listener));
        }
    }

    fn advance_to(&self, state: TaskState) {
        self.task.lifecycle().advance_to(state);
        self.tell_listeners();
    }

    fn tell_listeners(&self) {
        while let Some(state) = self.task.lifecycle().load().after(self.told.get()) {
            self.told.set(state);
            for listener in self.listeners.borrow_mut().iter_mut() {
                self.guard(|| listener(&self.task, state));
            }
        }
    }

    /// Runs user code, and fails the task if that fails or panics.
    fn guard<R: Outcome>(&self, body: impl FnOnce() -> R) {
        if let Err(cause) = catch(body) {
            // A cause that comes second is dropped, and its destructor is user code too.
            let _ = catch(|| self.task.fail(cause));
        }
    }
}
