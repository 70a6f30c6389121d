//! The records of the chain and the exchange. The Timely contender uses this file too.

use std::arch::asm;

/// The source's records: 0, 1, 2 and so on.
///
/// Each is hidden from the optimiser, so that no contender's loop is folded or vectorised.
/// `black_box` would also force every contender's state out of its registers.
pub fn numbers(count: u64) -> impl Iterator<Item = u64> + Send {
    (0..count).map(|mut x| {
        // SAFETY: it is no instruction at all.
        unsafe { asm!("/* {0} */", inout(reg) x, options(pure, nomem, nostack, preserves_flags)) };
        x
    })
}

#[inline]
pub fn mapped(x: u64) -> u64 {
    3 * x + 1
}

/// One of 1,024 keys.
#[inline]
pub fn key(record: u64) -> u64 {
    record % 1024
}
