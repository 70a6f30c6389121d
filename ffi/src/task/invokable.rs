//! A task that is one C function.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use corepost::internal::observer::Share;
use corepost::task::{Environment, Invokable, Task};
use corepost::{Error, ErrorKind, Result};

use crate::arguments::required;
use crate::callback::{Given, UserData, corepost_release_fn};
use crate::context::Restore;
use crate::mailbox::corepost_control;
use crate::status::{corepost_status, create, guard, guard_value, outcome};
use crate::task::{corepost_executor, corepost_task, corepost_task_options, deploy};

/// The whole work of a task, on its thread. It is called once, even if the task was cancelled first.
/// `task` is borrowed. The argument is that of corepost_executor_submit(), and otherwise empty.
pub type corepost_invoke_fn = Option<
    extern "C" fn(
        task: &corepost_task,
        user: *mut c_void,
        argument: *const c_void,
        size: usize,
    ) -> corepost_status,
>;

thread_local! {
    /// Set while this thread's invoke function has control.
    static ENVIRONMENT: Cell<Option<NonNull<Environment>>> = const { Cell::new(None) };
}

/// A C function as a task's work.
pub(crate) struct Function {
    pub invoke: Given<corepost_invoke_fn>,
    pub user: Share<UserData>,
    pub argument: Vec<u8>,
}

impl Function {
    /// The pointer stays the caller's until `user` accepts it.
    pub fn new(invoke: corepost_invoke_fn, user: *mut c_void) -> Result<Self> {
        let (invoke, user) = (required(invoke, "invoke")?, UserData::shared(user));
        Ok(Self { invoke, user, argument: Vec::new() })
    }
}

impl Invokable for Function {
    fn invoke(self: Box<Self>, env: &Environment) -> Result<()> {
        let (task, argument) = (corepost_task::borrowed(env.task()), &self.argument);
        ENVIRONMENT.set(Some(env.into()));
        let status =
            (self.invoke)(&task, self.user.get(), argument.as_ptr().cast(), argument.len());
        ENVIRONMENT.set(None);
        outcome(status).inspect_err(|cause| env.fail(cause.clone()))
    }
}

/// Runs `body`, if the caller is the invoke function of `task`.
pub(crate) fn with_environment<T>(task: &Task, body: impl FnOnce(&Environment) -> T) -> Option<T> {
    ENVIRONMENT.with(|slot| {
        // It is taken, so that a listener that `body` calls cannot come back in.
        let taken = Restore(slot, slot.take());
        // SAFETY: `invoke` is further up the stack, and has borrowed the environment.
        let env = unsafe { taken.1?.as_ref() };
        (env.task() == task).then(|| body(env))
    })
}

fn in_invoke<T>(task: Option<&corepost_task>, body: impl FnOnce(&Environment) -> T) -> Result<T> {
    with_environment(&required(task, "task")?.task, body).ok_or_else(|| {
        Error::new(ErrorKind::WrongThread, "only the task's invoke function may make this call")
    })
}

/// Starts a task that runs `invoke`, and then releases `user` on its thread. With an `executor` it
/// takes a slot there; that and `options` may be NULL. Waits for the thread's pin and start hook.
/// Any thread.
///
/// Errors: NO_FREE_SLOT; CLOSED if the executor is shut down; INVALID_ARGUMENT if the kernel refuses
/// the core; the start hook's; OUT_OF_MEMORY; SYSTEM.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_task_spawn(
    executor: Option<&corepost_executor>,
    options: *const corepost_task_options,
    invoke: corepost_invoke_fn,
    user: *mut c_void,
    release: corepost_release_fn,
    task: Option<&mut MaybeUninit<*mut corepost_task>>,
) -> corepost_status {
    create(task, || {
        let function = Function::new(invoke, user)?;
        // SAFETY: the caller lends the options.
        let deployment = unsafe { deploy(executor, options)? };
        function.user.accept(release);
        Ok(deployment.start(function).into())
    })
}

/// Moves the task from INITIALIZING to RUNNING. Its invoke function only.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_task_running(task: Option<&corepost_task>) -> corepost_status {
    guard(|| in_invoke(task, Environment::running))
}

/// Sends cancel and stop to this mailbox, even one that has come already. A cancel closes it. After a
/// stop, its loop refuses posts, runs every accepted mail, and ends with COREPOST_PROGRESS_FINISHED;
/// freeing the mailbox before that mail has run fails the task. The task's invoke function only.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_task_attach(
    task: Option<&corepost_task>,
    control: Option<&corepost_control>,
) -> corepost_status {
    guard(|| {
        let control = &required(control, "control")?.0;
        in_invoke(task, |env| env.attach(control.clone()))
    })
}

/// Whether the task has been cancelled or has failed, and so should end at once. Its invoke function
/// only.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_task_is_cancelled(task: Option<&corepost_task>) -> bool {
    guard_value(|| in_invoke(task, Environment::is_cancelled))
}

/// Whether the task has been asked to stop gracefully. Its invoke function only.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_task_is_stop_requested(task: Option<&corepost_task>) -> bool {
    guard_value(|| in_invoke(task, Environment::is_stop_requested))
}
