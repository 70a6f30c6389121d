//! Which cores a thread runs on.

use std::sync::Mutex;

use crate::error::{Error, ErrorKind, Result};
use crate::sync::lock_plain;

/// One more than the highest core id that Linux can be built for.
const MAX_CORES: usize = 8192;

/// What the host gave to [`set_allowed_cores`].
static STATED: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// The cores on which a task may run when it is started from this thread and not pinned.
///
/// They are those given to [`set_allowed_cores`], or else the calling thread's own. If that thread
/// is tied to a single core, they are the cores that the process had when the library was loaded.
pub fn allowed_cores() -> Vec<usize> {
    let (stated, own) = (lock_plain(&STATED).clone(), affinity::get());
    match affinity::at_load() {
        _ if !stated.is_empty() => stated,
        loaded if own.len() == 1 && loaded.len() > 1 => loaded.to_vec(),
        _ => own,
    }
}

/// States the cores for every unpinned task that starts from now on, a job's coordinator included.
/// An empty list goes back to the rule of [`allowed_cores`].
///
/// Use it where that rule is wrong: if OpenMP pinned the main thread before the library was loaded,
/// or `taskset` has moved the process since. A task fails to start if the kernel allows none of them.
///
/// # Errors
/// `InvalidArgument` for an id that no machine has.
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
/// [`allowed_cores`], such as an isolated one, can be.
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

/// Refuses an id that no machine has.
pub fn check_core(core: usize) -> Result<()> {
    if core < MAX_CORES {
        return Ok(());
    }
    Err(Error::invalid(format!("core {core} does not exist: ids are below {MAX_CORES}")))
}

fn refusal(attempt: &str, cause: &std::io::Error) -> Error {
    let text = format!("cannot {attempt}: {cause}");
    match cause.raw_os_error() {
        Some(libc::EINVAL) => Error::invalid(text + "; it is absent, offline or not allowed"),
        _ => Error::new(ErrorKind::System, text),
    }
}

/// `core_affinity` drops the kernel's error, and its mask ends at 1,024 cores.
#[cfg(target_os = "linux")]
mod affinity {
    use std::ffi::c_ulong;
    use std::io;
    use std::sync::OnceLock;

    use super::MAX_CORES;

    const BITS: usize = c_ulong::BITS as usize;
    const EMPTY_MASK: [c_ulong; MAX_CORES / BITS] = [0; MAX_CORES / BITS];

    static AT_LOAD: OnceLock<Vec<usize>> = OnceLock::new();

    /// Runs when the library is loaded, which is usually before the host pins its main thread.
    // SAFETY: the section holds pointers to C functions, and this one only reads the thread's mask.
    #[unsafe(link_section = ".init_array")]
    #[used]
    static REMEMBER: extern "C" fn() = {
        extern "C" fn remember() {
            at_load();
        }
        remember
    };

    pub fn at_load() -> &'static [usize] {
        AT_LOAD.get_or_init(get)
    }

    /// The calling thread's cores, or none if the kernel will not say.
    pub fn get() -> Vec<usize> {
        let mut mask = EMPTY_MASK;
        // SAFETY: it writes at most the stated number of bytes, which is the size of `mask`.
        unsafe { libc::sched_getaffinity(0, size_of_val(&mask), mask.as_mut_ptr().cast()) };
        (0..MAX_CORES).filter(|core| mask[core / BITS] & 1 << (core % BITS) != 0).collect()
    }

    pub fn set(cores: &[usize]) -> io::Result<()> {
        let mut mask = EMPTY_MASK;
        for core in cores {
            mask[core / BITS] |= 1 << (core % BITS);
        }
        // SAFETY: the kernel reads the stated number of bytes, which is the size of `mask`.
        match unsafe { libc::sched_setaffinity(0, size_of_val(&mask), mask.as_ptr().cast()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// Other systems take affinity as a hint at best, so no pin is claimed there.
#[cfg(not(target_os = "linux"))]
mod affinity {
    pub fn at_load() -> &'static [usize] {
        &[]
    }

    pub fn get() -> Vec<usize> {
        core_affinity::get_core_ids().into_iter().flatten().map(|core| core.id).collect()
    }

    pub fn set(_cores: &[usize]) -> std::io::Result<()> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}
