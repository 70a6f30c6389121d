//! Starting a thread that takes none of the host's signals, and choosing its cores.

use crate::error::{Error, Result};

/// One more than the highest core id that Linux can be built for.
pub const MAX_CORES: usize = 8192;

/// A started thread. Dropping the handle detaches it.
pub type Handle = crate::sync::thread::JoinHandle<()>;

/// Starts `body` on a thread that blocks every signal but those of its own faults.
#[cfg(not(corepost_loom))]
pub fn spawn(name: &str, stack: usize, body: impl FnOnce() + Send + 'static) -> Result<Handle> {
    // The thread inherits this mask, so there is no moment at which it could take a signal.
    let _blocked = signals::Blocked::new();
    Ok(std::thread::Builder::new().name(name.to_owned()).stack_size(stack).spawn(body)?)
}

#[cfg(corepost_loom)]
pub fn spawn(_name: &str, _stack: usize, body: impl FnOnce() + Send + 'static) -> Result<Handle> {
    Ok(loom::thread::spawn(body))
}

/// The cores on which a task may run when it is started from this thread and not pinned.
///
/// They are the calling thread's own, unless it is tied to a single core: then they are the cores
/// that the process had when the library was loaded.
pub fn allowed_cores() -> Vec<usize> {
    let own = own_cores();
    match affinity::at_load() {
        loaded if own.len() == 1 && loaded.len() > 1 => loaded.to_vec(),
        _ => own,
    }
}

/// Ties the calling thread to `core`. The kernel decides whether it may: a core outside
/// [`allowed_cores`], such as an isolated one, can be.
pub fn pin_current_thread(core: usize) -> Result<()> {
    check_core(core)?;
    affinity::set(&[core]).map_err(|cause| {
        let text = format!("cannot pin a thread to core {core}: {cause}");
        match cause.raw_os_error() {
            Some(libc::EINVAL) => Error::invalid(text + "; it is absent, offline or not allowed"),
            _ => Error::new(crate::ErrorKind::System, text),
        }
    })
}

/// Frees the calling thread from a pin that it inherited.
pub fn unpin() {
    let allowed = allowed_cores();
    if allowed != own_cores() {
        // If the kernel refuses, the cores have been taken away, and the inherited one is all there is.
        let _ = affinity::set(&allowed);
    }
}

/// Refuses an id that no machine has.
pub fn check_core(core: usize) -> Result<()> {
    if core < MAX_CORES {
        return Ok(());
    }
    Err(Error::invalid(format!("core {core} does not exist: ids are below {MAX_CORES}")))
}

fn own_cores() -> Vec<usize> {
    core_affinity::get_core_ids().into_iter().flatten().map(|core| core.id).collect()
}

#[cfg(target_os = "linux")]
mod affinity {
    use std::ffi::c_ulong;
    use std::io;
    use std::sync::OnceLock;

    static AT_LOAD: OnceLock<Vec<usize>> = OnceLock::new();

    /// Runs when the library is loaded, before the host can have pinned its main thread.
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
        AT_LOAD.get_or_init(super::own_cores)
    }

    /// `core_affinity` drops the kernel's error, and aborts on an id of 1024 or more.
    pub fn set(cores: &[usize]) -> io::Result<()> {
        const BITS: usize = c_ulong::BITS as usize;
        let mut mask = [0 as c_ulong; super::MAX_CORES / BITS];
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

    pub fn set(_cores: &[usize]) -> std::io::Result<()> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}

#[cfg(not(corepost_loom))]
mod signals {
    use std::{mem, ptr};

    /// Signals that a thread raises by its own fault. Blocking one would bypass the host's handler.
    const FAULTS: [libc::c_int; 6] =
        [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS];

    /// Blocks all other signals on this thread until it is dropped.
    pub struct Blocked(libc::sigset_t);

    impl Blocked {
        pub fn new() -> Self {
            // SAFETY: a signal set is plain data, and each pointer is to a local. With a valid
            // `how` and valid signal numbers, none of the calls can fail.
            unsafe {
                let (mut blocked, mut before) = (mem::zeroed(), mem::zeroed());
                libc::sigfillset(&mut blocked);
                for fault in FAULTS {
                    libc::sigdelset(&mut blocked, fault);
                }
                libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
                Self(before)
            }
        }
    }

    impl Drop for Blocked {
        fn drop(&mut self) {
            // SAFETY: the set was filled in by `pthread_sigmask`.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
        }
    }
}
