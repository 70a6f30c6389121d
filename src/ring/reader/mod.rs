//! The consumer's side: take ready mail in order, and give its room back.
//!
//! What the reader does about unpublished claims is in [`holes`].

mod holes;
mod run;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use holes::Fencing;
pub(crate) use run::Quiet;

use super::backlog::Backlog;
use super::slot::{BLANK, Slots};
use super::{FIRST_TICKET, Ring, Slot, Tally, list};
use crate::Result;
use crate::sync::Ordering;

/// A published mail that has not been taken.
#[derive(Clone, Copy)]
pub(crate) struct Ready {
    pub(crate) ticket: u64,
    pub(crate) tag: u32,
    pub(crate) slot: Slot,
}

/// Which mail a search accepts.
#[derive(Clone)]
pub(crate) struct Wanted {
    pub(crate) tickets: Range<u64>,
    pub(crate) least_tag: u32,
}

impl Wanted {
    pub(crate) const ANY: Self = Self { tickets: 0..u64::MAX, least_tag: 0 };

    #[inline(always)]
    fn accepts(&self, mail: Ready) -> bool {
        self.tickets.contains(&mail.ticket) && mail.tag >= self.least_tag
    }
}

/// The one consumer of a [`Ring`].
///
/// A claimed ticket below `head` is a hole, ready, running or finished. The lists never outgrow
/// the capacity, so nothing here allocates.
pub(crate) struct Reader {
    ring: Arc<Ring>,
    /// Copies of the ring's, which save a load for each mail.
    slots: Slots,
    sample_mask: u64,
    head: u64,
    /// While `head` is below this, nothing waits before it and its slot holds no older ticket.
    clear_until: u64,
    /// The same for a [run], which ends if anything is held, or its last mail finishes.
    run_end: u64,
    limit: u64,
    /// The limit when blocked producers were last told of it.
    announced: u64,
    /// The mail just before `head` is running, and is not in `started`.
    is_running: bool,
    /// Running mails that are held: they have yielded, or came from the backlog.
    started: Vec<u64>,
    /// Holes and ready mail below `head`.
    backlog: Backlog,
    /// The holes to look at again, oldest first: all but the parked reservations.
    holes: Vec<u64>,
    parked: usize,
    /// Void tickets from `head` on.
    voids: VecDeque<u64>,
    /// How many tickets are recorded in `Ring::holds`.
    held: usize,
    fencing: Fencing,
}

impl Reader {
    pub(super) fn new(ring: Arc<Ring>, may_skip_fences: bool) -> Result<Self> {
        let capacity = ring.capacity as usize;
        Ok(Self {
            slots: ring.slots,
            sample_mask: ring.sample_mask,
            head: FIRST_TICKET,
            clear_until: u64::MAX,
            run_end: 0,
            limit: FIRST_TICKET + ring.capacity,
            announced: FIRST_TICKET + ring.capacity,
            is_running: false,
            started: list(capacity)?,
            backlog: Backlog::new(capacity)?,
            holes: list(capacity)?,
            parked: 0,
            voids: list(capacity)?.into(),
            held: 0,
            fencing: if may_skip_fences { Fencing::Skipped } else { Fencing::Always },
            ring,
        })
    }

    /// The oldest ready mail that is wanted. Mail behind a new hole is found only by a `thorough`
    /// look, which reads `tail`.
    #[inline(always)]
    pub(crate) fn peek(&mut self, thorough: bool, wanted: Wanted) -> Option<Ready> {
        if self.head < self.clear_until {
            match self.published(self.head) {
                Some(mail) if mail.tag != BLANK && wanted.accepts(mail) => return Some(mail),
                None if !thorough || self.ring.ends_before(self.head) => return None,
                _ => {}
            }
        }
        self.search(thorough, wanted)
    }

    /// The mail straight after `previous`, if it is ready and the oldest.
    #[inline(always)]
    pub(crate) fn peek_after(&self, previous: Ready) -> Option<Ready> {
        // Computed from `previous`, so that the look need not wait for the store to `head`.
        let ticket = previous.ticket + 1;
        if ticket != self.head || ticket >= self.clear_until {
            return None;
        }
        self.published(ticket).filter(|mail| mail.tag != BLANK)
    }

    #[inline(always)]
    pub(crate) fn is_sampled(&self, mail: Ready) -> bool {
        mail.ticket & self.sample_mask == 0
    }

    /// How many tickets lie between this mail's and the next that is sampled.
    #[inline(always)]
    pub(crate) fn unsampled_after(&self, mail: Ready) -> u64 {
        !mail.ticket & self.sample_mask
    }

    /// The places that were taken as `last` finished, if they seem to be more than `known`. Looking
    /// at one slot spares the producers their cache line.
    #[inline(always)]
    pub(crate) fn depth_beyond(&self, known: u64, last: Ready) -> Option<u64> {
        let capacity = self.ring.capacity;
        let is_deeper =
            known == 0 || known < capacity && self.published(last.ticket + known).is_some();
        is_deeper.then(|| capacity.min((capacity + 1).saturating_sub(self.free_room())))
    }

    /// Guesses whether the number of waiting mails is one of `depths`, from two slots that no producer
    /// is likely to be writing. Neither bound is 0 or above the capacity, unless there are no depths.
    pub(crate) fn seems_as_deep_as(&self, depths: Range<u64>) -> bool {
        let has = |count| self.published(self.head + count - 1).is_some();
        !depths.is_empty() && !has(depths.end) && has(depths.start)
    }

    /// Whether it is plain, from `tail`, that nothing is waiting.
    #[inline(always)]
    pub(crate) fn is_quiet(&self) -> bool {
        self.head < self.clear_until && self.ring.ends_before(self.head)
    }

