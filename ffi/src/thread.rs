//! Which thread may use a handle, checked in a few instructions.

#[cfg(not(corepost_loom))]
use std::sync::atomic::{AtomicUsize, Ordering};

#[cfg(corepost_loom)]
use corepost::model::{AtomicUsize, Ordering};
use corepost::{Error, ErrorKind, Result, observer};

const NOBODY: usize = 0;

/// The thread that may touch the rest of a handle, if any may.
#[derive(Default)]
pub struct Owner(AtomicUsize);

impl Owner {
    #[inline(always)]
    pub fn check(&self, noun: &str) -> Result<()> {
        // Ordering: a thread finds its own number here only if it put it there.
        match self.0.load(Ordering::Relaxed) {
            owner if owner == current() => Ok(()),
            owner => Err(refusal(owner, noun)),
        }
    }

    #[inline(always)]
    pub fn is_this_thread(&self) -> bool {
        // Ordering: as in `check`.
        self.0.load(Ordering::Relaxed) == current()
    }

    /// Makes this thread the owner, if there is none, and says whether it did.
    pub fn claim(&self) -> bool {
        // Ordering: pairs with `release`, so the new owner sees all that the last one did.
        let claim =
            self.0.compare_exchange(NOBODY, current(), Ordering::Acquire, Ordering::Relaxed);
        claim.inspect(|_| observer::acquire(self)).is_ok()
    }

    pub fn release(&self) {
        observer::release(self);
        // Ordering: pairs with `claim`.
        self.0.store(NOBODY, Ordering::Release);
    }
}

#[cold]
fn refusal(owner: usize, noun: &str) -> Error {
    let who = if owner == NOBODY { "no thread" } else { "another thread" };
    Error::new(ErrorKind::WrongThread, format!("{who} owns this {noun}"))
}

/// A number that no other live thread has, and that is not 0.
#[inline(always)]
#[cfg(not(corepost_loom))]
pub fn current() -> usize {
    // In a shared library a thread-local costs a call, so read the thread pointer where the ABI says
    // how to.
    #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
    {
        let pointer;
        // SAFETY: both instructions only read the thread pointer, which every thread has.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, pure, readonly));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, pure, nomem));
        }
        pointer
    }
    #[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
    {
        thread_local!(static MARK: u8 = const { 0 });
        MARK.with(|mark| std::ptr::from_ref(mark).addr())
    }
}

/// Loom's threads all share one of the system's.
#[cfg(corepost_loom)]
pub fn current() -> usize {
    loom::thread_local!(static MARK: Box<u8> = Box::new(0));
    MARK.with(|mark| std::ptr::from_ref(&**mark).addr())
}
