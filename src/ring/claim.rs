//! The producers' side: claim, publish, and take back what came too late.

use std::mem::ManuallyDrop;
use std::ops::Range;

use super::{GATE, ORPHAN, REFUSALS, Ring, Slot, refuses};
use crate::ErrorKind;
use crate::os::{barrier, processor};
use crate::sync::{Ordering, lends_tails, observer};

/// Stands for a claim that another producer has beaten. No ticket is this low.
const LOST: u64 = 1;

/// How much room a claim must find, once the room that producers know of is used up.
///
/// Looking for more takes the cache line of `limit`, which the reader writes after every mail. A
/// producer that did so for every few places would halve the reader's speed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    AnyRoom,
    /// More than the last place, which a busy producer leaves to a rare one.
    RoomToSpare,
    /// More than [`Ring::little_room`].
    AmpleRoom,
    /// Any room, even if the gate is shut.
    RoomPastTheGate,
}

impl Need {
    /// The bit of `tail` that it overlooks, if any.
    #[inline(always)]
    fn gate(self) -> u64 {
        if self == Self::RoomPastTheGate { GATE } else { 0 }
    }
}

impl Ring {
    /// An eighth of the capacity.
    pub(crate) fn little_room(&self) -> u64 {
        self.capacity / 8
    }

    /// How many free places are too few for it.
    #[inline(always)]
    fn too_few_for(&self, need: Need) -> u64 {
        match need {
            Need::AmpleRoom => self.little_room(),
            Need::RoomToSpare => self.little_room().min(1),
            Need::AnyRoom | Need::RoomPastTheGate => 0,
        }
    }

    /// What a claim of any room would answer now.
    #[inline]
    pub(crate) fn check_room(&self, need: Need) -> Result<(), ErrorKind> {
        // Ordering: these carry no data, and before a wait the event's fence makes them fresh.
        let tail = self.producers.tail.load(Ordering::Relaxed) & !need.gate();
        if refuses(tail) {
            return Err(ErrorKind::Closed);
        }
        let tail = self.next_ticket(tail);
        let limits = [&self.producers.known_limit, &self.limit];
        let has_room = limits.iter().any(|limit| tail < limit.load(Ordering::Relaxed));
        has_room.then_some(()).ok_or(ErrorKind::Full)
    }

