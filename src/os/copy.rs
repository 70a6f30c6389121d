//! Copying a few bytes that another core is to read.

use super::processor::apart;

/// The most bytes that are copied without a call.
pub const COPIED_INLINE: usize = 32;

/// Copies like `memcpy`, but without a call for a few bytes. It goes by words: a wider
/// load of fields that were just stored would wait for every earlier store.
///
/// # Safety
/// `to` is valid for `bytes.len()` bytes, which do not overlap `bytes`.
#[inline(always)]
pub(crate) unsafe fn copy_to(bytes: &[u8], to: *mut u8) {
    let (from, len) = (bytes.as_ptr(), bytes.len());
    // SAFETY: the caller's promise, and each move is of bytes below `len`.
    unsafe {
        let word = |at: usize| {
            to.add(at)
                .cast::<u64>()
                .write_unaligned(apart(from.add(at).cast::<u64>().read_unaligned()))
        };
        let some = |at: usize, width| to.add(at).copy_from_nonoverlapping(from.add(at), width);
        match len {
            17..=COPIED_INLINE => [0, 8, len - 16, len - 8].into_iter().for_each(word),
            8..=16 => [0, len - 8].into_iter().for_each(word),
            4..8 => [0, len - 4].into_iter().for_each(|at| some(at, 4)),
            1..4 => [0, len / 2, len - 1].into_iter().for_each(|at| some(at, 1)),
            0 => {}
            _ => some(0, len),
        }
    }
}

/// The same, to the start of `to`.
///
/// # Panics
/// If that is too short.
#[inline(always)]
pub(crate) fn copy(bytes: &[u8], to: &mut [u8]) {
    // SAFETY: the slice has that many bytes, and is borrowed exclusively.
    unsafe { copy_to(bytes, to[..bytes.len()].as_mut_ptr()) }
}
