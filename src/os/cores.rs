//! Which cores a thread runs on.

use std::io;
use std::sync::Mutex;

use super::system::affinity;
use crate::error::{Error, ErrorKind, Result};
use crate::sync::lock_plain;

/// One more than the highest core id that Linux can be built for.
pub(super) const MAX_CORES: usize = 8192;

/// What the host gave to [`set_allowed_cores`].
static STATED: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// The cores on which a task may run when it is started from this thread and not pinned.
///
/// They are those given to [`set_allowed_cores`], or else the calling thread's own. If that thread
/// is tied to a single core, they are the cores that the process had when the library was loaded.
/// On Windows they are the process's, within the calling thread's processor group.
pub fn allowed_cores() -> Vec<usize> {
    let stated = lock_plain(&STATED).clone();
    if stated.is_empty() { affinity::unpinned() } else { stated }
}

/// States the cores for every unpinned task that starts from now on, a job's coordinator included.
/// An empty list goes back to the rule of [`allowed_cores`].
///
/// Use it where that rule is wrong: if OpenMP pinned the main thread before the library was loaded,
/// or `taskset` has moved the process since. A task fails to start if the kernel allows none of them.
///
/// # Errors
/// `InvalidArgument` for an id that no machine has; `Unsupported` where threads cannot be pinned.
pub fn set_allowed_cores(cores: impl IntoIterator<Item = usize>) -> Result<()> {
    let mut is_listed = vec![false; MAX_CORES];
    for core in cores {
        check_core(core)?;
        is_listed[core] = true;
    }
    *lock_plain(&STATED) = (0..MAX_CORES).filter(|&core| is_listed[core]).collect();
    Ok(())
}

/// Ties the calling thread to `core`. The kernel decides whether it may: a core outside
/// [`allowed_cores`], such as an isolated one, can be. On macOS the error is `Unsupported`.
pub fn pin_current_thread(core: usize) -> Result<()> {
    check_core(core)?;
    affinity::set(&[core]).map_err(|cause| refusal(&format!("pin a thread to core {core}"), &cause))
}

/// Moves the calling thread to the [`allowed_cores`], away from any pin that it inherited.
pub fn unpin() -> Result<()> {
    let allowed = allowed_cores();
    let moved = if allowed == affinity::get() { Ok(()) } else { affinity::set(&allowed) };
    match moved {
        Err(cause) if allowed == *lock_plain(&STATED) => {
            Err(refusal(&format!("move a thread to any core of {allowed:?}"), &cause))
        }
        // If the cores from the time of loading have been taken away, the inherited one must do.
        _ => Ok(()),
    }
}

/// Refuses an id that no machine has, and any id where threads cannot be pinned.
pub fn check_core(core: usize) -> Result<()> {
    if !affinity::CAN_PIN {
        return Err(Error::new(
            ErrorKind::Unsupported,
            "this system cannot pin a thread to a core",
        ));
    }
    if core < MAX_CORES {
        return Ok(());
    }
    Err(Error::invalid(format!("core {core} does not exist: ids are below {MAX_CORES}")))
}

fn refusal(attempt: &str, cause: &io::Error) -> Error {
    let text = format!("cannot {attempt}: {cause}");
    match cause.kind() {
        io::ErrorKind::InvalidInput => {
            Error::invalid(text + "; it is absent, offline or not allowed")
        }
        io::ErrorKind::Unsupported => Error::new(ErrorKind::Unsupported, text),
        _ => Error::new(ErrorKind::System, text),
    }
}
