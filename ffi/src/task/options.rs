//! How a task's thread is started and watched.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;

use corepost::Result;
use corepost::internal::observer::Share;
use corepost::task::{self, Deployment, TaskOptions, Watchdog};

use crate::arguments::{Versioned, copy_text, invalid, items, name, required};
use crate::callback::{UserData, corepost_release_fn};
use crate::status::{corepost_status, guard, outcome};
use crate::task::{
    corepost_executor, corepost_task, corepost_task_state, corepost_watchdog, state_code,
};

/// In place of a core: not pinned.
pub const COREPOST_ANY_CORE: i64 = -1;

/// The options of one task.
#[repr(C)]
pub struct corepost_task_options {
    /// The size of this struct.
    pub size: usize,
    /// The task's name and its thread's, of which Linux keeps 15 bytes. UTF-8, copied; may be NULL.
    pub name: *const c_char,
    /// The core that the thread is pinned to before any callback runs, or COREPOST_ANY_CORE.
    pub core: i64,
    /// The size of the thread's stack, from 64 KiB to 1 GiB. By default 8 MiB. Room for thread-local
    /// variables and for the library's own frames is added to it.
    pub stack_size: usize,
    /// Runs on the thread once it is pinned, for instance to set a real-time priority or a NUMA
    /// policy. If it fails, the task does not start and the submitter gets its status. May be NULL.
    pub on_start: Option<extern "C" fn(user: *mut c_void) -> corepost_status>,
    /// Hears each state from DEPLOYING on, once and in order, on the task's thread, and the last
    /// before a join returns. It may cancel any task. `task` is borrowed. May be NULL.
    pub on_state:
        Option<extern "C" fn(user: *mut c_void, task: &corepost_task, state: corepost_task_state)>,
    /// Passed to `on_start` and `on_state`.
    pub user: *mut c_void,
    /// Releases `user` on the task's thread, after the last state.
    pub release: corepost_release_fn,
    /// Exactly the signals that the thread blocks, copied. A child process that it starts inherits
    /// them. With NULL, it blocks what the starting thread does, and every other signal except those
    /// of its own faults and a profiler's SIGPROF and SIGVTALRM.
    pub blocked_signals: *const c_int,
    /// How many `blocked_signals` there are. With 0 and a pointer that is not NULL, none is blocked.
    pub blocked_signal_count: usize,
    /// Looks at the task from its start to its end. It is borrowed for the call, and may be NULL.
    pub watchdog: *const corepost_watchdog,
}

// SAFETY: 64-bit integers and nullable pointers only.
unsafe impl Versioned for corepost_task_options {}

impl Default for corepost_task_options {
    fn default() -> Self {
        Self {
            core: COREPOST_ANY_CORE,
            stack_size: TaskOptions::DEFAULT_STACK_SIZE,
            ..Self::zeroed()
        }
    }
}

impl corepost_task_options {
    /// # Safety
    /// `blocked_signals` is null, or valid for its count.
    unsafe fn blocked_signals(&self) -> Result<Option<Vec<c_int>>> {
        /// More signals than any system has.
        const MOST: usize = 1024;
        let (first, count) = (self.blocked_signals, self.blocked_signal_count);
        if count > MOST {
            return Err(invalid(format!("blocked_signal_count is {count}, but at most {MOST}")));
        }
        // SAFETY: the caller's promise.
        let signals = unsafe { items(first, count, "blocked_signals")? };
        Ok((!first.is_null()).then(|| signals.to_vec()))
    }
}

pub(crate) fn core(core: i64) -> Result<Option<usize>> {
    match usize::try_from(core) {
        Ok(core) => Ok(Some(core)),
        Err(_) if core == COREPOST_ANY_CORE => Ok(None),
        Err(_) => Err(invalid(format!("core {core} does not exist"))),
    }
}

/// The options of a task, but for its name. Their pointer is the caller's until it is accepted.
#[derive(Clone)]
pub(crate) struct Hooks {
    core: Option<usize>,
    stack_size: usize,
    blocked_signals: Option<Vec<c_int>>,
    watchdog: Option<Watchdog>,
    on_start: Option<extern "C" fn(*mut c_void) -> corepost_status>,
    on_state: Option<extern "C" fn(*mut c_void, &corepost_task, corepost_task_state)>,
    user: Share<UserData>,
    release: corepost_release_fn,
}

