//! Starting a task's thread, and waiting for it to exit.

use std::os::unix::thread::JoinHandleExt;
use std::sync::Mutex;
use std::time::Duration;

use super::signals::with_process_signals_blocked;
use super::{Deadline, check_spare_memory, uncancellable};
use crate::error::{Error, ErrorKind, Result};
use crate::sync::{lock_plain, observer};

/// The stack that a thread gets for the library's own frames, on top of what the host asks for. It
/// is about twice what the longest chain and the deepest yields need together. Both check the
/// stack as they go, so if it were too little they would fail, and not overflow.
const LIBRARY_STACK: usize = if cfg!(debug_assertions) { 4 << 20 } else { 3 << 19 };

/// A task's thread, until it has been joined. Dropping this detaches it.
#[derive(Default)]
pub struct Thread(Mutex<Option<Joinable>>);

struct Joinable(std::os::unix::thread::RawPthread);

impl Thread {
    /// Starts `body` on a thread that takes none of the signals that are meant for the process.
    pub fn start(
        &self,
        name: &str,
        stack: usize,
        body: impl FnOnce() + Send + 'static,
    ) -> Result<()> {
        let whole_stack = stack + LIBRARY_STACK + thread_local_bytes();
        // A thread that only just fitted would abort the process at its first allocation.
        check_spare_memory(whole_stack)?;
        let builder = std::thread::Builder::new().name(name.to_owned()).stack_size(whole_stack);
        // Held from now, so that a join cannot come before the handle is in place.
        let mut thread = lock_plain(&self.0);
        // The thread inherits this mask, so there is no moment at which it could take a signal.
        let started = with_process_signals_blocked(|| builder.spawn(body)).map_err(|cause| {
            let text = format!("cannot start a thread with a stack of {stack} bytes: {cause}");
            Error::new(ErrorKind::System, text)
        })?;
        *thread = Some(Joinable(started.into_pthread_t()));
        Ok(())
    }

    /// Waits until the thread has run its thread-local destructors and exited, or until the deadline.
    /// Any number of threads may wait at once.
    ///
    /// It polls if there is a deadline, because the only timed join that every C library has goes by
    /// the wall clock, which can jump.
    pub fn join(&self, deadline: Deadline) {
        uncancellable(|| {
            let mut pause = Duration::from_micros(20);
            while !self.join_once(deadline.is_never()) && !deadline.passed() {
                std::thread::sleep(pause.min(deadline.remaining()));
                pause = (pause * 2).min(Duration::from_millis(10));
            }
        });
    }

    /// Says whether the thread is gone. It never waits for another joiner.
    fn join_once(&self, may_block: bool) -> bool {
        let Ok(mut thread) = self.0.try_lock() else { return false };
        if let Some(joined) = thread.take_if(|thread| thread.join(may_block)) {
            std::mem::forget(joined);
            observer::release(self);
        }
        observer::acquire(self);
        thread.is_none()
    }
}

impl Joinable {
    /// Says whether it joined the thread, after which `self` must be forgotten.
    fn join(&self, may_block: bool) -> bool {
        let (thread, no_result) = (self.0 as libc::pthread_t, std::ptr::null_mut());
        // SAFETY: the thread has been neither joined nor detached, and its lock is held.
        unsafe {
            #[cfg(target_os = "linux")]
            if !may_block {
                return libc::pthread_tryjoin_np(thread, no_result) == 0;
            }
            may_block && libc::pthread_join(thread, no_result) == 0
        }
    }
}

impl Drop for Joinable {
    fn drop(&mut self) {
        // SAFETY: the thread has been neither joined nor detached.
        unsafe { libc::pthread_detach(self.0 as libc::pthread_t) };
    }
}

/// The size of the process's thread-local variables, which glibc takes out of each thread's stack.
#[cfg(target_os = "linux")]
fn thread_local_bytes() -> usize {
    use std::ffi::{c_int, c_void};

    unsafe extern "C" fn add(module: *mut libc::dl_phdr_info, _: usize, sum: *mut c_void) -> c_int {
        // SAFETY: the loader lends a module's headers, and `sum` is the local below.
        unsafe {
            for index in 0..usize::from((*module).dlpi_phnum) {
                let header = &*(*module).dlpi_phdr.add(index);
                if header.p_type == libc::PT_TLS {
                    // The alignment can be lost at both ends of the block, and again for the stack.
                    *sum.cast::<usize>() += (header.p_memsz + 3 * header.p_align) as usize;
                }
            }
        }
        0
    }

    let mut sum = 0_usize;
    // SAFETY: `add` takes its last argument for a `usize`.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut sum).cast()) };
    sum
}

#[cfg(not(target_os = "linux"))]
fn thread_local_bytes() -> usize {
    0
}
