//! One slot, by default one cache line.
//!
//! ```text
//!   0         8         16
//!   | stamp   | label   | body, aligned to 16 ...
//! ```
//!
//! The stamp is 0 while the slot is empty, and holds a 32-bit tag once it is published. A
//! reservation also marks it in between.
//! The ring gives no meaning to the tag, the label or the body.

use std::cell::UnsafeCell;
use std::ptr::NonNull;

use super::table::{CACHE_LINE, Places, Table};
use crate::Result;
use crate::os::processor::{prefetch_past, prefetch_to_write};
use crate::sync::unreported::AtomicU64;
use crate::sync::{Ordering, Witness, observer};

/// The tag of a claim that was given up.
pub(super) const BLANK: u32 = u32::MAX;
/// The stamp of an open reservation.
const RESERVED: u64 = 1;
/// The same, once the reader has stopped looking at it and counts on a report.
const PARKED: u64 = 2;
/// Added to a tag, which keeps its stamp apart from the others and is read with no arithmetic.
const PUBLISHED: u64 = 1 << 63;
/// The stamp that reads as [`BLANK`].
const GIVEN_UP: u64 = BLANK as u64;

#[inline(always)]
fn stamp_of(tag: Option<u32>) -> u64 {
    tag.map_or(GIVEN_UP, |tag| PUBLISHED + u64::from(tag))
}

#[derive(Default)]
#[repr(C, align(16))]
pub(super) struct Header {
    stamp: AtomicU64,
    label: UnsafeCell<usize>,
    witness: Witness,
}

/// Finds a ticket's slot. Whoever holds this also keeps its [`SlotMemory`] alive.
pub(super) type Slots = Places<Header>;

impl Slots {
    #[inline(always)]
    pub(super) fn get(&self, ticket: u64) -> Slot {
        Slot(self.pointer(ticket))
    }

    /// # Safety
    /// `slot` is one of these. What follows the last is not used.
    #[inline(always)]
    pub(super) unsafe fn after(&self, slot: Slot) -> Slot {
        // SAFETY: the caller's promise.
        Slot(unsafe { slot.0.byte_add(self.stride) })
    }

    /// Asks for the slot two ahead, unless the lap ends first: a claim may wait until the last post's slot
    /// is written. Eight or more ahead is slower.
    #[inline(always)]
    pub(super) fn prefetch(&self, slot: Slot) {
        prefetch_to_write(slot.0.as_ptr().cast(), self.stride);
    }
}

pub(super) type SlotMemory = Table<Header>;

impl SlotMemory {
    pub(super) fn of_slots(count: usize, body_size: usize) -> Result<Self> {
        Self::new(count, (size_of::<Header>() + body_size).next_multiple_of(CACHE_LINE))
    }

    /// Writes to every slot without changing it, as producers may be posting already.
    pub(super) fn touch(&self) {
        if cfg!(corepost_loom) {
            return;
        }
        for index in 0..self.entries() {
            let stamp = &self.at(index).stamp;
            // Ordering: it changes nothing, and as a read-modify-write breaks no release sequence.
            let _ = stamp.compare_exchange(0, 0, Ordering::Relaxed, Ordering::Relaxed);
        }
    }
}

/// The address of a slot's contents. They belong to the producer from claim to publish, and to the
/// reader from take to finish. Whoever holds one also keeps its ring alive.
#[derive(Clone, Copy)]
pub(crate) struct Slot(NonNull<Header>);

// SAFETY: it is only an address, in memory that all threads share.
unsafe impl Send for Slot {}

impl Slot {
    #[inline(always)]
    fn header(&self) -> &Header {
        // SAFETY: the ring is alive, and a header is only ever shared.
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    pub(super) fn publish(self, tag: Option<u32>, may_be_observed: bool) {
        self.leave(may_be_observed);
        // Ordering: pairs with `tag`, and hands the contents to the reader.
        self.header().stamp.store(stamp_of(tag), Ordering::Release);
    }

    /// The tag, once it is published.
    #[inline(always)]
    pub(super) fn tag(self) -> Option<u32> {
        // Ordering: pairs with `publish`.
        let stamp = self.header().stamp.load(Ordering::Acquire);
        (stamp >= GIVEN_UP).then_some(stamp as u32)
    }

    /// The same, unless the claim was given up.
    #[inline(always)]
    pub(super) fn tag_of_mail(self) -> Option<u32> {
        // Ordering: pairs with `publish`.
        let stamp = self.header().stamp.load(Ordering::Acquire);
        (stamp >= PUBLISHED).then_some(stamp as u32)
    }

    /// Tells the reader that the claim may stay open for long.
    #[inline(always)]
    pub(super) fn reserve(self) {
        // Ordering: the mark carries no data.
        self.header().stamp.store(RESERVED, Ordering::Relaxed);
    }

    /// Parks the slot if it is an open reservation, and says whether it did.
    pub(super) fn park(self) -> bool {
        let stamp = &self.header().stamp;
        // Ordering: the stamp's own order of writes decides between this and `publish_reserved`.
        stamp.load(Ordering::Relaxed) == RESERVED
            && stamp
                .compare_exchange(RESERVED, PARKED, Ordering::Relaxed, Ordering::Relaxed)
                .is_ok()
    }

    /// Publishes a reservation, and says whether it had been parked.
    #[inline(always)]
    pub(super) fn publish_reserved(self, tag: Option<u32>) -> bool {
        self.leave(true);
        // Ordering: as in `publish`.
        self.header().stamp.swap(stamp_of(tag), Ordering::Release) == PARKED
    }

    /// Empties the slot for its next lap.
    ///
    /// The write also moves the cache line wholly to the reader. A line left shared between two
    /// cores costs the next producer a round trip, which no prefetch hides.
    #[inline(always)]
    pub(super) fn clear(self, may_be_observed: bool) {
        self.leave(may_be_observed);
        // Ordering: the slot's next producer is ordered after it by `limit`.
        self.header().stamp.store(0, Ordering::Relaxed);
    }

    /// For a reader in a run: asks for the cache line two ahead. If it were read and then cleared, it
    /// would be asked for twice.
    #[inline(always)]
    pub(super) fn prefetch_to_clear(self) {
        prefetch_past::<{ 2 * CACHE_LINE }>(self.0.as_ptr().cast());
    }

    /// The calling thread starts to use the contents, which it now owns.
    #[inline(always)]
    pub(super) fn enter(self, may_be_observed: bool) {
        if may_be_observed {
            observer::acquire(self.header());
        }
        self.header().witness.touch();
    }

    /// The calling thread has done with the contents and is about to pass them on.
    #[inline(always)]
    fn leave(self, may_be_observed: bool) {
        self.header().witness.touch();
        if may_be_observed {
            observer::release(self.header());
        }
    }

    /// Room for one pointer.
    #[inline(always)]
    pub(crate) fn label<L>(self) -> NonNull<L> {
        const { assert!(size_of::<L>() == size_of::<usize>()) };
        // SAFETY: the field lies inside the slot.
        unsafe { self.0.byte_add(std::mem::offset_of!(Header, label)) }.cast()
    }

    #[inline(always)]
    pub(crate) fn body(self) -> NonNull<u8> {
        // SAFETY: the body follows the header inside the slot.
        unsafe { self.0.add(1) }.cast()
    }
}