impl Hooks {
    pub fn apply(&self, options: TaskOptions) -> TaskOptions {
        let Self { core, stack_size, on_start, on_state, .. } = *self;
        let (for_hook, for_listener) = (self.user.clone(), self.user.clone());
        let options = match &self.blocked_signals {
            Some(signals) => options.blocked_signals(signals.iter().copied()),
            None => options,
        };
        self.watchdog
            .iter()
            .fold(options, TaskOptions::watchdog)
            .core(core)
            .stack_size(stack_size)
            .on_start(move || on_start.map_or(Ok(()), |hook| outcome(hook(for_hook.get()))))
            .on_state(move |task, state| {
                if let Some(listener) = on_state {
                    listener(for_listener.get(), &corepost_task::borrowed(task), state_code(state));
                }
            })
    }

    pub fn accept(&self) {
        self.user.accept(self.release);
    }
}

/// # Safety
/// The pointer is null, or the struct and what it points to are valid.
pub(crate) unsafe fn task_options(
    options: *const corepost_task_options,
) -> Result<(TaskOptions, Hooks)> {
    // SAFETY: the caller's promise.
    let given = unsafe { corepost_task_options::read(options)? };
    let corepost_task_options { stack_size, on_start, on_state, release, .. } = given;
    let (core, user) = (core(given.core)?, UserData::shared(given.user));
    // SAFETY: the caller's promise.
    let blocked_signals = unsafe { given.blocked_signals()? };
    // SAFETY: the caller's promise.
    let watchdog = unsafe { given.watchdog.as_ref() }.map(|it| it.0.clone());
    let hooks =
        Hooks { core, stack_size, blocked_signals, watchdog, on_start, on_state, user, release };
    // SAFETY: the caller's promise.
    let name = unsafe { name(given.name)? }.map(copy_text).transpose()?;
    let named = name.map_or_else(TaskOptions::default, TaskOptions::named);
    Ok((hooks.apply(named), hooks))
}

/// Does all of starting a task that can fail.
///
/// # Safety
/// As for [`task_options`].
pub(crate) unsafe fn deploy(
    executor: Option<&corepost_executor>,
    options: *const corepost_task_options,
) -> Result<Deployment> {
    // SAFETY: the caller's promise.
    let (options, hooks) = unsafe { task_options(options)? };
    let deployment = match executor {
        Some(executor) => executor.executor.deploy(options)?,
        None => Deployment::new(options)?,
    };
    hooks.accept();
    Ok(deployment)
}

/// Fills in the defaults. `size` is `sizeof *options`. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_task_options_init(
    options: *mut corepost_task_options,
    size: usize,
) -> corepost_status {
    // SAFETY: the caller lends that many bytes.
    guard(|| unsafe { corepost_task_options::default().write(options, size) })
}

/// Lists the cores on which an unpinned task started from this thread may run, in rising order. It
/// writes up to `capacity` of them, and sets `count` to how many there are. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_allowed_cores(
    cores: *mut i64,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> corepost_status {
    guard(|| {
        let (count, allowed) = (required(count, "count")?, task::allowed_cores());
        required((capacity == 0 || !cores.is_null()).then_some(()), "cores")?;
        for (index, &core) in allowed.iter().enumerate().take(capacity) {
            // SAFETY: the caller lends room for `capacity`.
            unsafe { cores.add(index).write(core as i64) };
        }
        count.write(allowed.len());
        Ok(())
    })
}

/// States the cores for every unpinned task that starts from now on, a job's coordinator included. Such
/// a task fails to start if the kernel allows none of them. Any thread.
///
/// A `count` of 0 goes back to the default: the starting thread's cores or, if it has just one, those
/// that the process had when the library was loaded. That is wrong if OpenMP had pinned the main
/// thread by then, or if `taskset` has moved the process since.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_set_allowed_cores(
    cores: *const i64,
    count: usize,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller lends the array.
        let cores = unsafe { items(cores, count, "cores")? };
        cores.iter().try_for_each(|&core| named_core(core).map(drop))?;
        task::set_allowed_cores(cores.iter().map(|&core| core as usize))
    })
}

/// Pins the calling thread, for a host that runs a mailbox on a thread of its own. Any thread.
///
/// Errors: INVALID_ARGUMENT if the kernel knows no such core, or does not allow it; SYSTEM.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_pin_current_thread(core: i64) -> corepost_status {
    guard(|| task::pin_current_thread(named_core(core)?))
}

fn named_core(id: i64) -> Result<usize> {
    core(id)?.ok_or_else(|| invalid("no core is named"))
}
