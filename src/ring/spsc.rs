//! A ring between one producer and one consumer, whose slots always hold a value.
//!
//! Each side exchanges a value of its own for the one in a slot: the producer gives a full buffer
//! and gets an empty one, and the consumer the reverse. So the same values go round for ever.

use std::cell::UnsafeCell;

use crossbeam_utils::CachePadded;

use crate::Result;
use crate::sync::{Arc, AtomicU64, Ordering, Witness};

/// A ring of `capacity` slots, at least one.
pub fn ring<T: Default>(capacity: usize) -> Result<(Producer<T>, Consumer<T>)> {
    let mut slots = super::list(capacity)?;
    slots.resize_with(capacity, Default::default);
    let [written, read] = [0; 2].map(|count| CachePadded::new(AtomicU64::new(count)));
    let ring = Arc::new(Ring { slots: slots.into(), written, read });
    let end = || End { ring: ring.clone(), own: 0, other: 0 };
    Ok((Producer(end()), Consumer(end())))
}

/// The slots from `read` up to `written` are the consumer's, and the rest are the producer's.
struct Ring<T> {
    slots: Box<[(UnsafeCell<T>, Witness)]>,
    written: CachePadded<AtomicU64>,
    read: CachePadded<AtomicU64>,
}

// SAFETY: the counters give each slot to one thread at a time, so values are sent but never shared.
unsafe impl<T: Send> Sync for Ring<T> {}

struct End<T> {
    ring: Arc<Ring<T>>,
    /// This end's counter, and the other's as last seen.
    own: u64,
    other: u64,
}

impl<T> End<T> {
    /// Exchanges `value` for that in the next slot, and moves on.
    ///
    /// # Safety
    /// The next slot is this end's.
    unsafe fn exchange(&mut self, value: &mut T) {
        let (slot, witness) = &self.ring.slots[(self.own % self.ring.slots.len() as u64) as usize];
        witness.touch();
        // SAFETY: the other end leaves the slot alone until this end's counter has passed it.
        std::mem::swap(unsafe { &mut *slot.get() }, value);
        self.own += 1;
    }
}

pub struct Producer<T>(End<T>);

impl<T> Producer<T> {
    pub fn capacity(&self) -> usize {
        self.0.ring.slots.len()
    }

    /// Looks at the consumer's progress, and returns how many values it has yet to take.
    pub fn refresh(&mut self) -> usize {
        // Ordering: pairs with the consumer's store, so that it is done with the slots it passed.
        self.0.other = self.0.ring.read.load(Ordering::Acquire);
        (self.0.own - self.0.other) as usize
    }

    /// Hands `value` over in exchange for a spent one, unless the ring was full at the last refresh.
    pub fn exchange(&mut self, value: &mut T) -> bool {
        if self.0.own - self.0.other == self.capacity() as u64 {
            return false;
        }
        // SAFETY: fewer than `capacity` slots are the consumer's, so the next is not among them.
        unsafe { self.0.exchange(value) };
        // Ordering: pairs with the load in `Consumer::is_empty`, and publishes the slot.
        self.0.ring.written.store(self.0.own, Ordering::Release);
        true
    }
}

pub struct Consumer<T>(End<T>);

impl<T> Consumer<T> {
    pub fn capacity(&self) -> usize {
        self.0.ring.slots.len()
    }

    pub fn is_empty(&mut self) -> bool {
        if self.0.own == self.0.other {
            // Ordering: pairs with the producer's store, so that the slots it passed are filled.
            self.0.other = self.0.ring.written.load(Ordering::Acquire);
        }
        self.0.own == self.0.other
    }

    /// Takes the oldest value in exchange for the spent `value`, unless the ring is empty.
    pub fn exchange(&mut self, value: &mut T) -> bool {
        if self.is_empty() {
            return false;
        }
        // SAFETY: the next slot is below `written`.
        unsafe { self.0.exchange(value) };
        // Ordering: pairs with the load in `Producer::refresh`, and gives the slot back.
        self.0.ring.read.store(self.0.own, Ordering::Release);
        true
    }
}