    /// No older ticket holds this ticket's slot.
    #[inline(always)]
    fn published(&self, ticket: u64) -> Option<Ready> {
        let slot = self.slots.get(ticket);
        slot.tag().map(|tag| Ready { ticket, tag, slot })
    }

    #[cold]
    fn search(&mut self, thorough: bool, wanted: Wanted) -> Option<Ready> {
        self.listed(&wanted).or_else(|| {
            self.gather(if thorough { self.ring.tail() } else { 0 });
            self.listed(&wanted)
        })
    }

    fn listed(&self, wanted: &Wanted) -> Option<Ready> {
        let (ticket, tag) = self.backlog.first(wanted.tickets.start, wanted.least_tag)?;
        (ticket < wanted.tickets.end).then(|| Ready { ticket, tag, slot: self.slots.get(ticket) })
    }

    fn update_clear_until(&mut self) {
        // With nothing held, the limit is a whole capacity ahead, and moves on with `head`.
        let end = if self.held == 0 { u64::MAX } else { self.limit };
        self.clear_until =
            if self.backlog.is_empty() { *self.voids.front().unwrap_or(&end) } else { 0 };
    }

    /// Takes the mail that `peek` has just returned. Its slot is the caller's until `finish`.
    #[inline(always)]
    pub(crate) fn take(&mut self, Ready { ticket, slot, .. }: Ready) {
        self.hold_running();
        if ticket == self.head {
            (self.is_running, self.head) = (true, ticket + 1);
        } else {
            self.take_listed(ticket);
        }
        Tally::count(&self.ring.tally.taken);
        slot.enter(true);
    }

    #[cold]
    fn take_listed(&mut self, ticket: u64) {
        self.backlog.remove(ticket);
        self.started.push(ticket);
        self.update_clear_until();
    }

    /// Ends the use of the mail that was taken last, and gives its room back.
    #[inline(always)]
    pub(crate) fn finish(&mut self, Ready { ticket, slot, .. }: Ready) {
        slot.clear(true);
        if self.held == 0 {
            (self.is_running, self.run_end) = (false, 0);
            self.raise_limit();
        } else {
            self.finish_among_held(ticket);
        }
    }

    #[cold]
    fn finish_among_held(&mut self, ticket: u64) {
        if !std::mem::take(&mut self.is_running) {
            self.started.pop();
            self.unhold(ticket);
        }
        self.grant_past_voids();
    }

    /// Whether a mail with a ticket below `end` has been taken and has not finished.
    pub(crate) fn is_running_before(&self, end: u64) -> bool {
        self.is_running && self.head <= end || self.started.iter().any(|&ticket| ticket < end)
    }

    /// Whether the last thorough look left a claim below `end` that has not been published.
    pub(crate) fn has_hole_before(&self, end: u64) -> bool {
        self.backlog.holes().next().is_some_and(|ticket| ticket < end)
    }

    /// A running mail is recorded as held only if it moves the reader on, as by a yield.
    #[inline(always)]
    fn hold_running(&mut self) {
        #[cold]
        fn record(reader: &mut Reader) {
            let ticket = reader.head - 1;
            reader.is_running = false;
            reader.started.push(ticket);
            reader.hold(ticket);
            reader.update_clear_until();
        }
        if self.is_running {
            record(self);
        }
    }

    fn hold(&mut self, ticket: u64) {
        // Ordering: a producer needs this only after acquiring a later `last_void`.
        self.ring.holds.at(ticket).ticket.store(ticket, Ordering::Relaxed);
        (self.held, self.run_end) = (self.held + 1, 0);
    }

    fn unhold(&mut self, ticket: u64) {
        // Ordering: the ticket's producer has published, and to any other both values mean void.
        self.ring.holds.at(ticket).ticket.store(0, Ordering::Relaxed);
        self.held -= 1;
    }

    /// Adds one usable ticket. Those on the way whose slots are held become void.
    fn grant_past_voids(&mut self) {
        self.hold_running();
        // Ordering: this thread's own write.
        while self.ring.holds.at(self.limit).ticket.load(Ordering::Relaxed) != 0 {
            // Ordering: pairs with `Ring::is_void`.
            self.ring.holds.at(self.limit).last_void.store(self.limit, Ordering::Release);
            // Ordering: published by `raise_limit`.
            self.ring.highest_void.store(self.limit, Ordering::Relaxed);
            self.voids.push_back(self.limit);
            Tally::count(&self.ring.tally.unused);
            self.limit += 1;
        }
        self.raise_limit();
        self.update_clear_until();
    }

    #[inline(always)]
    fn raise_limit(&mut self) {
        self.limit += 1;
        // Ordering: pairs with `Ring::claim_tickets`, and hands the slot back to the producers.
        self.ring.limit.store(self.limit, Ordering::Release);
    }

    /// At least the room that has come back since [`announce_room`](Self::announce_room).
    #[inline(always)]
    pub(crate) fn unannounced_room(&self) -> u64 {
        self.limit - self.announced
    }

    /// Returns that, for a caller who tells the blocked producers.
    #[inline(always)]
    pub(crate) fn announce_room(&mut self) -> u64 {
        self.limit - std::mem::replace(&mut self.announced, self.limit)
    }

    /// How many tickets are left to claim, void ones included.
    pub(crate) fn free_room(&self) -> u64 {
        self.limit - self.ring.tail()
    }

    /// Takes the oldest mail of a sealed ring, to be released unrun.
    pub(crate) fn discard(&mut self) -> Option<Ready> {
        let mail = self.listed(&Wanted::ANY)?;
        self.backlog.remove(mail.ticket);
        mail.slot.enter(true);
        Some(mail)
    }
}
