//! A fixed set of slots, and the tasks that hold them.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use corepost::task::Executor;
use corepost::{ErrorKind, Result};

use crate::arguments::{self, bytes, duration, free_if, hand_out, invalid, items, required};
use crate::callback::corepost_release_fn;
use crate::status::{corepost_status, guard, guard_value};
use crate::task::{
    Function, core, corepost_invoke_fn, corepost_task, corepost_task_options, deploy, task_options,
};

/// The most slots that an executor may have.
pub const COREPOST_MAX_SLOTS: usize = 1 << 16;
const _: () = assert!(COREPOST_MAX_SLOTS == Executor::MAX_SLOTS);

/// Flink's `TaskExecutor`: it gives each task a slot, and the slot's core if it has one. A task whose
/// options name a core takes a slot tied to that core or, failing that, one tied to none.
pub struct corepost_executor(pub(crate) Executor);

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
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_executor_new(
    cores: *const i64,
    slots: usize,
    executor: Option<&mut MaybeUninit<*mut corepost_executor>>,
) -> corepost_status {
    guard(|| {
        check_count(slots)?;
        hand_out(executor, || {
            if cores.is_null() {
                return Executor::unpinned(slots).map(corepost_executor);
            }
            // SAFETY: the caller lends the array.
            let cores = unsafe { items(cores, slots, "cores")? }.iter().copied().map(core);
            Executor::new(cores.collect::<Result<Vec<_>>>()?).map(corepost_executor)
        })
    })
}

/// Frees the executor. Its tasks carry on. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_executor_free(
    executor: *mut corepost_executor,
) -> corepost_status {
    // SAFETY: the caller gives the handle up.
    guard(|| unsafe { free_if(executor, |_| Ok(())) })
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
        let name = required(unsafe { arguments::name(name)? }, "name")?;
        let function = Function::new(invoke, user)?;
        let user = function.user.clone();
        required(executor, "executor")?.0.register(name, move |argument| {
            let mut function = function.clone();
            function
                .argument
                .try_reserve_exact(argument.len())
                .map_err(|_| ErrorKind::OutOfMemory)?;
            function.argument.extend_from_slice(argument);
            Ok(function)
        })?;
        user.accept(release);
        Ok(())
    })
}

/// Starts a task that runs the function registered as `name`, with a copy of the argument. `options`
/// may be NULL. Waits for the thread's pin and start hook. Any thread.
///
/// Errors: NOT_FOUND; OUT_OF_MEMORY; those of corepost_task_spawn().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_executor_submit(
    executor: Option<&corepost_executor>,
    options: *const corepost_task_options,
    name: *const c_char,
    argument: *const c_void,
    size: usize,
    task: Option<&mut MaybeUninit<*mut corepost_task>>,
) -> corepost_status {
    guard(|| {
        let executor = required(executor, "executor")?;
        // SAFETY: the caller lends the string, the argument and the options.
        hand_out(task, || unsafe {
            let name = required(arguments::name(name)?, "name")?;
            let invokable = executor.0.instantiate(name, bytes(argument, size, "argument")?)?;
            Ok(deploy(Some(executor), options)?.start(invokable).into())
        })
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
        let (mut all_options, mut offered) = (Vec::new(), Vec::new());
        // SAFETY: the caller lends the array.
        for submission in unsafe { items(submissions, count, "submissions")? } {
            // SAFETY: and the options that it points to.
            let (options, hooks) = unsafe { task_options(submission.options)? };
            all_options.push(options);
            offered.push((
                hooks,
                Function::new(submission.invoke, submission.user)?,
                submission.release,
            ));
        }
        let deployments = executor.0.deploy_all(all_options)?.into_iter().zip(offered);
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
        let tasks = required(unsafe { executor.as_ref() }, "executor")?.0.tasks();
        let visit = required(visit, "visit")?;
        tasks.iter().for_each(|task| visit(user, &corepost_task::borrowed(task)));
        Ok(())
    })
}

/// How many slots the executor has. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_executor_slots(executor: Option<&corepost_executor>) -> usize {
    guard_value(|| Ok(required(executor, "executor")?.0.slots()))
}

/// How many slots hold no task. A slot is free as soon as its task has cleaned up. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_executor_free_slots(executor: Option<&corepost_executor>) -> usize {
    guard_value(|| Ok(required(executor, "executor")?.0.free_slots()))
}

/// Refuses further tasks, cancels those it has, and waits for them to end. Any thread but theirs.
///
/// Errors: TIMED_OUT, with a message that names a task that is still alive; the cancel stands.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_executor_shutdown(
    executor: Option<&corepost_executor>,
    timeout_ns: u64,
) -> corepost_status {
    guard(|| required(executor, "executor")?.0.shutdown(duration(timeout_ns)))
}
