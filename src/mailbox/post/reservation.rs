//! A slot that is filled in place.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::time::Duration;

use super::sender::Sender;
use crate::mailbox::callbacks::{HANDLER_SIZE, erased};
use crate::mailbox::{Handler, MIN_SLOT_SIZE, State};
use crate::ring::{Claim, LongClaim};
use crate::wait::Event;
use crate::{ErrorKind, Refused};

/// A claimed slot whose payload, zeroed at first, is filled through `DerefMut`.
///
/// It holds one mail's room and delays nobody: later mail runs past it. Dropping it abandons it.
#[must_use = "a reservation that is dropped is abandoned"]
pub struct Reservation<'a, S: State + ?Sized, H> {
    // Dropped in this order: give the slot up, then have the owner return its room.
    claim: LongClaim<'a>,
    wake: Wake<'a>,
    sender: &'a Sender<S>,
    len: usize,
    /// Invariant, as the payload's place depends on `H`.
    handler: PhantomData<fn(H) -> H>,
}

/// Wakes the owner when dropped, so that an abandoned slot comes back as room.
struct Wake<'a>(&'a Event);

impl Drop for Wake<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.notify_all();
    }
}

impl<S: State + ?Sized> Sender<S> {
    #[inline(always)]
    pub(crate) fn reserve_slot<H>(
        &self,
        len: usize,
        timeout: Duration,
    ) -> Result<Reservation<'_, S, H>, ErrorKind> {
        if !self.fits::<H>(len) {
            return Err(self.refuse(ErrorKind::TooLarge));
        }
        match self.ring.claim_plainly() {
            Ok(claim) => Ok(self.reserve_in(claim, len)),
            Err(miss) => self.claim_after(miss, timeout).map(|claim| self.reserve_in(claim, len)),
        }
    }

    /// An `H` and `len` bytes fit the slot.
    #[inline(always)]
    fn reserve_in<'a, H>(&'a self, claim: Claim<'a>, len: usize) -> Reservation<'a, S, H> {
        let (claim, wake) = (claim.prolong(), Wake(&self.control().0.owner_wakeup));
        let reservation = Reservation { claim, wake, sender: self, len, handler: PhantomData };
        let bytes = reservation.bytes().cast::<u8>();
        // SAFETY: the bytes lie in the claimed slot, as do those that every slot has, which take no call.
        unsafe {
            match size_of::<H>() <= HANDLER_SIZE && len <= MIN_SLOT_SIZE {
                true => bytes.write_bytes(0, MIN_SLOT_SIZE),
                false => bytes.write_bytes(0, len),
            }
        }
        reservation
    }
}

impl<S: State + ?Sized, H> Reservation<'_, S, H> {
    fn bytes(&self) -> NonNull<[u8]> {
        // SAFETY: `reserve_slot` checked that an `H` and the bytes fit.
        NonNull::slice_from_raw_parts(unsafe { erased::payload::<H>(self.claim.slot()) }, self.len)
    }
}

impl<'a, S: State + ?Sized, H: Handler<S>> Reservation<'a, S, H> {
    /// Posts the payload, to be run by `handler`.
    ///
    /// # Errors
    /// `Closed`, with the handler and the payload, if the mailbox has closed in the meantime.
    pub fn commit(self, handler: H) -> Result<(), Refused<(H, &'a mut [u8])>> {
        let Self { claim, wake, sender, len, .. } = self;
        std::mem::forget(wake);
        // SAFETY: the claim is from this sender, the mail fits, and the payload is in place.
        unsafe { erased::write::<S, H>(claim.slot(), handler, &[]) };
        let tag = sender.tag(len);
        match claim.publish(tag.0) {
            // SAFETY: that is what has just been published.
            (ticket, true) => unsafe { sender.end_carefully(ticket, tag) },
            (_, false) => Ok(()),
        }
    }
}

impl<S: State + ?Sized, H> Deref for Reservation<'_, S, H> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are initialised, and this reservation's while it has the claim.
        unsafe { self.bytes().as_ref() }
    }
}

impl<S: State + ?Sized, H> DerefMut for Reservation<'_, S, H> {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and `self` is borrowed exclusively.
        unsafe { self.bytes().as_mut() }
    }
}
