//! A fixed set of slots, and the tasks that hold them.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use corepost::internal::observer::Share;
use corepost::internal::stream::try_copy;
use corepost::internal::{ExecutorExt, MEMORY_MARGIN, check_available};
use corepost::task::Executor;
use corepost::{ErrorKind, Result};

use crate::arguments::{
    self, bytes, duration, free_if, invalid, items, required, required_name, wrong_state,
};
use crate::callback::{UserData, corepost_release_fn};
use crate::status::{corepost_status, create, guard, guard_value};
use crate::task::{
    Function, core, corepost_invoke_fn, corepost_task, corepost_task_options, deploy, task_options,
};

/// The most slots that an executor may have.
pub const COREPOST_MAX_SLOTS: usize = 1 << 16;
const _: () = assert!(COREPOST_MAX_SLOTS == Executor::MAX_SLOTS);

/// Flink's `TaskExecutor`: it gives each task a slot, and the slot's core if it has one. A task whose
/// options name a core takes a slot tied to that core or, failing that, one tied to none.
pub struct corepost_executor {
    pub(crate) executor: Executor,
    /// The pointers of the registered functions. The factories hold them only weakly, so that they
    /// can be released while the executor is still whole.
    registered: Mutex<Vec<Share<UserData>>>,
}

impl corepost_executor {
    fn registered(&self) -> MutexGuard<'_, Vec<Share<UserData>>> {
        self.registered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lets go of the pointers one at a time, with no lock held: a release function may call back.
    fn release_registered(&self) {
        std::iter::from_fn(|| self.registered().pop()).for_each(drop);
    }
}

/// One of the tasks of corepost_executor_submit_all().
#[repr(C)]
pub struct corepost_submission {
    /// May be NULL.
    pub options: *const corepost_task_options,
    /// The task's work.
    pub invoke: corepost_invoke_fn,
    /// Passed to `invoke`.
    pub user: *mut c_void,
    /// Releases `user` on the task's thread.
    pub release: corepost_release_fn,
}

/// More than the options and callbacks of one submission take, apart from its name.
const BYTES_PER_SUBMISSION: usize = 2048;

fn check_count(count: usize) -> Result<()> {
    if count <= COREPOST_MAX_SLOTS {
        return Ok(());
    }
    Err(invalid(format!(
        "{count} is more than the {COREPOST_MAX_SLOTS} slots an executor can have"
    )))
}

/// Makes an executor with `slots` slots. `cores` is NULL, or holds for each slot a core or
/// COREPOST_ANY_CORE. The kernel's word on a core comes when a task is started there. Any thread.
///
/// Errors: OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_executor_new(
    cores: *const i64,
    slots: usize,
    executor: Option<&mut MaybeUninit<*mut corepost_executor>>,
) -> corepost_status {
    create(executor, || {
        check_count(slots)?;
        let executor = if cores.is_null() {
            Executor::unpinned(slots)?
        } else {
            // SAFETY: the caller lends the array.
            let cores = unsafe { items(cores, slots, "cores")? };
            cores.iter().try_for_each(|&id| core(id).map(drop))?;
            Executor::new(cores.iter().map(|&id| usize::try_from(id).ok()))?
        };
        Ok(corepost_executor { executor, registered: Mutex::default() })
    })
}

/// Frees the executor. Its tasks carry on. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_executor_free(
    executor: *mut corepost_executor,
) -> corepost_status {
    // SAFETY: the caller gives the handle up.
    guard(|| unsafe {
        executor.as_ref().inspect(|executor| executor.release_registered());
        free_if(executor, |_| Ok(()))
    })
}

/// Registers `invoke` under a name that is not yet taken. All its tasks share `user`, which is
/// released when they and the executor are gone, by the thread that lets go last. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_executor_register(
    executor: Option<&corepost_executor>,
    name: *const c_char,
    invoke: corepost_invoke_fn,
    user: *mut c_void,
    release: corepost_release_fn,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller lends the string.
        let name = unsafe { required_name(name, "name")? };
        let (invoke, user) = (required(invoke, "invoke")?, UserData::shared(user));
        let (handle, weak) = (required(executor, "executor")?, Arc::downgrade(&user));
        let mut registered = handle.registered();
        registered.try_reserve(1).map_err(|_| ErrorKind::OutOfMemory)?;
        handle.executor.register(arguments::copy_text(name)?, move |given| {
            let user = weak.upgrade().ok_or_else(|| wrong_state("the executor is being freed"))?;
            Ok(Function { invoke, user: Share(user), argument: try_copy(given)? })
        })?;
        registered.push(user.clone());
        user.accept(release);
        Ok(())
    })
}