    /// Claims one slot if nothing is unusual, with no call. A miss must go to [`after`](Self::after).
    #[inline(always)]
    pub(crate) fn claim_plainly(&self) -> Result<Claim<'_>, Miss> {
        let (producers, thread) = (&*self.producers, processor::this_thread());
        // Ordering: here and below, as in `claim_tickets` and `limit_for`.
        let limit = || producers.known_limit.load(Ordering::Acquire);
        if self.is_borrower(thread) {
            let ticket = producers.loan.lent_tail();
            if ticket < limit()
                && let Some(stands) = self.claim_lent(ticket..ticket + 1)
            {
                return if stands {
                    Ok(self.enter(ticket, false))
                } else {
                    Err(Miss { disputed: ticket })
                };
            }
        } else if lends_tails() && self.has_claimed_last(thread) {
            // A model without loans takes these same steps in `claim_tickets`, and so not twice.
            let tail = producers.tail.load(Ordering::Relaxed);
            let swap = || {
                producers.tail.compare_exchange(
                    tail,
                    tail + 1,
                    Ordering::Acquire,
                    Ordering::Relaxed,
                )
            };
            if tail < limit() {
                return match swap() {
                    Ok(_) => Ok(self.enter(tail, false)),
                    Err(_) => Err(Miss { disputed: processor::apart(LOST) }),
                };
            }
        }
        // As a constant, it would be loaded ahead of each test above.
        Err(Miss { disputed: processor::apart(0) })
    }

    /// The claim that a miss was after all, if it was.
    #[inline]
    pub(crate) fn after(&self, Miss { disputed }: Miss) -> Option<Claim<'_>> {
        if disputed == LOST {
            self.back_off(0);
        }
        (disputed > LOST && disputed < self.resign()).then(|| self.enter(disputed, false))
    }

    /// Claims one slot, or says `Full` or `Closed`.
    #[inline]
    pub(crate) fn claim(&self, need: Need) -> Result<Claim<'_>, ErrorKind> {
        loop {
            if let Some(claim) = self.claim_tickets(1, need)?.next() {
                return Ok(claim);
            }
        }
    }

    /// Claims one slot without a test, in a ring that is never closed and has no other kind of claim.
    ///
    /// # Safety
    /// The caller has counted this claim against the capacity, and has acquired the room that it counts on.
    #[inline(always)]
    pub(super) unsafe fn claim_granted(&self, may_be_observed: bool) -> Claim<'_> {
        // Ordering: pairs with itself. A ticket may lie in room that only a later grant has counted on,
        // and then that grant's claim has come first, and passes the room on.
        let draw = || self.producers.tail.fetch_add(1, Ordering::AcqRel);
        let mut ticket = draw();
        // Ordering: as in `is_void`.
        while ticket <= self.highest_void.load(Ordering::Relaxed) && self.is_void(ticket) {
            ticket = draw();
        }
        self.enter(ticket, may_be_observed)
    }

    /// Claims up to `wanted` slots at once: at most half the capacity, so that a producer stopped
    /// here leaves room for others. If all turn out void, there are none.
    #[inline]
    pub(crate) fn claim_many(&self, wanted: usize, need: Need) -> Result<Claims<'_>, ErrorKind> {
        self.claim_tickets((wanted as u64).min(self.capacity / 2).max(1), need)
    }

    #[inline]
    fn claim_tickets(&self, wanted: u64, need: Need) -> Result<Claims<'_>, ErrorKind> {
        let (producers, thread) = (&*self.producers, processor::this_thread());
        let (mut losses, mut seen) = (0, None);
        loop {
            // Ordering: a ticket carries no data, and one word has one order of writes, so a post
            // that happens after another draws a higher ticket.
            let tail = seen.take().unwrap_or_else(|| producers.tail.load(Ordering::Relaxed));
            let is_lent = self.is_borrower(thread);
            if is_lent && !self.is_still_lent(tail) {
                self.resign();
                continue;
            } else if !is_lent && !self.meet(tail, thread) {
                continue;
            }
            let gate = tail & need.gate();
            let first = if is_lent { producers.loan.lent_tail() } else { tail - gate };
            let (limit, are_plain) = self.limit_for(first, wanted, need)?;
            let tickets = first..limit.min(first + wanted);
            let has_won = if is_lent {
                self.claim_lent(tickets.clone())
                    .is_some_and(|stands| stands || first < self.resign())
            } else {
                // Ordering: pairs with `Reader::end_skipping`, so a later claim is careful.
                producers
                    .tail
                    .compare_exchange(
                        tail,
                        tickets.end | gate,
                        Ordering::Acquire,
                        Ordering::Relaxed,
                    )
                    .inspect_err(|&current| seen = Some(current))
                    .is_ok()
            };
            if has_won {
                self.note_claim(first, thread);
                return Ok(Claims { ring: self, tickets, are_plain });
            }
            self.back_off(losses);
            losses += 1;
        }
    }

    /// A limit above `first`, and whether the claims up to it are plain.
    #[inline(always)]
    fn limit_for(&self, first: u64, wanted: u64, need: Need) -> Result<(u64, bool), ErrorKind> {
        // Ordering: pairs with the store below, passing on what that thread acquired.
        let known = self.producers.known_limit.load(Ordering::Acquire);
        if first + wanted <= known {
            return Ok((known, true));
        } else if first & REFUSALS != 0 {
            return Err(ErrorKind::Closed);
        }
        // Ordering: pairs with `Reader::raise_limit`, so the slots below it are free and their
        // void tickets are on record.
        let limit = self.limit.load(Ordering::Acquire);
        if first + self.too_few_for(need) >= limit {
            return Err(ErrorKind::Full);
        }
        // Ordering: acquired with `limit`.
        let are_plain =
            first > self.highest_void.load(Ordering::Relaxed) && !observer::is_installed();
        if are_plain {
            // Unless any room will do, the last place stays out of a plain claim's reach.
            let plain_limit = limit - self.too_few_for(need).min(1);
            // Ordering: pairs with the load above.
            self.producers.known_limit.store(plain_limit, Ordering::Release);
        }
        Ok((limit, are_plain))
    }

    #[inline(always)]
    fn enter(&self, ticket: u64, may_be_observed: bool) -> Claim<'_> {
        let slot = self.slots.get(ticket);
        self.slots.prefetch(slot);
        slot.enter(may_be_observed);
        Claim { slot, ticket, ring: self, may_be_observed }
    }

    /// A slot's tickets up to its last void one are void, except the one that holds it.
    #[cold]
    fn is_void(&self, ticket: u64) -> bool {
        // Ordering: if this ticket is void, acquiring `limit` has made that visible.
        if ticket > self.highest_void.load(Ordering::Relaxed) {
            return false;
        }
        let hold = self.holds.at(ticket);
        // Ordering: pairs with `Reader::grant_past_voids`, so that a producer whose own hole caused the void
        // ticket sees the hold as well.
        ticket <= hold.last_void.load(Ordering::Acquire)
            && ticket != hold.ticket.load(Ordering::Relaxed) & !ORPHAN
    }

    /// Whether a post that has just published must go on to fence, wake the reader and ask
    /// [`is_sealed`](Self::is_sealed). If not, the reader is sure to find it. A sampled one always must.
    #[inline(always)]
    pub(crate) fn is_careful(&self, ticket: u64) -> bool {
        // Pairs with the heavy one in `Reader::end_skipping`.
        barrier::light();
        // Ordering: the claim or that barrier makes it visible.
        ticket & self.careless_bits.load(Ordering::Relaxed) == 0
    }

    /// Tells the reader that a parked reservation has been published.
    #[cold]
    fn report(&self, ticket: u64) {
        let link = |next| {
            // Ordering: published by the update.
            self.holds.at(ticket).next_reported.store(next, Ordering::Relaxed);
            Some(ticket)
        };
        // Ordering: pairs with `Reader::look_at_parked`.
        let _ = self.reported.fetch_update(Ordering::Release, Ordering::Relaxed, link);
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
        // A slot that was given up holds no mail.
        self.adopt_orphan(ticket)
            .then(|| self.slots.get(ticket))
            .filter(|slot| slot.tag_of_mail().is_some())
    }

    pub(super) fn adopt_orphan(&self, ticket: u64) -> bool {
        let held = &self.holds.at(ticket).ticket;
        // Ordering: this only picks a winner. The producer wrote the mail itself, and the reader
        // has acquired its stamp.
        held.compare_exchange(ticket | ORPHAN, ticket, Ordering::Relaxed, Ordering::Relaxed).is_ok()
    }
}

