//! The memory of a ring: zeroed, cache-aligned, and indexed by ticket.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ptr::NonNull;

use crate::{Error, ErrorKind, Result};

pub(super) const CACHE_LINE: usize = 64;
/// Overcommit grants memory that kills the process when touched, so a table has a ceiling.
const MAX_BYTES: usize = 1 << 30;

/// A power of two of entries, `stride` bytes apart, each starting with a `T`.
///
/// `T` is private to the ring: atomics that need no drop and whose default is all zeroes.
pub(super) struct Table<T> {
    places: Places<T>,
    allocation: NonNull<u8>,
    layout: Layout,
}

// SAFETY: the table owns its memory and gives out only `&T` and raw pointers.
unsafe impl<T> Send for Table<T> {}
// SAFETY: as above, and every `T` used here is atomics, or data that the ring's protocol guards.
unsafe impl<T> Sync for Table<T> {}

/// Where a table's entries lie. Whoever holds one also keeps the table alive.
pub(super) struct Places<T> {
    first: NonNull<T>,
    mask: u64,
    pub(super) stride: usize,
}

// SAFETY: it gives out only raw pointers.
unsafe impl<T> Send for Places<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Places<T> {}

impl<T> Clone for Places<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Places<T> {}

impl<T> Places<T> {
    /// The entry of `ticket`, valid for the whole stride.
    #[inline(always)]
    pub(super) fn pointer(&self, ticket: u64) -> NonNull<T> {
        // SAFETY: the mask keeps the offset inside the allocation.
        unsafe { self.first.byte_add((ticket & self.mask) as usize * self.stride) }
    }

    /// The next ticket after this one whose entry is the first.
    #[inline(always)]
    pub(super) fn lap_end(&self, ticket: u64) -> u64 {
        (ticket | self.mask) + 1
    }
}

impl<T: Default> Table<T> {
    pub(super) fn new(entries: usize, stride: usize) -> Result<Self> {
        assert!(entries.is_power_of_two() && stride >= size_of::<T>());
        let bytes =
            entries.checked_mul(stride).filter(|&bytes| bytes <= MAX_BYTES).ok_or_else(|| {
                Error::invalid(format!("{entries} slots of {stride} bytes exceed a class's 1 GiB"))
            })?;
        // Aligned by hand: asked for a cache line's alignment, the allocator zeroes the pages
        // itself, and this thread would be the first to touch them.
        let layout = Layout::array::<u8>(bytes + CACHE_LINE).map_err(Error::invalid)?;
        // SAFETY: the size is not zero.
        let allocation = NonNull::new(unsafe { alloc_zeroed(layout) }).ok_or_else(|| {
            Error::new(ErrorKind::OutOfMemory, format!("no memory for a ring of {bytes} bytes"))
        })?;
        // SAFETY: the allocation has a cache line to spare.
        let first = unsafe { allocation.add(allocation.align_offset(CACHE_LINE)) }.cast();
        let table =
            Self { places: Places { first, mask: entries as u64 - 1, stride }, allocation, layout };
        #[cfg(corepost_loom)]
        for index in 0..entries {
            // SAFETY: the entry is in bounds and not yet shared. loom's atomics are not zeroes.
            unsafe { table.places.pointer(index as u64).write(T::default()) };
        }
        Ok(table)
    }
}

impl<T> Table<T> {
    pub(super) fn entries(&self) -> u64 {
        self.places.mask + 1
    }

    pub(super) fn places(&self) -> Places<T> {
        self.places
    }

    #[inline(always)]
    pub(super) fn at(&self, ticket: u64) -> &T {
        // SAFETY: the entry is aligned and initialised, and only ever shared.
        unsafe { self.places.pointer(ticket).as_ref() }
    }
}

impl<T> Drop for Table<T> {
    fn drop(&mut self) {
        // SAFETY: allocated in `new` with this layout.
        unsafe { dealloc(self.allocation.as_ptr(), self.layout) };
    }
}
