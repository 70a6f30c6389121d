//! The handle through which any thread watches, stops and joins a task.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::OnceLock;

use corepost::task::{Task, TaskState, stop_together};
use corepost::{ErrorKind, Result};

use crate::arguments::{duration, free_if, items, nanoseconds, refuse_borrowed, required};
use crate::status::{corepost_status, create, failure_with, guard, guard_value};
use crate::task::{COREPOST_ANY_CORE, with_environment};

/// Flink's execution states. A task goes through the first four to FINISHED. From any of those four
/// an error leads to FAILED, and a cancel to CANCELING and then CANCELED.
pub type corepost_task_state = u32;
/// It has a slot but no thread yet.
pub const COREPOST_TASK_CREATED: corepost_task_state = 1;
/// Its thread is being pinned.
pub const COREPOST_TASK_DEPLOYING: corepost_task_state = 2;
/// It is restoring state and opening.
pub const COREPOST_TASK_INITIALIZING: corepost_task_state = 3;
/// It is at work.
pub const COREPOST_TASK_RUNNING: corepost_task_state = 4;
/// It has been cancelled, and has yet to clean up.
pub const COREPOST_TASK_CANCELING: corepost_task_state = 5;
/// It ended normally and has cleaned up.
pub const COREPOST_TASK_FINISHED: corepost_task_state = 6;
/// It ended after a cancel and has cleaned up.
pub const COREPOST_TASK_CANCELED: corepost_task_state = 7;
/// It failed, and may still be cleaning up.
pub const COREPOST_TASK_FAILED: corepost_task_state = 8;

pub(crate) fn state_code(state: TaskState) -> corepost_task_state {
    // Both lists are in the same order.
    COREPOST_TASK_CREATED + state as corepost_task_state
}

/// One named, pinned thread and its state machine. A handle that a callback is given is borrowed for
/// that call; corepost_task_clone() makes one to keep.
pub struct corepost_task {
    pub(crate) task: Task,
    /// With a NUL at its end. It is copied only if it is asked for.
    name: OnceLock<Vec<u8>>,
    is_borrowed: bool,
}

impl From<Task> for corepost_task {
    fn from(task: Task) -> Self {
        Self { name: OnceLock::new(), task, is_borrowed: false }
    }
}

impl corepost_task {
    pub(crate) fn borrowed(task: &Task) -> Self {
        Self { is_borrowed: true, ..task.clone().into() }
    }

    fn name(&self) -> Result<*const c_char> {
        if let Some(name) = self.name.get() {
            return Ok(name.as_ptr().cast());
        }
        let (name, mut copy) = (self.task.name(), Vec::new());
        copy.try_reserve_exact(name.len() + 1).map_err(|_| ErrorKind::OutOfMemory)?;
        copy.extend(name.bytes().chain([0]));
        Ok(self.name.get_or_init(|| copy).as_ptr().cast())
    }
}

/// Asks for a graceful end: the default action is not called again, and every mail whose post
/// succeeded still runs. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_task_stop(task: Option<&corepost_task>) -> corepost_status {
    guard(|| required(task, "task").map(|it| it.task.stop()))
}

/// Stops `count` tasks so that nothing which they send each other is refused, and waits for their end.
///
/// Their mailboxes refuse posts and pushes from every other thread, and their default actions end. They
/// run on until no mail, feed value or promise is left among them, and then stop. Timers and watched
/// descriptors work until then. A chain is stopped at the start, and the others serve it until it has
/// ended. A task that has no mailbox is asked to stop, and is served until it ends or attaches one, with
/// which it joins the others. Any thread but theirs.
///
/// Errors: the first task's failure, as from corepost_task_join(); TIMED_OUT, which names the tasks that
/// were still busy, and after which each task has had a plain stop.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_task_stop_together(
    tasks: *const *mut corepost_task,
    count: usize,
    timeout_ns: u64,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller lends that many handles, each of which is live or null.
        let handles = unsafe { items(tasks, count, "tasks")?.iter().map(|task| task.as_ref()) };
        let tasks = handles.map(|handle| Ok(required(handle, "a task")?.task.clone()));
        stop_together(&tasks.collect::<Result<Vec<_>>>()?, duration(timeout_ns))
    })
}

