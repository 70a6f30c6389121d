//! The producers' side: claim, publish, and take back what came too late.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Range;

use super::slot::BLANK;
use super::{CLOSED, ORPHAN, Ring, Slot};
use crate::ErrorKind;
use crate::sync::Ordering;

/// A post's fence waits for its slot's line, so an earlier post asks for it.
const PREFETCH_DISTANCE: u64 = 2;

impl Ring {
    /// Claims one slot, or says `Full` or `Closed`.
    #[inline(always)]
    pub(crate) fn claim(&self) -> Result<Claim<'_>, ErrorKind> {
        loop {
            if let Some(claim) = self.usable(self.claim_tickets(1)?.start) {
                return Ok(claim);
            }
        }
    }

    /// Claims up to `wanted` slots at once: at most half the capacity, so that a producer stopped
    /// here leaves room for others. If all turn out void, there are none.
    #[inline]
    pub(crate) fn claim_many(&self, wanted: usize) -> Result<Claims<'_>, ErrorKind> {
        let tickets = self.claim_tickets((wanted as u64).min(self.capacity / 2).max(1))?;
        Ok(Claims { ring: self, tickets })
    }

    #[inline(always)]
    fn claim_tickets(&self, wanted: u64) -> Result<Range<u64>, ErrorKind> {
        let producers = &*self.producers;
        // Ordering: a ticket carries no data, and one word has one order of writes, so a post
        // that happens after another draws a higher ticket.
        let mut tail = producers.tail.load(Ordering::Relaxed);
        loop {
            // Ordering: pairs with the store below, passing on what that thread acquired.
            let mut limit = producers.known_limit.load(Ordering::Acquire);
            if tail + wanted > limit {
                if tail & CLOSED != 0 {
                    return Err(ErrorKind::Closed);
                }
                // Ordering: pairs with `Reader::grant`, so the slots below it are free and their
                // void tickets are on record.
                limit = self.limit.load(Ordering::Acquire);
                if tail >= limit {
                    return Err(ErrorKind::Full);
                }
                // Ordering: pairs with the load above.
                producers.known_limit.store(limit, Ordering::Release);
            }
            let end = limit.min(tail + wanted);
            // Ordering: as for the first load of `tail`.
            match producers.tail.compare_exchange_weak(
                tail,
                end,
                Ordering::Relaxed,
                Ordering::Relaxed,
            ) {
                Ok(_) => return Ok(tail..end),
                Err(current) => tail = current,
            }
        }
    }

    #[inline(always)]
    fn usable(&self, ticket: u64) -> Option<Claim<'_>> {
        // Ordering: if this ticket is void, acquiring `limit` has made that visible.
        if ticket <= self.highest_void.load(Ordering::Relaxed) && self.is_void(ticket) {
            return None;
        }
        self.slots.get(ticket + PREFETCH_DISTANCE).prefetch();
        let slot = self.slots.get(ticket);
        slot.enter();
        Some(Claim { slot, ticket, ring: PhantomData })
    }

    /// A slot's tickets up to its last void one are void, except the one that holds it.
    #[cold]
    fn is_void(&self, ticket: u64) -> bool {
        let hold = self.holds.at(ticket);
        // Ordering: pairs with `Reader::grant`, so that a producer whose own hole caused the void
        // ticket sees the hold as well.
        ticket <= hold.last_void.load(Ordering::Acquire)
            && ticket != hold.ticket.load(Ordering::Relaxed) & !ORPHAN
    }

    /// Whether mail just published may have come too late. Ask after a `SeqCst` fence, which pairs
    /// with the one in `Reader::seal`: either this says yes, or the reader sees the mail.
    #[inline(always)]
    pub(crate) fn is_sealed(&self) -> bool {
        // Ordering: pairs with `Reader::seal`, and makes its orphan marks visible.
        self.sealed.load(Ordering::Acquire)
    }

    /// Takes back published mail from a sealed ring, unless the reader has it. Take a batch back
    /// newest first: the reader adopts oldest first, so it keeps a prefix.
    #[cold]
    pub(crate) fn reclaim(&self, ticket: u64) -> Option<Slot> {
        self.adopt_orphan(ticket).then(|| self.slots.get(ticket))
    }

    pub(super) fn adopt_orphan(&self, ticket: u64) -> bool {
        let held = &self.holds.at(ticket).ticket;
        // Ordering: this only picks a winner. The producer wrote the mail itself, and the reader
        // has acquired its stamp.
        held.compare_exchange(ticket | ORPHAN, ticket, Ordering::Relaxed, Ordering::Relaxed).is_ok()
    }
}

/// The sole right to fill one slot. Dropping it gives the room back.
pub(crate) struct Claim<'r> {
    slot: Slot,
    ticket: u64,
    ring: PhantomData<&'r Ring>,
}

impl Claim<'_> {
    #[inline(always)]
    pub(crate) fn slot(&self) -> Slot {
        self.slot
    }

    /// Hands the slot to the reader and returns its ticket. The tag is not `u32::MAX`.
    #[inline(always)]
    pub(crate) fn publish(self, tag: u32) -> u64 {
        let claim = ManuallyDrop::new(self);
        claim.slot.publish(tag);
        claim.ticket
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.slot.publish(BLANK);
    }
}

/// The usable slots of one claim, oldest first. Dropping it gives the rest back.
pub(crate) struct Claims<'r> {
    ring: &'r Ring,
    tickets: Range<u64>,
}

impl Claims<'_> {
    /// The tickets not yet handed out, void ones included.
    pub(crate) fn tickets(&self) -> Range<u64> {
        self.tickets.clone()
    }
}

impl<'r> Iterator for Claims<'r> {
    type Item = Claim<'r>;

    #[inline(always)]
    fn next(&mut self) -> Option<Claim<'r>> {
        self.tickets.find_map(|ticket| self.ring.usable(ticket))
    }
}

impl Drop for Claims<'_> {
    #[inline]
    fn drop(&mut self) {
        self.for_each(drop);
    }
}
