//! Lending the tail to a lone producer, which then claims with no locked instruction.
//!
//! During a *loan*, `tail` stands still with [`LENT`] set, and the *borrower* counts its claims in
//! `lent_tail`. After each it looks whether `tail` has changed. Any other thread *recalls* the loan: it
//! sets [`RECALLED`] and passes the heavy barrier, so either it sees a claim or the borrower sees the
//! change. Whoever comes first then says in `end` where the loan has ended, and anyone copies that to
//! `tail`. So nobody waits for a thread that has stalled.

use std::ops::Range;
use std::sync::atomic::{AtomicU64 as PlainU64, AtomicUsize as PlainUsize};

use super::{FIRST_TICKET, LENT, RECALLED, REFUSALS, Ring, TICKET};
use crate::os::{barrier, processor};
use crate::sync::unreported::{AtomicU64, AtomicUsize};
use crate::sync::{Ordering, SPINS, lends_tails};

/// A debug build lends eagerly, so that its tests meet many loans.
const IS_EAGER: bool = cfg!(debug_assertions);
/// How many tickets a thread must draw alone to be lent the tail: some milliseconds' worth.
const FIRST_RUN: u64 = if IS_EAGER { 64 } else { 1 << 18 };
/// The same once the ring has had another producer, who would have to wait for the recall.
const LATER_RUN: u64 = if IS_EAGER { 64 } else { 1 << 22 };
/// The most that other producers' recalls raise that to: about half a second's worth.
const LONGEST_RUN: u64 = if IS_EAGER { 128 } else { 1 << 26 };
/// The tickets between two loans, which must save more than a recall has cost.
const BETWEEN_LOANS: u64 = if IS_EAGER { 0 } else { 1 << 12 };
/// The values of `borrower` that stand for no thread.
const NOBODY: usize = 0;
const BEGINNING: usize = usize::MAX;

/// What each claim reads comes first, to share the cache line of `tail`.
#[derive(Default)]
#[repr(C)]
pub(super) struct Loan {
    /// The one thread that this ring ever lends to, or its complement between loans. It may be stalled
    /// inside a claim when a loan ends, even beneath a signal's handler, and would then disturb another's.
    borrower: AtomicUsize,
    /// Only the borrower writes this and the next.
    lent_tail: AtomicU64,
    /// The value of `tail` during the loan, which no other loan has.
    name: PlainU64,
    /// These three only choose when to lend, and order nothing: who claimed last, and since which ticket.
    last_claimant: PlainUsize,
    run_start: PlainU64,
    run_needed: PlainU64,
    /// The loan's name, and then the ticket at which it has ended.
    end: AtomicU64,
}

impl Loan {
    #[inline(always)]
    pub(super) fn lent_tail(&self) -> u64 {
        // Ordering: the borrower's own write, or a ticket that carries no data.
        self.lent_tail.load(Ordering::Relaxed)
    }
}

impl Ring {
    /// Its loan may have ended.
    #[inline(always)]
    pub(super) fn is_borrower(&self, thread: usize) -> bool {
        // Ordering: a thread finds itself here only if it put itself there.
        lends_tails() && self.producers.loan.borrower.load(Ordering::Relaxed) == thread
    }

    /// For the borrower.
    #[inline(always)]
    pub(super) fn is_still_lent(&self, tail: u64) -> bool {
        // Ordering: its own write.
        tail == self.producers.loan.name.load(Ordering::Relaxed)
    }

    /// Claims `tickets` as the borrower, unless a signal's handler has just done so. If the answer is
    /// `Some(false)`, [`resign`](Self::resign) must follow, and has the last word.
    #[inline(always)]
    pub(super) fn claim_lent(&self, tickets: Range<u64>) -> Option<bool> {
        if !processor::replace_own(&self.producers.loan.lent_tail, tickets.start, tickets.end) {
            return None;
        }
        // Pairs with the heavy one in `recall`.
        barrier::light();
        // Ordering: that barrier makes it visible.
        Some(self.is_still_lent(self.producers.tail.load(Ordering::Relaxed)))
    }

    /// For a borrower that has found `tail` changed: ends its loan, and returns the first ticket after it.
    #[cold]
    pub(super) fn resign(&self) -> u64 {
        let loan = &self.producers.loan;
        // Ordering: its own write.
        let end = self.settle(loan.name.load(Ordering::Relaxed));
        // Ordering: no other thread acts on it.
        loan.borrower.swap(!processor::this_thread(), Ordering::Relaxed);
        end
    }

    /// Ends the loan that `tail` has shown, if it has shown one.
    #[inline]
    pub(super) fn recall(&self, tail: u64) {
        #[cold]
        fn recall(ring: &Ring, loan: u64) {
            let mark = |tail| (tail & (LENT | TICKET) == loan).then_some(tail | RECALLED);
            // Ordering: pairs with `lend`.
            if ring.producers.tail.fetch_update(Ordering::Acquire, Ordering::Relaxed, mark).is_ok()
            {
                // Pairs with the light ones in `claim_lent` and `tail_of_loan`.
                barrier::heavy();
                ring.settle(loan);
            }
        }
        if tail & LENT != 0 {
            recall(self, tail & (LENT | TICKET));
        }
    }

