//! The consumer's side: find ready mail, step over holes, and give room back.

use std::collections::VecDeque;
use std::sync::Arc;

use super::slot::BLANK;
use super::{FIRST_TICKET, ORPHAN, Ring, Slot, Tally};
use crate::sync::{Ordering, fence};
use crate::{Error, ErrorKind, Result};

/// A published mail that has not been taken.
#[derive(Clone, Copy)]
pub(crate) struct Ready {
    pub(crate) ticket: u64,
    pub(crate) tag: u32,
    pub(crate) slot: Slot,
}

/// The one consumer of a [`Ring`].
///
/// A claimed ticket below `head` is a hole, ready, running or finished. The lists never outgrow
/// the capacity, so nothing here allocates.
pub(crate) struct Reader {
    ring: Arc<Ring>,
    head: u64,
    /// While `head` is below this, nothing waits before it and it is not void.
    clear_until: u64,
    limit: u64,
    /// Finished mails whose room has not been granted.
    owed: u64,
    /// The mail that is running, unless it has been recorded as held; 0 for none.
    running: u64,
    /// Claimed and passed, but not seen published; oldest first.
    holes: VecDeque<u64>,
    /// Passed and published; oldest first.
    ready: VecDeque<Ready>,
    /// Void tickets from `head` on.
    voids: VecDeque<u64>,
    /// How many tickets are recorded in `Ring::holds`.
    held: usize,
}

fn list<T>(capacity: u64) -> Result<VecDeque<T>> {
    let mut list = VecDeque::new();
    list.try_reserve_exact(capacity as usize).map_err(|e| Error::new(ErrorKind::OutOfMemory, e))?;
    Ok(list)
}

impl Reader {
    pub(super) fn new(ring: Arc<Ring>) -> Result<Self> {
        let limit = FIRST_TICKET + ring.capacity;
        Ok(Self {
            head: FIRST_TICKET,
            clear_until: limit,
            limit,
            owed: 0,
            running: 0,
            holes: list(ring.capacity)?,
            ready: list(ring.capacity)?,
            voids: list(ring.capacity)?,
            held: 0,
            ring,
        })
    }

