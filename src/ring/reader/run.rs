//! The reader's short way from one mail to the next, while nothing is held or void.

use super::super::{Producers, Slot, Tally};
use super::{Reader, Ready};
use crate::sync::{Ordering, lends_tails, observer};

/// How a ring's tail stood when nothing was waiting. Whoever holds this keeps the ring alive.
#[derive(Clone, Copy)]
pub(crate) struct Quiet {
    producers: *const Producers,
    claims: u64,
}

impl Quiet {
    /// That of no ring, which always lasts.
    #[inline(always)]
    pub(crate) fn none() -> Self {
        #[cfg(not(corepost_loom))]
        // SAFETY: it is only atomics.
        static UNUSED: Producers = unsafe { std::mem::zeroed() };
        #[cfg(not(corepost_loom))]
        return Self { producers: &UNUSED, claims: 0 };
        #[cfg(corepost_loom)]
        Self { producers: std::ptr::null(), claims: 0 }
    }

    /// Whether there has been no claim since.
    #[inline(always)]
    pub(crate) fn lasts(&self) -> bool {
        // SAFETY: the ring is alive.
        cfg!(corepost_loom) && self.producers.is_null()
            || unsafe { &*self.producers }.claims() == self.claims
    }
}

impl Producers {
    /// A number that changes with each claim. It never has all its bits set.
    #[inline(always)]
    fn claims(&self) -> u64 {
        // Ordering: as in `Ring::tail`.
        let tail = self.tail.load(Ordering::Relaxed);
        tail.wrapping_add(if lends_tails() { self.loan.lent_tail() } else { 0 })
    }
}

impl Reader {
    /// Lets up to `more` mails follow the one that has just been taken, in the slots after its own.
    #[inline(always)]
    pub(crate) fn begin_run(&mut self, more: u32) {
        let end = (self.head + u64::from(more)).min(self.clear_until);
        let is_plain = self.held == 0 && !observer::is_installed();
        self.run_end = if is_plain { end.min(self.slots.lap_end(self.head - 1)) } else { 0 };
    }

    /// The mail after the one in `slot`, if it is ready and part of the run.
    #[inline(always)]
    pub(crate) fn peek_in_run(&self, slot: Slot) -> Option<Ready> {
        if self.head >= self.run_end {
            return None;
        }
        // SAFETY: it is this ring's, and a run ends with its lap.
        let slot = unsafe { self.slots.after(slot) };
        slot.tag_of_mail().map(|tag| Ready { ticket: self.head, tag, slot })
    }

    /// Finishes the mail in `slot`, and takes `next`, which `peek_in_run` has just returned.
    #[inline(always)]
    pub(crate) fn go_on(&mut self, slot: Slot, next: Ready) {
        self.head = next.ticket + 1;
        slot.prefetch_to_clear();
        slot.clear(false);
        self.raise_limit();
        Tally::count(&self.ring.tally.taken);
        next.slot.enter(false);
    }

    /// The mail that was taken last and has not finished. Its tag has been used.
    #[inline(always)]
    pub(crate) fn last_taken(&self) -> Ready {
        let ticket =
            if self.is_running { self.head - 1 } else { self.started[self.started.len() - 1] };
        Ready { ticket, tag: 0, slot: self.slots.get(ticket) }
    }

    /// One that lasts only if nothing is waiting now, and `may_last`.
    #[inline(always)]
    pub(crate) fn quiet(&self, may_last: bool) -> Quiet {
        let producers = &*self.ring.producers;
        let claims = may_last.then(|| producers.claims()).filter(|_| self.is_quiet());
        Quiet { producers, claims: claims.unwrap_or(u64::MAX) }
    }
}
