//! One slot, by default one cache line.
//!
//! ```text
//!   0            4         8           16
//!   | lap mark   | tag     | label     | body, aligned to 16 ...
//!   '------- stamp --------'
//! ```
//!
//! The ring gives no meaning to the tag, the label or the body.

use std::cell::UnsafeCell;
use std::ptr::NonNull;

use super::table::{CACHE_LINE, Table};
use crate::Result;
use crate::sync::bare::AtomicU64;
use crate::sync::{Ordering, Witness, observer};

/// The tag of a claim that was given up.
pub(super) const BLANK: u32 = u32::MAX;

#[derive(Default)]
#[repr(C, align(16))]
struct Header {
    stamp: AtomicU64,
    label: UnsafeCell<usize>,
    witness: Witness,
}

pub(super) struct Slots(Table<Header>);

impl Slots {
    pub(super) fn new(count: usize, body_size: usize) -> Result<Self> {
        Table::new(count, (size_of::<Header>() + body_size).next_multiple_of(CACHE_LINE)).map(Self)
    }

    #[inline(always)]
    pub(super) fn get(&self, ticket: u64) -> Slot {
        Slot(self.0.pointer(ticket))
    }

    /// Never 0, which is an unused slot. A slot's mark is at most one lap old (see `unstamp`), so
    /// 31 bits of the ticket tell laps apart.
    #[inline(always)]
    fn mark(ticket: u64) -> u32 {
        (ticket as u32) << 1 | 1
    }

    #[inline(always)]
    pub(super) fn stamp(&self, ticket: u64, tag: u32) {
        self.leave(ticket);
        let stamp = u64::from(tag) << 32 | u64::from(Self::mark(ticket));
        // Ordering: pairs with `tag`, and hands the slot's contents to the reader.
        self.0.at(ticket).stamp.store(stamp, Ordering::Release);
    }

    /// The tag of `ticket`, once it is published.
    #[inline(always)]
    pub(super) fn tag(&self, ticket: u64) -> Option<u32> {
        // Ordering: pairs with `stamp`.
        let stamp = self.0.at(ticket).stamp.load(Ordering::Acquire);
        (stamp as u32 == Self::mark(ticket)).then_some((stamp >> 32) as u32)
    }

    /// Forgets the mark of a slot that has sat out laps, before it can match a later ticket.
    pub(super) fn unstamp(&self, ticket: u64) {
        // Ordering: the next producer of this slot is ordered after it by `limit`.
        self.0.at(ticket).stamp.store(0, Ordering::Relaxed);
    }

    /// The calling thread starts to use the contents of a slot that it now owns.
    #[inline(always)]
    pub(super) fn enter(&self, ticket: u64) {
        observer::acquire(self.0.at(ticket));
        self.0.at(ticket).witness.touch();
    }

    /// The calling thread has done with the contents and is about to pass the slot on.
    #[inline(always)]
    pub(super) fn leave(&self, ticket: u64) {
        self.0.at(ticket).witness.touch();
        observer::release(self.0.at(ticket));
    }

    /// Writes to every slot without changing it, as producers may be posting already.
    pub(super) fn touch(&self) {
        if cfg!(corepost_loom) {
            return;
        }
        for index in 0..self.0.entries() {
            let stamp = &self.0.at(index).stamp;
            // Ordering: it changes nothing, and as a read-modify-write breaks no release sequence.
            let _ = stamp.compare_exchange(0, 0, Ordering::Relaxed, Ordering::Relaxed);
        }
    }
}

/// The address of a slot's contents. They belong to the producer from claim to publish, and to the
/// reader from take to finish.
#[derive(Clone, Copy)]
pub(crate) struct Slot(NonNull<Header>);

impl Slot {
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
