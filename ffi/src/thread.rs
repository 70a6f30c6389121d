//! The thread pointer, which the inline emit in the header compares.

/// A number that no other live thread has, and that is not 0. A later thread may get the same one,
/// so it may be kept only during a call. [`corepost::internal::Owner`] is for anything longer.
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