/// Starts a task that runs the function registered as `name`, with a copy of the argument. `options`
/// may be NULL. Waits for the thread's pin and start hook. Any thread.
///
/// Errors: NOT_FOUND; those of corepost_task_spawn().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_executor_submit(
    executor: Option<&corepost_executor>,
    options: *const corepost_task_options,
    name: *const c_char,
    argument: *const c_void,
    size: usize,
    task: Option<&mut MaybeUninit<*mut corepost_task>>,
) -> corepost_status {
    // SAFETY: the caller lends the string, the argument and the options.
    create(task, || unsafe {
        let executor = required(executor, "executor")?;
        let name = required_name(name, "name")?;
        let invokable = executor.executor.instantiate(name, bytes(argument, size, "argument")?)?;
        Ok(deploy(Some(executor), options)?.start(invokable).into())
    })
}

/// Starts all `count` tasks or, if one cannot start, none. Writes a handle for each to `tasks`. Waits
/// for the threads' pins and start hooks. Any thread.
///
/// Errors: as for corepost_task_spawn().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_executor_submit_all(
    executor: Option<&corepost_executor>,
    submissions: *const corepost_submission,
    count: usize,
    tasks: *mut *mut corepost_task,
) -> corepost_status {
    guard(|| {
        let (executor, tasks) =
            (required(executor, "executor")?, required(NonNull::new(tasks), "tasks")?);
        check_count(count)?;
        check_available(MEMORY_MARGIN + count * BYTES_PER_SUBMISSION)?;
        let (mut all_options, mut offered) = (Vec::with_capacity(count), Vec::with_capacity(count));
        // SAFETY: the caller lends the array.
        for submission in unsafe { items(submissions, count, "submissions")? } {
            // SAFETY: and the options that it points to.
            let (options, hooks) = unsafe { task_options(submission.options)? };
            all_options.push(options);
            let function = Function::new(submission.invoke, submission.user)?;
            offered.push((hooks, function, submission.release));
        }
        let deployments = executor.executor.deploy_all(all_options)?.into_iter().zip(offered);
        for (index, (deployment, (hooks, function, release))) in deployments.enumerate() {
            hooks.accept();
            // The task must be the last to hold the pointer, so that it is released on its thread.
            drop(hooks);
            function.user.accept(release);
            let task = Box::new(deployment.start(function).into());
            // SAFETY: the caller lends room for `count` handles.
            unsafe { tasks.add(index).write(Box::into_raw(task)) };
        }
        Ok(())
    })
}

/// Calls `visit` for each task that holds a slot, in the order of the slots. `task` is borrowed. Any
/// thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_executor_each_task(
    executor: *const corepost_executor,
    visit: Option<extern "C" fn(user: *mut c_void, task: &corepost_task)>,
    user: *mut c_void,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller lends the handle, which is not touched once `visit` has run.
        let tasks = required(unsafe { executor.as_ref() }, "executor")?.executor.tasks();
        let visit = required(visit, "visit")?;
        tasks.iter().for_each(|task| visit(user, &corepost_task::borrowed(task)));
        Ok(())
    })
}

/// How many slots the executor has. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_executor_slots(executor: Option<&corepost_executor>) -> usize {
    guard_value(|| Ok(required(executor, "executor")?.executor.slots()))
}

/// How many slots hold no task. A slot is free as soon as its task has cleaned up. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_executor_free_slots(executor: Option<&corepost_executor>) -> usize {
    guard_value(|| Ok(required(executor, "executor")?.executor.free_slots()))
}

/// Refuses further tasks, cancels those it has, and waits for them to end. Any thread but theirs.
///
/// Errors: TIMED_OUT, with a message that names a task that is still alive; the cancel stands.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_executor_shutdown(
    executor: Option<&corepost_executor>,
    timeout_ns: u64,
) -> corepost_status {
    guard(|| required(executor, "executor")?.executor.shutdown(duration(timeout_ns)))
}
