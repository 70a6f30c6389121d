//! The posting end: claim, write, publish, wake, and take back what came too late.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::large::{Large, too_large};
use super::sender::Sender;
use crate::mailbox::callbacks::{HANDLER_SIZE, erased};
use crate::mailbox::shared::Tag;
use crate::mailbox::{Handler, MAX_MAIL_SIZE, MIN_SLOT_SIZE, State};
use crate::ring::{Claim, Miss, Need};
use crate::{Error, ErrorKind, Refused};

impl<S: State + ?Sized> Sender<S> {
    #[inline(always)]
    pub(crate) fn fits<H>(&self, len: usize) -> bool {
        erased::fits::<H>(len, self.body_size)
    }

    /// Posts `handler` with a copy of `bytes`, waiting up to `timeout` for room.
    #[inline(always)]
    pub fn post_bytes<H: Handler<S>>(
        &self,
        handler: H,
        bytes: &[u8],
        timeout: Duration,
    ) -> Result<(), Refused<H>> {
        match self.claim_plainly::<H>(bytes.len()) {
            // SAFETY: the claim is from this ring, and the mail fits.
            Ok(claim) => unsafe { self.fill(claim, handler, bytes) },
            Err(miss) => self.post_otherwise(erased::set_apart(handler), bytes, timeout, miss),
        }
    }

    #[inline(always)]
    pub(super) fn claim_plainly<H>(&self, len: usize) -> Result<Claim<'_>, Miss> {
        // What fits every slot needs no look at this class's, and no call to copy.
        let is_small = erased::fits::<H>(len, HANDLER_SIZE + MIN_SLOT_SIZE);
        if is_small || len == 0 && self.fits::<H>(0) {
            self.ring.claim_plainly()
        } else {
            Err(Miss::NONE)
        }
    }

    #[cold]
    #[inline(never)]
    pub(super) fn post_otherwise<H: Handler<S>>(
        &self,
        handler: H,
        bytes: &[u8],
        timeout: Duration,
        miss: Miss,
    ) -> Result<(), Refused<H>> {
        if !self.fits::<H>(bytes.len()) {
            return self.post_large(handler, bytes, timeout);
        }
        match self.ring.after(miss).map_or_else(|| self.claim(timeout), Ok) {
            // SAFETY: the claim is from this ring, and the mail fits.
            Ok(claim) => unsafe { self.fill(claim, handler, bytes) },
            Err(kind) => Err(Refused { kind, value: handler }),
        }
    }

    /// # Safety
    /// The claim is from this ring, and the mail fits its slot.
    #[inline(always)]
    unsafe fn fill<H: Handler<S>>(
        &self,
        claim: Claim<'_>,
        handler: H,
        bytes: &[u8],
    ) -> Result<(), Refused<H>> {
        // SAFETY: the caller's promise, and then that is what has just been published.
        unsafe {
            erased::write::<S, H>(claim.slot(), handler, bytes);
            let Some(ticket) = self.publish(claim, bytes.len()) else { return Ok(()) };
            self.end_carefully::<H>(ticket, self.tag(bytes.len()))
                .map_err(|refused| refused.map(|mail| mail.0))
        }
    }

    /// Returns the ticket, if the post must [end carefully](Self::end_carefully).
    ///
    /// # Safety
    /// The claim is from this ring, and its slot holds a mail with `len` bytes.
    #[inline(always)]
    pub(super) unsafe fn publish(&self, claim: Claim<'_>, len: usize) -> Option<u64> {
        let (ring, ticket) = (claim.ring(), claim.publish(self.tag(len).0));
        ring.is_careful(ticket).then_some(ticket)
    }

    #[cold]
    pub(super) fn post_large<H: Handler<S>>(
        &self,
        handler: H,
        bytes: &[u8],
        timeout: Duration,
    ) -> Result<(), Refused<H>> {
        const { assert!(size_of::<Large<H>>() <= HANDLER_SIZE + MIN_SLOT_SIZE) };
        // The room comes first, so that nothing is copied for a post that is refused.
        let room = if self.control.0.refuse_large || bytes.len() > MAX_MAIL_SIZE {
            Err(self.refuse(ErrorKind::TooLarge))
        } else {
            self.reserve_slot::<Large<H>>(0, timeout)
        };
        let room = match room {
            Ok(room) => room,
            Err(kind) => return Err(Refused { kind, value: handler }),
        };
        let large =
            Large::new(handler, bytes).inspect_err(|refused| _ = self.refuse(refused.kind))?;
        room.commit(large).map_err(|refused| refused.map(|(large, _)| *large.handler))
    }

    #[inline(always)]
    pub(crate) fn tag(&self, len: usize) -> Tag {
        Tag(self.least_tag + len as u32)
    }

    /// The error for a refusal of `len` bytes. If they were too many, it names the limit.
    #[cold]
    pub(crate) fn explain(&self, kind: ErrorKind, len: usize, reserved: bool) -> Error {
        let in_slot = reserved || self.control.0.refuse_large;
        match kind {
            ErrorKind::TooLarge => too_large(len, in_slot.then(|| self.body_size - HANDLER_SIZE)),
            _ => kind.into(),
        }
    }

    /// Wakes the owner for a published mail. If it is too late, the mail comes back.
    ///
    /// # Safety
    /// This thread has just published an `H` in this ring, with that ticket and tag, and the ring
    /// outlives `'ring`.
    #[cold]
    pub(crate) unsafe fn end_carefully<'ring, H>(
        &self,
        ticket: u64,
        tag: Tag,
    ) -> Result<(), Refused<(H, &'ring mut [u8])>> {
        if self.ring.is_sampled(ticket) {
            self.stamp(ticket..ticket + 1);
        }
        // That fence is also the one that `is_sealed` asks for.
        self.control.0.owner_wakeup.notify_all();
        if self.ring.is_sealed()
            && let Some(slot) = self.ring.reclaim(ticket)
        {
            // SAFETY: the slot is this thread's again, for good: a closed ring reuses none.
            let value = unsafe { erased::read::<H>(slot, tag) };
            return Err(Refused { kind: self.refuse(ErrorKind::Closed), value });
        }
        Ok(())
    }

    /// Notes the time for those of these tickets that are sampled.
    #[inline]
    pub(super) fn stamp(&self, tickets: std::ops::Range<u64>) {
        self.control.sampler(self.class).inspect(|sampler| sampler.stamp(tickets));
    }

    pub(super) fn note_full(&self) {
        self.control.meters().classes[self.class].high_water.raise_to(self.ring.capacity());
    }

    #[inline(always)]
    pub(crate) fn claim(&self, timeout: Duration) -> Result<Claim<'_>, ErrorKind> {
        match self.ring.claim_plainly() {
            Ok(claim) => Ok(claim),
            Err(miss) => self.claim_after(miss, timeout),
        }
    }

    #[inline(never)]
    pub(super) fn claim_after(
        &self,
        miss: Miss,
        timeout: Duration,
    ) -> Result<Claim<'_>, ErrorKind> {
        let claim = |need| self.ring.claim(need);
        let ample = self.ring.after(miss).map_or_else(|| claim(Need::AmpleRoom), Ok);
        ample.or_else(|kind| self.wait_for_room(kind, timeout, claim))
    }

    /// Counts a refusal.
    #[cold]
    pub(crate) fn refuse(&self, kind: ErrorKind) -> ErrorKind {
        if kind == ErrorKind::Full {
            self.note_full();
        }
        // Ordering: a statistic.
        self.control.0.classes[self.class].refused.fetch_add(1, Ordering::Relaxed);
        kind
    }
}
