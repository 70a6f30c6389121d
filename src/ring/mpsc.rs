//! A [`Ring`] that is bounded by a [`Load`], and whose slots any thread fills in place.
//!
//! Each slot has a short *note*, and a value elsewhere for what does not fit that. The consumer uses
//! both in place too, so the same values go round for ever.
//!
//! The consumer shrinks the ring by *withholding* places, which count in the load as values do.

use std::cell::UnsafeCell;
use std::sync::Arc;

use super::load::{BYTE, PLACE};
pub use super::load::{Fill, Load};
use super::{Claim, Reader, Ring, Slot, Wanted, list};
use crate::sync::observer;
use crate::{ErrorKind, Result};

/// The rest of a slot of two cache lines.
pub type Note = [u8; 112];

/// A ring that is full at `capacity` values, or when they first have `bytes` together. The consumer may
/// have one more in hand, and starts with so many places `withheld`.
pub fn ring<T: Default>(
    capacity: usize,
    bytes: usize,
    withheld: usize,
) -> Result<(Producer<T>, Consumer<T>)> {
    assert!(withheld <= capacity);
    let (ring, reader) = Ring::new(capacity + 1, size_of::<Note>(), false, 0)?;
    let count = Ring::slot_count(capacity + 1);
    let mut values = list(count)?;
    values.resize_with(count, Default::default);
    let (values, withheld) = (Arc::new(Values(values.into())), withheld as u64);
    let returned = (withheld * PLACE).wrapping_neg();
    let load = Arc::new(Load::new(capacity as u64, bytes as u64, returned));
    let producer = Producer { ring, values: Arc::clone(&values), load: Arc::clone(&load) };
    Ok((producer, Consumer { reader, values, load, returned, withheld, in_hand: None }))
}

/// One for each of the ring's slots.
struct Values<T>(Box<[UnsafeCell<T>]>);

// SAFETY: a value belongs to whichever thread has its slot, so it is sent but never shared.
unsafe impl<T: Send> Sync for Values<T> {}

impl<T> Values<T> {
    #[inline(always)]
    fn of(&self, ticket: u64) -> *mut T {
        // SAFETY: the length is a power of two, so the mask keeps the index below it.
        unsafe { self.0.get_unchecked(ticket as usize & (self.0.len() - 1)) }.get()
    }
}

/// It is initialised, as a ring starts zeroed.
#[inline(always)]
fn note_of(slot: Slot) -> *mut Note {
    slot.body().cast().as_ptr()
}

pub struct Producer<T> {
    ring: Arc<Ring>,
    values: Arc<Values<T>>,
    load: Arc<Load>,
}

impl<T> Producer<T> {
    pub fn load(&self) -> &Arc<Load> {
        &self.load
    }

    /// Sends a note that counts for `bytes`, if nothing is unusual, and says whether it did.
    #[inline(always)]
    pub fn send_plainly(&self, bytes: u8, write: impl FnOnce(&mut Note)) -> bool {
        let is_admitted = !observer::is_installed() && self.load.admit_plainly(bytes.into());
        if is_admitted {
            // SAFETY: it has been admitted, and the slot is this thread's until the claim ends.
            unsafe {
                let claim = self.ring.claim_granted(false);
                write(&mut *note_of(claim.slot()));
                claim.publish(bytes.into());
            }
        }
        is_admitted
    }

    /// Claims a slot for a value of at least so many bytes, or says `Full` or `Closed`.
    #[inline(always)]
    pub fn claim(&self, bytes: usize) -> Result<Filling<'_, T>, ErrorKind> {
        let charge = self.charge_for(bytes);
        self.load.admit(charge)?;
        // SAFETY: it has been admitted.
        Ok(Filling { claim: unsafe { self.ring.claim_granted(true) }, producer: self, charge })
    }

    /// No value need count for more than the limit, which keeps the sum within its bits.
    #[inline(always)]
    fn charge_for(&self, bytes: usize) -> u64 {
        self.load.bytes.min(bytes as u64)
    }
}