/// Asks for an end at once: the mailbox closes, which ends every wait on it, and queued mail is
/// released unrun. It does nothing to a task whose outcome is decided. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_task_cancel(task: Option<&corepost_task>) -> corepost_status {
    guard(|| required(task, "task").map(|it| it.task.cancel()))
}

/// Like corepost_task_cancel(), but the task is FAILED at once, with a copy of `message`, which may
/// be NULL. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_task_fail(
    task: Option<&corepost_task>,
    message: *const c_char,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller lends a string, or null.
        let (task, cause) = (&required(task, "task")?.task, unsafe { failure_with(message) });
        // Its own invoke function also has the listener told now, ahead of its clean-up.
        if with_environment(task, |env| env.fail(cause.clone())).is_none() {
            task.fail(cause);
        }
        Ok(())
    })
}

/// Waits for the task to end, and gives every caller the same answer. It also waits for the
/// thread's thread-local destructors; if the timeout passes during those, the answer is still the task's
/// outcome. Any thread but the task's.
///
/// Errors: the task's first failure, with its message; CANCELLED; TIMED_OUT while it is still alive,
/// with a message that says so if it is ignoring a cancel.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_task_join(
    task: Option<&corepost_task>,
    timeout_ns: u64,
) -> corepost_status {
    guard(|| required(task, "task")?.task.join(duration(timeout_ns)))
}

/// The status and message of the task's first failure so far, or COREPOST_OK. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_task_failure(task: Option<&corepost_task>) -> corepost_status {
    guard(|| required(task, "task")?.task.failure().map_or(Ok(()), Err))
}

/// The task's present state. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_task_get_state(task: Option<&corepost_task>) -> corepost_task_state {
    task.map_or(0, |it| state_code(it.task.state()))
}

/// Whether the task has cleaned up and told its listener, so that a join would not wait. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_task_has_ended(task: Option<&corepost_task>) -> bool {
    task.is_some_and(|it| it.task.has_ended())
}

/// How long ago the task was cancelled or failed, if it has still not cleaned up; otherwise 0. A
/// thread cannot be killed safely, so the host decides what to do about one that stays. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_task_ignoring_cancel_ns(task: Option<&corepost_task>) -> u64 {
    guard_value(|| {
        let time = required(task, "task")?.task.ignoring_cancel_for();
        Ok(time.map_or(0, |time| nanoseconds(time).max(1)))
    })
}

/// The task's name, valid as long as the handle is, or "" if there is no memory for it. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_task_name(task: Option<&corepost_task>) -> *const c_char {
    task.map_or(std::ptr::null(), |it| it.name().unwrap_or(c"".as_ptr()))
}

/// The core that the task is pinned to, or COREPOST_ANY_CORE, as for a null handle. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_task_core(task: Option<&corepost_task>) -> i64 {
    task.and_then(|it| it.task.core()).map_or(COREPOST_ANY_CORE, |core| core as i64)
}

/// Whether two handles are to the same task. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_task_equals(
    task: Option<&corepost_task>,
    other: Option<&corepost_task>,
) -> bool {
    task.zip(other).is_some_and(|(it, other)| it.task == other.task)
}

/// Makes another handle to the same task. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_task_clone(
    task: Option<&corepost_task>,
    clone: Option<&mut MaybeUninit<*mut corepost_task>>,
) -> corepost_status {
    create(clone, || Ok(required(task, "task")?.task.clone().into()))
}

/// Frees the handle. The task carries on. Any thread.
///
/// Errors: WRONG_STATE for a borrowed handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_task_free(task: *mut corepost_task) -> corepost_status {
    // SAFETY: the caller gives the handle up, and only a borrowed one is not from a box.
    guard(|| unsafe { free_if(task, |task| refuse_borrowed(task.is_borrowed)) })
}