/// A plain claim has not come about, or has met the recall of its loan.
#[must_use]
#[repr(transparent)]
pub struct Miss {
    /// Its ticket in that case, or else [`LOST`] or 0.
    disputed: u64,
}

impl Miss {
    /// No claim was tried.
    pub const NONE: Self = Self { disputed: 0 };
}

/// The sole right to fill one slot. Dropping it gives the room back.
pub(crate) struct Claim<'r> {
    slot: Slot,
    ticket: u64,
    ring: &'r Ring,
    may_be_observed: bool,
}

impl<'r> Claim<'r> {
    #[inline(always)]
    pub(crate) fn slot(&self) -> Slot {
        self.slot
    }

    #[inline(always)]
    pub(crate) fn ring(&self) -> &'r Ring {
        self.ring
    }

    pub(super) fn ticket(&self) -> u64 {
        self.ticket
    }

    /// Hands the slot to the reader and returns its ticket. The tag is not `u32::MAX`.
    #[inline(always)]
    pub(crate) fn publish(self, tag: u32) -> u64 {
        let claim = ManuallyDrop::new(self);
        claim.slot.publish(Some(tag), claim.may_be_observed);
        claim.ticket
    }

    /// Turns this into a claim that may stay open for long.
    #[inline(always)]
    pub(crate) fn prolong(self) -> LongClaim<'r> {
        let claim = ManuallyDrop::new(self);
        claim.slot.reserve();
        LongClaim { slot: claim.slot, ticket: claim.ticket, ring: claim.ring }
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.slot.publish(None, self.may_be_observed);
    }
}

/// A [`Claim`] that costs the reader nothing while it is open, and one more locked instruction.
pub(crate) struct LongClaim<'r> {
    slot: Slot,
    ticket: u64,
    ring: &'r Ring,
}

impl LongClaim<'_> {
    #[inline(always)]
    pub(crate) fn slot(&self) -> Slot {
        self.slot
    }

    /// As [`Claim::publish`]. It also says whether the post must end as a careful one does.
    #[inline(always)]
    pub(crate) fn publish(self, tag: u32) -> (u64, bool) {
        let claim = ManuallyDrop::new(self);
        (claim.ticket, claim.end(Some(tag)) || claim.ring.is_careful(claim.ticket))
    }

    /// Says whether it was parked, in which case the reader sleeps without a barrier for it.
    #[inline(always)]
    fn end(&self, tag: Option<u32>) -> bool {
        let parked = self.slot.publish_reserved(tag);
        if parked {
            self.ring.report(self.ticket);
        }
        parked
    }
}

impl Drop for LongClaim<'_> {
    fn drop(&mut self) {
        self.end(None);
    }
}

/// The usable slots of one claim, oldest first. Dropping it gives the rest back.
pub(crate) struct Claims<'r> {
    ring: &'r Ring,
    tickets: Range<u64>,
    are_plain: bool,
}

impl Claims<'_> {
    /// The tickets not yet handed out, void ones included.
    pub(crate) fn tickets(&self) -> Range<u64> {
        self.tickets.clone()
    }

    /// Publishes each slot with `tag`, until `write` says that it has left one empty. Says whether all were filled.
    #[inline(always)]
    pub(crate) fn fill(&mut self, tag: u32, mut write: impl FnMut(Slot) -> bool) -> bool {
        let slots = self.ring.slots;
        while self.are_plain && !self.tickets.is_empty() {
            let Range { start, end } = self.tickets;
            let mut slot = slots.get(start);
            for ticket in start..end.min(slots.lap_end(start)) {
                slots.prefetch(slot);
                slot.enter(false);
                if !write(slot) {
                    return false;
                }
                slot.publish(Some(tag), false);
                // SAFETY: it is one of these slots.
                (self.tickets.start, slot) = (ticket + 1, unsafe { slots.after(slot) });
            }
        }
        for claim in self {
            if !write(claim.slot) {
                return false;
            }
            claim.publish(tag);
        }
        true
    }
}

impl<'r> Iterator for Claims<'r> {
    type Item = Claim<'r>;

    #[inline(always)]
    fn next(&mut self) -> Option<Claim<'r>> {
        let ticket = self.tickets.find(|&ticket| self.are_plain || !self.ring.is_void(ticket))?;
        Some(self.ring.enter(ticket, !self.are_plain))
    }
}

impl Drop for Claims<'_> {
    #[inline]
    fn drop(&mut self) {
        self.for_each(drop);
    }
}