/// A claimed slot. Its room comes back only if it is published.
pub struct Filling<'a, T> {
    producer: &'a Producer<T>,
    claim: Claim<'a>,
    charge: u64,
}

impl<T> Filling<'_, T> {
    #[inline(always)]
    pub fn contents(&mut self) -> (&mut Note, &mut T) {
        let value = self.producer.values.of(self.claim.ticket());
        // SAFETY: the slot is this thread's until the claim ends, and so is its value.
        unsafe { (&mut *note_of(self.claim.slot()), &mut *value) }
    }

    /// Hands it to the consumer, with the `bytes` that it has turned out to have.
    #[inline(always)]
    pub fn publish(self, bytes: usize) {
        let charge = self.producer.charge_for(bytes).max(self.charge);
        if charge > self.charge {
            self.producer.load.add_bytes(charge - self.charge);
        }
        self.claim.publish(charge as u32);
    }
}

pub struct Consumer<T> {
    reader: Reader,
    values: Arc<Values<T>>,
    load: Arc<Load>,
    /// The load's word, with any bytes that the producers have yet to be told of.
    returned: u64,
    withheld: u64,
    in_hand: Option<Slot>,
}

impl<T> Consumer<T> {
    /// Takes the oldest value in hand, in place of any other, and withholds its place. It steps over
    /// values that are still being filled.
    pub fn take(&mut self) -> bool {
        self.let_go();
        let Some(ready) = self.reader.peek(true, Wanted::ANY) else { return false };
        self.reader.take(ready);
        self.returned = self.returned.wrapping_add(u64::from(ready.tag) * BYTE);
        (self.in_hand, self.withheld) = (Some(ready.slot), self.withheld + 1);
        true
    }

    /// Lets [`go_on`](Self::go_on) follow the `take` that has just succeeded.
    pub fn begin_run(&mut self) {
        if self.in_hand.is_some() {
            self.reader.begin_run(u32::MAX);
        }
    }

    /// Takes the next value and gives its room back, if it lies right after the one in hand.
    #[inline(always)]
    pub fn go_on(&mut self) -> bool {
        let Some(slot) = self.in_hand else { return false };
        let Some(next) = self.reader.peek_in_run(slot) else { return false };
        self.reader.go_on(slot, next);
        self.in_hand = Some(next.slot);
        self.returned = self.returned.wrapping_add(PLACE + u64::from(next.tag) * BYTE);
        self.load.set_returned(self.returned);
        true
    }

    /// Gives the producers so many of the places withheld, and the bytes of all that has been taken.
    pub fn give_back(&mut self, places: u64) {
        self.withheld = self.withheld.checked_sub(places).expect("they were withheld");
        self.returned = self.returned.wrapping_add(places * PLACE);
        self.load.set_returned(self.returned);
    }

    pub fn withheld(&self) -> u64 {
        self.withheld
    }

    /// The load, with the places withheld.
    pub fn fill(&self) -> Fill {
        self.load.fill_after(self.returned)
    }

    /// That of the value in hand.
    #[inline(always)]
    pub fn note(&self) -> Option<&Note> {
        // SAFETY: the slot is the reader's from `take` to `finish`.
        self.in_hand.map(|slot| unsafe { &*note_of(slot) })
    }

    #[inline(always)]
    pub fn in_hand(&mut self) -> Option<(&Note, &mut T)> {
        let (slot, value) = (self.in_hand?, self.values.of(self.reader.last_taken().ticket));
        // SAFETY: as in `note`, and so is its value.
        Some(unsafe { (&*note_of(slot), &mut *value) })
    }

    /// Frees the slot in hand.
    #[inline]
    pub fn let_go(&mut self) {
        if self.in_hand.take().is_some() {
            self.reader.finish(self.reader.last_taken());
        }
    }
}
