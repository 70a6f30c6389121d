//! A [`Ring`] whose slots always hold a value, which any thread fills in place.
//!
//! The consumer uses each in place too, so the same values go round for ever.

use std::cell::UnsafeCell;
use std::ptr::NonNull;
use std::sync::Arc;

use super::{Claim, Need, Reader, Ready, Ring, Wanted, list};
use crate::Result;

/// A ring with room for `capacity` values, of which the consumer may have one in hand.
pub fn ring<T: Default>(capacity: usize) -> Result<(Producer<T>, Consumer<T>)> {
    let (ring, reader) = Ring::new(capacity, 0, false, 0)?;
    let count = Ring::slot_count(capacity);
    let mut values = list(count)?;
    values.resize_with(count, Default::default);
    let values = Arc::new(Values(values.into()));
    Ok((Producer { ring, values: Arc::clone(&values) }, Consumer { reader, values, in_hand: None }))
}

/// One for each of the ring's slots.
struct Values<T>(Box<[UnsafeCell<T>]>);

// SAFETY: a value belongs to whichever thread has its slot, so it is sent but never shared.
unsafe impl<T: Send> Sync for Values<T> {}

impl<T> Values<T> {
    #[inline(always)]
    fn of(&self, ticket: u64) -> NonNull<T> {
        // SAFETY: the length is a power of two, so the mask keeps the index below it.
        NonNull::from(unsafe { self.0.get_unchecked(ticket as usize & (self.0.len() - 1)) }).cast()
    }
}

pub struct Producer<T> {
    ring: Arc<Ring>,
    values: Arc<Values<T>>,
}

impl<T> Producer<T> {
    /// Claims a slot, unless the ring is full.
    #[inline(always)]
    pub fn claim(&self) -> Option<Filling<'_, T>> {
        let claim = self.ring.claim(Need::AnyRoom).ok()?;
        Some(Filling { value: self.values.of(claim.ticket()), claim })
    }
}

/// A claimed slot's value.
pub struct Filling<'a, T> {
    value: NonNull<T>,
    claim: Claim<'a>,
}

impl<T> Filling<'_, T> {
    #[inline(always)]
    pub fn value(&mut self) -> &mut T {
        // SAFETY: the slot is this thread's until the claim ends, and so is its value.
        unsafe { self.value.as_mut() }
    }

    /// Hands the value to the consumer, with a `tag` that is not `u32::MAX`.
    #[inline(always)]
    pub fn publish(self, tag: u32) {
        self.claim.publish(tag);
    }
}

pub struct Consumer<T> {
    reader: Reader,
    values: Arc<Values<T>>,
    in_hand: Option<(Ready, NonNull<T>)>,
}

// SAFETY: the pointer is to one of `values`, which belongs to whichever thread has its slot.
unsafe impl<T: Send> Send for Consumer<T> {}

impl<T> Consumer<T> {
    /// Takes the oldest value in hand, in place of any other, and returns its tag. It steps over values
    /// that are still being filled.
    #[inline(always)]
    pub fn take(&mut self) -> Option<u32> {
        self.let_go();
        let ready = self.reader.peek(true, Wanted::ANY)?;
        self.reader.take(ready);
        self.in_hand = Some((ready, self.values.of(ready.ticket)));
        Some(ready.tag)
    }

    #[inline(always)]
    pub fn in_hand(&mut self) -> Option<&mut T> {
        // SAFETY: the slot is the reader's from `take` to `finish`, and so is its value.
        self.in_hand.map(|(_, mut value)| unsafe { value.as_mut() })
    }

    pub fn has_one_in_hand(&self) -> bool {
        self.in_hand.is_some()
    }

    /// Gives the value in hand back to the producers.
    #[inline(always)]
    pub fn let_go(&mut self) {
        if let Some((ready, _)) = self.in_hand.take() {
            self.reader.finish(ready);
        }
    }
}
