//! Single instructions that the standard library does not offer.

use crate::sync::unreported::AtomicU64;

/// An address that no other living thread has. On Linux and Windows it is the thread pointer, which
/// takes no call. corepost.h reads the same.
#[inline(always)]
pub fn this_thread() -> usize {
    #[cfg(all(
        any(
            all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")),
            all(windows, target_arch = "x86_64")
        ),
        not(corepost_loom)
    ))]
    {
        let pointer;
        // SAFETY: each instruction only reads the thread pointer, which every thread has. They are not
        // `pure`, as a fiber may change threads between two reads.
        unsafe {
            #[cfg(all(unix, target_arch = "x86_64"))]
            std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, nomem, preserves_flags));
            #[cfg(windows)]
            std::arch::asm!("mov {}, gs:[0x30]", out(reg) pointer, options(nostack, readonly, preserves_flags));
        }
        pointer
    }
    #[cfg(not(any(
        corepost_loom,
        all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")),
        all(windows, target_arch = "x86_64")
    )))]
    {
        thread_local!(static MARK: u8 = const { 0 });
        MARK.with(|mark| std::ptr::from_ref(mark).addr())
    }
    #[cfg(corepost_loom)]
    {
        crate::sync::Owner::this_thread() as usize
    }
}

/// A relaxed compare-and-swap of a word that only this thread writes. It waits for no earlier store,
/// and is one instruction, so a signal's handler comes before or after it.
#[inline(always)]
pub(crate) fn replace_own(word: &AtomicU64, old: u64, new: u64) -> bool {
    #[cfg(all(target_arch = "x86_64", not(corepost_loom)))]
    // SAFETY: the word is aligned, so other threads read either value, and none writes in between.
    unsafe {
        std::arch::asm!(
            "cmpxchg [{word}], {new}",
            "jne {differs}",
            word = in(reg) word.as_ptr(),
            new = in(reg) new,
            inout("rax") old => _,
            differs = label { return false },
            options(nostack),
        );
        true
    }
    // Ordering: the caller's business.
    #[cfg(not(all(target_arch = "x86_64", not(corepost_loom))))]
    {
        use crate::sync::Ordering::Relaxed;
        word.compare_exchange(old, new, Relaxed, Relaxed).is_ok()
    }
}

/// Asks for the cache line of any address, to read it soon.
#[inline(always)]
pub(crate) fn prefetch(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the instruction neither faults nor changes memory, and every x86-64 has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
}

/// Asks for the cache line two steps past an address, to write to it soon. This is only a hint, so
/// any address will do.
#[inline(always)]
pub(crate) fn prefetch_to_write(_address: *const u8, _step: usize) {
    // SAFETY: the instruction neither faults nor changes memory. The intrinsic would fetch the
    // line for reading, as baseline x86-64 lacks the feature; older processors ignore it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetchw [{} + {} * 2]", in(reg) _address, in(reg) _step, options(nostack, readonly, preserves_flags));
    }
}

/// The same for the line so many bytes past it, which takes no register.
#[inline(always)]
pub(crate) fn prefetch_past<const BYTES: usize>(_address: *const u8) {
    // SAFETY: as above.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetchw [{} + {}]", in(reg) _address, const BYTES, options(nostack, readonly, preserves_flags));
    }
}

/// The same word, which the compiler now keeps in a register of its own.
#[inline(always)]
pub(crate) fn apart(mut _word: u64) -> u64 {
    // SAFETY: there is no instruction.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) _word, options(nomem, nostack, preserves_flags));
    }
    _word
}
