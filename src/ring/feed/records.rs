//! How records lie in a feed: each is its length in 8 bytes, and then its bytes, padded to 8.

use std::marker::PhantomData;

pub(crate) const RECORD_HEADER: usize = size_of::<u64>();

/// The room that a record of `len` bytes takes. `len` is at most `isize::MAX`.
#[inline(always)]
pub(crate) const fn record_size(len: usize) -> usize {
    (RECORD_HEADER + len + (RECORD_HEADER - 1)) & !(RECORD_HEADER - 1)
}

/// The length of the record that starts at `header`.
///
/// # Safety
/// A published record starts there.
#[inline(always)]
pub(super) unsafe fn length_at(header: *const u8) -> usize {
    // SAFETY: the caller's promise; records start at multiples of 8.
    unsafe { header.cast::<u64>().read() as usize }
}

/// The records that a byte feed's handler is given, oldest first. Each is aligned to 8.
#[derive(Clone, Debug)]
pub struct Records<'a> {
    next: *const u8,
    left: usize,
    ring: PhantomData<&'a [u8]>,
}

impl Records<'_> {
    /// # Safety
    /// `count` published records lie end to end from `first`, and stay there while this lives.
    pub(crate) unsafe fn new(first: *const u8, count: usize) -> Self {
        Self { next: first, left: count, ring: PhantomData }
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.left = self.left.checked_sub(1)?;
        // SAFETY: the promise made to `new`.
        unsafe {
            let len = length_at(self.next);
            let record = std::slice::from_raw_parts(self.next.add(RECORD_HEADER), len);
            self.next = self.next.add(record_size(len));
            Some(record)
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Records<'_> {}