    /// Agrees where `loan` has ended, and gives the tail back. Only the borrower can trust the answer.
    fn settle(&self, loan: u64) -> u64 {
        let (agreed, proposed) = (&self.producers.loan.end, self.producers.loan.lent_tail());
        // Ordering: pairs with `lend`, so if a later loan has replaced it, `tail` shows that below.
        let (Ok(end) | Err(end)) = agreed
            .compare_exchange(loan, proposed, Ordering::Acquire, Ordering::Acquire)
            .map(|_| proposed);
        let give_back = |tail| (tail & (LENT | TICKET) == loan).then_some(tail & REFUSALS | end);
        // Ordering: the tickets carry no data. As an update, it passes on what `Reader::end_skipping` has released.
        let _ = self.producers.tail.fetch_update(Ordering::Relaxed, Ordering::Relaxed, give_back);
        end
    }

    /// The next ticket, during a loan or after it. A claim that a recall undoes never counts.
    #[inline(never)]
    pub(super) fn tail_of_loan(&self) -> u64 {
        loop {
            // Ordering: pairs with `lend`, so the count is that loan's or a later one's.
            let tail = self.producers.tail.load(Ordering::Acquire);
            if tail & LENT == 0 {
                return tail & TICKET;
            }
            // Ordering: pairs with `lend`, so a later loan's count shows below that this one is over.
            let lent_tail = self.producers.loan.lent_tail.load(Ordering::Acquire);
            // Pairs with the heavy one in `recall`: if that has missed this claim, its mark shows.
            barrier::light();
            // Ordering: that barrier makes it visible.
            let now = self.producers.tail.load(Ordering::Relaxed);
            if now == tail && tail & RECALLED == 0 {
                return lent_tail;
            } else if now & RECALLED != 0 {
                self.recall(now);
            }
        }
    }

    /// Whether the calling thread has made the latest claim.
    pub(crate) fn is_own_run(&self) -> bool {
        self.has_claimed_last(processor::this_thread())
    }

    #[inline(always)]
    pub(super) fn has_claimed_last(&self, thread: usize) -> bool {
        self.producers.loan.last_claimant.load(Ordering::Relaxed) == thread
    }

    /// Comes after the claim. Before it, this write would take the cache line, and two producers would
    /// take turns at that without either ever losing and backing off.
    #[inline]
    pub(super) fn note_claim(&self, ticket: u64, thread: usize) {
        if !self.has_claimed_last(thread) {
            self.producers.loan.last_claimant.store(thread, Ordering::Relaxed);
            self.producers.loan.run_start.store(ticket, Ordering::Relaxed);
        }
    }

    /// `thread` is about to claim, and is not the borrower. It ends any other's loan,
    /// or may be lent the tail itself. Says whether `tail` is still of use.
    #[inline]
    pub(super) fn meet(&self, tail: u64, thread: usize) -> bool {
        let loan = &self.producers.loan;
        let (ticket, needed) = (tail & TICKET, loan.run_needed.load(Ordering::Relaxed));
        let start = loan.run_start.load(Ordering::Relaxed);
        let run = |end: u64| end.saturating_sub(start);
        if tail & LENT != 0 {
            if !self.has_claimed_last(thread) {
                // So that a producer which comes this often does not pay for a barrier again.
                let longer = run(loan.lent_tail()).max(needed).saturating_mul(4);
                loan.run_needed.store(longer.min(LONGEST_RUN), Ordering::Relaxed);
            }
            self.recall(tail);
            return false;
        }
        let needed = needed.max(if start == FIRST_TICKET { FIRST_RUN } else { LATER_RUN });
        // A model lends at once.
        let is_due = !SPINS || self.has_claimed_last(thread) && run(ticket) >= needed;
        !(lends_tails() && is_due && tail == ticket && self.lend(tail, thread))
    }

    /// Says whether it has tried. Only a ring whose posts skip their fence has a heavy barrier to recall with.
    #[cold]
    fn lend(&self, tail: u64, thread: usize) -> bool {
        let loan = &self.producers.loan;
        let begin = |it| (it == NOBODY || it == !thread).then_some(BEGINNING);
        // Ordering: the first only chooses when to lend, and the second picks the borrower.
        if self.careless_bits.load(Ordering::Relaxed) == 0
            || loan.borrower.fetch_update(Ordering::Relaxed, Ordering::Relaxed, begin).is_err()
        {
            return false;
        }
        // That also makes the name a new one.
        let is_due = tail > loan.lent_tail() + BETWEEN_LOANS;
        let is_lent = is_due && {
            // Ordering: the first is for this thread alone. The others pair with `tail_of_loan` and
            // `settle`, which then find that the last loan has left `tail`.
            loan.name.store(LENT | tail, Ordering::Relaxed);
            loan.lent_tail.store(tail, Ordering::Release);
            loan.end.swap(LENT | tail, Ordering::Release);
            // Ordering: pairs with `recall` and `tail_of_loan`, and with `Reader::end_skipping`.
            self.producers
                .tail
                .compare_exchange(tail, LENT | tail, Ordering::AcqRel, Ordering::Relaxed)
                .is_ok()
        };
        // Ordering: no other thread acts on it. loom would not order a plain store against the update.
        loan.borrower.swap(if is_lent { thread } else { !thread }, Ordering::Relaxed);
        is_due
    }
}
