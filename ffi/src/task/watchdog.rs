//! The thread that tells the host of tasks that are stuck.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use corepost::mailbox::Work;
use corepost::task::{Stall, Watchdog};

use crate::arguments::{c_string, duration, free_if, hand_out, nanoseconds, required};
use crate::callback::{UserData, corepost_release_fn};
use crate::status::{corepost_status, guard, outcome};
use crate::task::corepost_task;

/// Calls the host when one piece of a task's work has run too long, or a task ignores a cancel. The
/// field `watchdog` of a task's or a job's options puts tasks under it.
pub struct corepost_watchdog(pub(crate) Watchdog);

/// What a task is running.
pub type corepost_work = u32;
/// It ignores a cancel outside its loop.
pub const COREPOST_WORK_UNKNOWN: corepost_work = 0;
/// A mail.
pub const COREPOST_WORK_MAIL: corepost_work = 1;
/// A slice of a feed.
pub const COREPOST_WORK_FEED: corepost_work = 2;
/// A signal, or the callback of a reply or a descriptor.
pub const COREPOST_WORK_SIGNAL: corepost_work = 3;
/// A timer of the mailbox, or a keyed one.
pub const COREPOST_WORK_TIMER: corepost_work = 4;
/// A record, or one call of a source.
pub const COREPOST_WORK_RECORD: corepost_work = 5;
/// Any other callback: a default action, a hook, or one such as an operator's `snapshot`.
pub const COREPOST_WORK_CALLBACK: corepost_work = 6;

const _: () = {
    assert!(COREPOST_WORK_MAIL == Work::Mail as u32);
    assert!(COREPOST_WORK_FEED == Work::Feed as u32);
    assert!(COREPOST_WORK_SIGNAL == Work::Signal as u32);
    assert!(COREPOST_WORK_TIMER == Work::Timer as u32);
    assert!(COREPOST_WORK_RECORD == Work::Record as u32);
    assert!(COREPOST_WORK_CALLBACK == Work::Callback as u32);
};

/// What a watchdog has found.
#[repr(C)]
pub struct corepost_stall {
    /// The size of this struct.
    pub size: usize,
    /// The task that is stuck.
    pub task: *const corepost_task,
    /// 1 if this is about a cancel or a failure that has not ended it.
    pub ignores_cancel: u32,
    /// What it is running.
    pub work: corepost_work,
    /// The time since that cancel, or else the least time for which this work has run.
    pub age_ns: u64,
    /// The class of a mail or a feed, and otherwise 0.
    pub class_index: u32,
    /// The floor of the operator that is running, which is its place in the chain from 1, or 0.
    pub floor: u32,
    /// The name of that operator, or NULL.
    pub operator_name: *const c_char,
    /// The address of a mail's function, or 0. For a C++ lambda, that function's name has its type.
    pub function: usize,
    /// All of this as a sentence for a log.
    pub text: *const c_char,
}

/// Hears of a stall on the watchdog's thread. `stall` is borrowed. It may cancel or fail any task,
/// and any status but COREPOST_OK fails the one that is stuck.
pub type corepost_stall_fn =
    Option<extern "C" fn(user: *mut c_void, stall: &corepost_stall) -> corepost_status>;

fn lend<T>(stall: &Stall, visit: impl FnOnce(&corepost_stall) -> T) -> T {
    let (operator, text) = (stall.operator.as_deref().map(c_string), c_string(&stall.to_string()));
    visit(&corepost_stall {
        size: size_of::<corepost_stall>(),
        task: &corepost_task::borrowed(&stall.task),
        ignores_cancel: stall.ignores_cancel.into(),
        work: stall.work.map_or(COREPOST_WORK_UNKNOWN, |work| work as u32),
        age_ns: nanoseconds(stall.age),
        class_index: stall.class.unwrap_or(0) as u32,
        floor: stall.floor.unwrap_or(0).into(),
        operator_name: operator.as_ref().map_or(std::ptr::null(), |name| name.as_ptr()),
        function: stall.address.unwrap_or(0),
        text: text.as_ptr(),
    })
}

/// Starts a watchdog's thread, which calls `on_stall` when work has run for `limit_ns`, and again each
/// time that its age has doubled. The limit is at least a millisecond, and it looks at least four
/// times within each. Work that waits in a yield, or for room in a chain's outputs, is not running.
/// Any thread.
///
/// Errors: SYSTEM if the thread cannot start.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_watchdog_start(
    limit_ns: u64,
    on_stall: corepost_stall_fn,
    user: *mut c_void,
    release: corepost_release_fn,
    watchdog: Option<&mut MaybeUninit<*mut corepost_watchdog>>,
) -> corepost_status {
    guard(|| {
        let (on_stall, user) = (required(on_stall, "on_stall")?, UserData::shared(user));
        let held = user.clone();
        let tell = move |stall: &Stall| lend(stall, |stall| outcome(on_stall(held.get(), stall)));
        hand_out(watchdog, || Watchdog::start(duration(limit_ns), tell).map(corepost_watchdog))?;
        user.accept(release);
        Ok(())
    })
}

/// Stops the watchdog and frees the handle. Its tasks carry on unwatched. Except inside `on_stall`, it
/// waits until that has returned and its pointer has been released. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_watchdog_free(
    watchdog: *mut corepost_watchdog,
) -> corepost_status {
    let stop = |watchdog: &corepost_watchdog| {
        watchdog.0.stop();
        Ok(())
    };
    // SAFETY: the caller gives the handle up.
    guard(|| unsafe { free_if(watchdog, stop) })
}
