//! Claims that are not yet published: stepping over them, sleeping on them, and closing on them.

use super::super::slot::BLANK;
use super::super::{LENT, ORPHAN, TICKET, Tally};
use super::{Reader, Ready};
use crate::os::barrier;
use crate::sync::{Ordering, SPINS, fence, spin_loop};

/// The mails with no sleep between them after which producers may skip their fence.
const STEADY_TRAFFIC: u64 = if SPINS { 64 } else { 1 };
/// How often to look at a hole before paying for a barrier: a few microseconds in all.
const LOOKS_AT_A_HOLE: u32 = if SPINS { 256 } else { 0 };

/// Whether producers pass a fence after each post, as `Ring::careless_bits` tells them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fencing {
    Skipped,
    /// Until this many mails have been taken.
    Until(u64),
    /// There is no heavy barrier, or the host forbids it.
    Always,
    Sealed,
}

impl Reader {
    /// Moves `head` over every ticket below `claimed` and any published ones after that.
    pub(super) fn gather(&mut self, claimed: u64) {
        while self.head < self.limit {
            let ticket = self.head;
            if self.voids.front() == Some(&ticket) {
                self.hold_running();
                self.voids.pop_front();
                self.head += 1;
                continue;
            }
            let mail = self.published(ticket);
            if mail.is_none() && ticket >= claimed {
                break;
            }
            self.hold_running();
            self.head += 1;
            self.hold(ticket);
            self.backlog.push(ticket);
            match mail {
                Some(mail) => self.fill(mail),
                None => self.holes.push(ticket),
            }
        }
        // Seeing a mail published makes visible every post that happened before it. So look until
        // nothing more turns up, and no mail is listed as ready without those posts.
        while self.look_at_holes() | self.look_at_parked() {}
        self.update_clear_until();
    }

    /// Lists the holes that have been filled, and says whether there were any. A hole that turns
    /// out to be a reservation, which may stay open for long, is parked.
    fn look_at_holes(&mut self) -> bool {
        let (mut holes, mut found) = (std::mem::take(&mut self.holes), false);
        holes.retain(|&ticket| {
            if let Some(mail) = self.published(ticket) {
                self.fill(mail);
                found = true;
                return false;
            }
            let parks = self.fencing != Fencing::Sealed && self.slots.get(ticket).park();
            self.parked += usize::from(parks);
            !parks
        });
        self.holes = holes;
        found
    }

    /// Lists the parked reservations that have reported their end.
    fn look_at_parked(&mut self) -> bool {
        // Ordering: the swap below acquires.
        if self.parked == 0 || self.ring.reported.load(Ordering::Relaxed) == 0 {
            return false;
        }
        // Ordering: pairs with `Ring::report`.
        let mut ticket = self.ring.reported.swap(0, Ordering::Acquire);
        while ticket != 0 {
            // Ordering: acquired above. Read it first, as `fill` may free the slot.
            let next = self.ring.holds.at(ticket).next_reported.load(Ordering::Relaxed);
            self.fill(self.published(ticket).expect("it is published before it is reported"));
            self.parked -= 1;
            ticket = next;
        }
        true
    }

    fn fill(&mut self, Ready { ticket, tag, slot }: Ready) {
        if tag != BLANK {
            return self.backlog.fill(ticket, tag);
        }
        Tally::count(&self.ring.tally.unused);
        self.backlog.remove(ticket);
        slot.clear(true);
        self.unhold(ticket);
        self.grant_past_voids();
    }

    /// Has producers fence after each post. Call it before the last look ahead of a sleep: every
    /// post is then either found by that look, or goes on to wake the sleeper.
    #[inline]
    pub(crate) fn require_fences(&mut self) {
        if self.fencing == Fencing::Skipped {
            self.end_skipping();
        }
        if matches!(self.fencing, Fencing::Skipped | Fencing::Until(_)) {
            self.fencing = Fencing::Until(self.ring.taken() + STEADY_TRAFFIC);
        }
    }

    #[cold]
    fn end_skipping(&mut self) {
        // Ordering: published by the write to `tail`.
        self.ring.careless_bits.store(0, Ordering::Relaxed);
        // Ordering: pairs with `Ring::claim_tickets`, so whoever claims later is careful.
        let tail = self.ring.producers.tail.fetch_or(0, Ordering::Release);
        self.ring.recall(tail);
        let claimed = if tail & LENT == 0 { tail & TICKET } else { self.ring.tail() };
        // An earlier claim matters only while it is a hole, which is seldom for long.
        for _ in 0..=LOOKS_AT_A_HOLE {
            self.gather(claimed);
            if self.holes.is_empty() {
                return;
            }
            if SPINS {
                spin_loop();
            }
        }
        // Pairs with the light one in `Ring::is_careful`: after this, a hole's stamp is visible or
        // its producer has yet to read `careless_bits`.
        barrier::heavy();
    }

    /// Lets producers skip their fence again, if traffic has been steady since the last sleep.
    #[inline]
    pub(crate) fn allow_skipping_fences(&mut self) {
        // A hole that outlasted one sleep would cost a barrier before each.
        if matches!(self.fencing, Fencing::Until(end) if self.ring.taken() >= end)
            && self.holes.is_empty()
            && barrier::is_available()
        {
            self.fencing = Fencing::Skipped;
            // Ordering: a producer that misses this only fences needlessly.
            self.ring.careless_bits.store(self.ring.sample_mask, Ordering::Relaxed);
        }
    }

    /// Closes the ring and settles, without waiting, who owns each claim. Afterwards the backlog
    /// lists every mail whose post succeeded; any other goes back to its producer.
    pub(crate) fn seal(&mut self) {
        self.ring.close();
        self.require_fences();
        self.fencing = Fencing::Sealed;
        // Parked reservations become plain holes again, and their reports are ignored.
        self.parked = 0;
        self.holes.clear();
        self.holes.extend(self.backlog.holes());
        self.gather(self.ring.tail());
        if self.holes.is_empty() {
            return;
        }
        for &ticket in &self.holes {
            // Ordering: published by the store to `sealed`.
            self.ring.holds.at(ticket).ticket.store(ticket | ORPHAN, Ordering::Relaxed);
        }
        // Ordering: pairs with `Ring::is_sealed`.
        self.ring.sealed.store(true, Ordering::Release);
        // Ordering: pairs with the fence that a producer passes between publishing and
        // `is_sealed`, so at least one side sees the other.
        fence(Ordering::SeqCst);
        // Look newest first, so that a batch is seen as a prefix. Adopt oldest first, as
        // `Ring::reclaim` expects.
        let mut holes = std::mem::take(&mut self.holes);
        holes.reverse();
        holes.retain(|&ticket| self.published(ticket).is_some());
        holes.reverse();
        holes.retain(|&ticket| self.ring.adopt_orphan(ticket));
        self.holes = holes;
        self.gather(0);
    }
}
