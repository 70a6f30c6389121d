//! A [`Ring`] whose slots always hold a value, which any thread fills in place.
//!
//! The consumer exchanges a spent value for the one in a slot, as in [`spsc`](super::spsc), so the
//! same values go round for ever.

use std::cell::UnsafeCell;
use std::sync::Arc;

use super::{Claim, Need, Reader, Ring, Wanted, list};
use crate::Result;

/// A ring with room for `capacity` values, at least one.
pub fn ring<T: Default>(capacity: usize) -> Result<(Producer<T>, Consumer<T>)> {
    let (ring, reader) = Ring::new(capacity, 0, false, 0)?;
    let count = Ring::slot_count(capacity);
    let mut values = list(count)?;
    values.resize_with(count, Default::default);
    let values = Arc::new(Values(values.into()));
    Ok((Producer { ring, values: Arc::clone(&values) }, Consumer { reader, values }))
}

/// One for each of the ring's slots.
struct Values<T>(Box<[UnsafeCell<T>]>);

// SAFETY: a value belongs to whichever thread has its slot, so it is sent but never shared.
unsafe impl<T: Send> Sync for Values<T> {}

impl<T> Values<T> {
    fn of(&self, ticket: u64) -> *mut T {
        self.0[ticket as usize & (self.0.len() - 1)].get()
    }
}

pub struct Producer<T> {
    ring: Arc<Ring>,
    values: Arc<Values<T>>,
}

impl<T> Producer<T> {
    /// Claims a slot, unless the ring is full.
    pub fn claim(&self) -> Option<Filling<'_, T>> {
        let claim = self.ring.claim(Need::AnyRoom).ok()?;
        Some(Filling { value: self.values.of(claim.ticket()), claim })
    }
}

/// A claimed slot's value.
pub struct Filling<'a, T> {
    value: *mut T,
    claim: Claim<'a>,
}

impl<T> Filling<'_, T> {
    pub fn value(&mut self) -> &mut T {
        // SAFETY: the slot is this thread's until the claim ends, and so is its value.
        unsafe { &mut *self.value }
    }

    /// Hands the value to the consumer, with a `tag` that is not `u32::MAX`.
    pub fn publish(self, tag: u32) {
        self.claim.publish(tag);
    }
}

pub struct Consumer<T> {
    reader: Reader,
    values: Arc<Values<T>>,
}

impl<T> Consumer<T> {
    /// Takes the oldest value in exchange for the spent `value`, and returns its tag. It steps over
    /// values that are still being filled.
    pub fn exchange(&mut self, value: &mut T) -> Option<u32> {
        let ready = self.reader.peek(true, Wanted::ANY)?;
        self.reader.take(ready);
        // SAFETY: the slot is the reader's from `take` to `finish`, and so is its value.
        std::mem::swap(unsafe { &mut *self.values.of(ready.ticket) }, value);
        self.reader.finish(ready);
        Some(ready.tag)
    }
}