    /// The oldest ready mail that `accept` likes. Mail behind a new hole is found only by a
    /// `thorough` look, which reads `tail`.
    #[inline(always)]
    pub(crate) fn peek(&mut self, thorough: bool, accept: impl Fn(Ready) -> bool) -> Option<Ready> {
        if self.head < self.clear_until {
            match self.published(self.head) {
                Some(mail) if mail.tag != BLANK && accept(mail) => return Some(mail),
                None if !thorough || self.ring.tail() <= self.head => return None,
                _ => {}
            }
        }
        self.search(thorough, accept)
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

    /// Whether it is plain, from `tail`, that nothing is waiting.
    #[inline(always)]
    pub(crate) fn is_quiet(&self) -> bool {
        self.head < self.clear_until && self.ring.tail() <= self.head
    }

    /// The ticket is below the limit and not void.
    #[inline(always)]
    fn published(&self, ticket: u64) -> Option<Ready> {
        let slot = self.ring.slots.get(ticket);
        slot.tag().map(|tag| Ready { ticket, tag, slot })
    }

    #[cold]
    fn search(&mut self, thorough: bool, accept: impl Fn(Ready) -> bool) -> Option<Ready> {
        let find = |ready: &VecDeque<Ready>| ready.iter().copied().find(|&mail| accept(mail));
        find(&self.ready).or_else(|| {
            self.gather(if thorough { self.ring.tail() } else { 0 });
            find(&self.ready)
        })
    }

    /// Moves `head` over every ticket below `claimed` and any published ones after that.
    fn gather(&mut self, claimed: u64) {
        while self.head < self.limit {
            let ticket = self.head;
            if self.voids.front() == Some(&ticket) {
                self.voids.pop_front();
            } else if let Some(mail) = self.published(ticket) {
                self.hold(ticket);
                self.add_ready(mail);
            } else if ticket < claimed {
                self.hold(ticket);
                self.holes.push_back(ticket);
            } else {
                break;
            }
            self.head += 1;
        }
        // Newest first: seeing a mail published makes visible every post that happened before it,
        // and those have older tickets. So nothing is listed as ready ahead of such a post.
        for index in (0..self.holes.len()).rev() {
            if let Some(mail) = self.published(self.holes[index]) {
                self.holes.remove(index);
                self.add_ready(mail);
            }
        }
        self.update_clear_until();
    }

    fn add_ready(&mut self, mail: Ready) {
        if mail.tag == BLANK {
            Tally::count(&self.ring.tally.unused);
            self.finish(mail);
        } else {
            self.ready.insert(self.position(mail.ticket), mail);
        }
    }

    fn position(&self, ticket: u64) -> usize {
        self.ready.partition_point(|mail| mail.ticket < ticket)
    }

    fn update_clear_until(&mut self) {
        let in_order = self.holes.is_empty() && self.ready.is_empty();
        self.clear_until = if in_order { *self.voids.front().unwrap_or(&self.limit) } else { 0 };
    }

    /// Takes the mail that `peek` has just returned. Its slot is the caller's until `finish`.
    #[inline(always)]
    pub(crate) fn take(&mut self, Ready { ticket, slot, .. }: Ready) {
        if ticket == self.head {
            self.hold_running();
            self.running = ticket;
            self.head = ticket + 1;
        } else {
            self.unlist(ticket);
        }
        Tally::count(&self.ring.tally.taken);
        slot.enter();
    }

    #[cold]
    fn unlist(&mut self, ticket: u64) {
        self.ready.remove(self.position(ticket));
        self.update_clear_until();
    }

    /// Ends the use of a taken mail's slot. Its room is owed until `grant`.
    #[inline(always)]
    pub(crate) fn finish(&mut self, Ready { ticket, slot, .. }: Ready) {
        slot.clear();
        if ticket == self.running {
            self.running = 0;
        } else {
            self.unhold(ticket);
        }
        self.owed += 1;
    }

    /// A running mail is recorded as held only if it re-enters the reader, by a yield.
    #[inline(always)]
    fn hold_running(&mut self) {
        if self.running != 0 {
            let ticket = std::mem::take(&mut self.running);
            self.hold(ticket);
        }
    }

    #[cold]
    fn hold(&mut self, ticket: u64) {
        // Ordering: a producer needs this only after acquiring a later `last_void`.
        self.ring.holds.at(ticket).ticket.store(ticket, Ordering::Relaxed);
        self.held += 1;
    }

    #[cold]
    fn unhold(&mut self, ticket: u64) {
        // Ordering: the ticket's producer has published, and to any other both values mean void.
        self.ring.holds.at(ticket).ticket.store(0, Ordering::Relaxed);
        self.held -= 1;
    }

    /// Whether `grant` has anything to give.
    #[inline(always)]
    pub(crate) fn owes_room(&self) -> bool {
        self.owed > 0
    }

    /// Whether so much is owed that it should not wait for the end of the batch.
    #[inline(always)]
    pub(crate) fn owes_much_room(&self) -> bool {
        self.owed * 4 >= self.ring.capacity
    }

    /// Raises `limit` by one usable ticket for each finished mail.
    pub(crate) fn grant(&mut self) {
        self.hold_running();
        while self.held > 0 && self.owed > 0 {
            let hold = self.ring.holds.at(self.limit);
            // Ordering: this thread's own write.
            if hold.ticket.load(Ordering::Relaxed) == 0 {
                self.owed -= 1;
            } else {
                // Ordering: pairs with `Ring::is_void`.
                hold.last_void.store(self.limit, Ordering::Release);
                // Ordering: published by the store to `limit` below.
                self.ring.highest_void.store(self.limit, Ordering::Relaxed);
                self.voids.push_back(self.limit);
                Tally::count(&self.ring.tally.unused);
            }
            self.limit += 1;
        }
        self.limit += std::mem::take(&mut self.owed);
        // Ordering: pairs with `Ring::claim_tickets`, and hands the slots back to the producers.
        self.ring.limit.store(self.limit, Ordering::Release);
        self.update_clear_until();
    }

    /// Closes the ring and settles, without waiting, who owns each claim. Afterwards the ready
    /// list holds every mail whose post succeeded; any other goes back to its producer.
    pub(crate) fn seal(&mut self) {
        self.ring.close();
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
        // Look newest first, as `gather` does; adopt oldest first, as `Ring::reclaim` expects.
        let mut holes = std::mem::take(&mut self.holes);
        for index in (0..holes.len()).rev() {
            if self.published(holes[index]).is_none() {
                holes.remove(index);
            }
        }
        holes.retain(|&ticket| self.ring.adopt_orphan(ticket));
        self.holes = holes;
        self.gather(0);
    }

    /// Takes the oldest mail of a sealed ring, to be released unrun.
    pub(crate) fn discard(&mut self) -> Option<Ready> {
        self.ready.pop_front().inspect(|mail| mail.slot.enter())
    }
}
