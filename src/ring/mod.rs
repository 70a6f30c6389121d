//! Bounded rings that never wait.
//!
//! [`Ring`] carries one class of mail from any number of producers to one [`Reader`].
//!
//! ```text
//!      held tickets         head              tail              limit
//!   . . h . . . s . . . . .  | r r c r v r c   |  _ _ v _ _ _ _  |
//!                              claimed            free room
//!   r ready    c claimed, not yet published    v void    h hole    s skipped
//! ```
//!
//! A producer claims the *ticket* at `tail`, fills slot `ticket % slots` and publishes by stamping
//! it. The reader raises `limit` by one usable ticket for each mail that it has finished with.
//!
//! The reader never waits for a ticket. One that it cannot take yet (a *hole*, or mail that a
//! yield skipped or that is still running) is *held*: it keeps its slot, and the tickets of later
//! laps that would share the slot are made *void*. A producer that draws one claims again. A lap
//! has at most N usable and N - 1 void tickets, so capacity N needs 2N - 1 slots.

#![allow(unsafe_code)]

mod backlog;
mod claim;
mod contention;
pub(crate) mod feed;
mod load;
mod loan;
#[cfg(corepost_loom)]
pub(crate) mod model;
pub(crate) mod mpsc;
mod reader;
pub(crate) mod rows;
mod slot;
pub(crate) mod spsc;
mod table;

use std::sync::Arc;
use std::sync::atomic::AtomicU64 as Counter;

use crossbeam_utils::CachePadded;

pub use claim::Miss;
pub(crate) use claim::{Claim, Claims, LongClaim, Need};
pub(crate) use reader::{Quiet, Reader, Ready, Wanted};
pub(crate) use slot::Slot;
use slot::{SlotMemory, Slots};
use table::Table;

use crate::sync::unreported::{AtomicBool, AtomicU64};
use crate::sync::{Ordering, observer};
use crate::{Error, ErrorKind, Result};

/// Tickets start just short of 2^32, so that every run crosses it. At 60 bits they never wrap.
const FIRST_TICKET: u64 = (1 << 32) - 2;
/// The bit of `tail` that refuses claims.
const CLOSED: u64 = 1 << 63;
/// The bit of `tail` that refuses all claims but those that may [pass it](Need::RoomPastTheGate).
const GATE: u64 = 1 << 62;
const REFUSALS: u64 = CLOSED | GATE;
/// The bits of `tail` that say that it is on [loan], and that the loan is ending.
const LENT: u64 = 1 << 61;
const RECALLED: u64 = 1 << 60;
const TICKET: u64 = RECALLED - 1;
/// The bit of [`SlotRecord::ticket`] that offers a late mail to whichever side clears it first.
const ORPHAN: u64 = 1 << 63;

/// The shared part of a bounded, lock-free queue with many producers and one reader.
pub(crate) struct Ring {
    producers: CachePadded<Producers>,
    /// Tickets below this may be claimed. Only the reader writes it.
    limit: CachePadded<AtomicU64>,
    tally: CachePadded<Tally>,
    /// The newest parked reservation that has ended, or 0. The others follow it in a list.
    reported: CachePadded<AtomicU64>,
    /// The ticket at which a producer last found another in the middle of a run.
    interrupted: CachePadded<Counter>,

    // The rest is read on every post and almost never written.
    slots: Slots,
    memory: SlotMemory,
    holds: Table<SlotRecord>,
    capacity: u64,
    /// Keeps producers out of `holds` unless their ticket is at most this.
    highest_void: AtomicU64,
    /// A post ends with a fence if its ticket has none of these bits. There are none while the reader
    /// is *careful*, as it may be asleep or sealing, and otherwise they are `sample_mask`.
    careless_bits: AtomicU64,
    /// A ticket that has none of these bits is sampled. One test serves both.
    sample_mask: u64,
    /// The reader has had its last look; see [`Reader::seal`].
    sealed: AtomicBool,
}

#[repr(C)]
struct Producers {
    tail: AtomicU64,
    /// A copy of `limit`, maybe stale, so that a claim touches one cache line. A claim below it is
    /// *plain*: its ticket is not void, and there is no observer to tell.
    known_limit: AtomicU64,
    loan: loan::Loan,
}

/// The cold record of one slot. All zeroes means that it was never held.
#[derive(Default)]
struct SlotRecord {
    /// The held ticket that occupies the slot, or 0.
    ticket: AtomicU64,
    /// The slot's latest void ticket.
    last_void: AtomicU64,
    /// The next ticket in the list that starts at [`Ring::reported`].
    next_reported: AtomicU64,
}

/// What became of claimed tickets. Only the reader writes these, and they order nothing.
#[derive(Default)]
struct Tally {
    taken: Counter,
    /// Void tickets and abandoned claims.
    unused: Counter,
}

impl Tally {
    #[inline]
    fn count(counter: &Counter) {
        counter.store(counter.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
    }
}

/// A borrower may claim until its loan has ended.
fn refuses(tail: u64) -> bool {
    tail & REFUSALS != 0 && tail & LENT == 0
}

/// An empty list that can grow to `capacity` without allocating.
fn list<T>(capacity: usize) -> Result<Vec<T>> {
    let mut list = Vec::new();
    list.try_reserve_exact(capacity).map_err(|cause| Error::new(ErrorKind::OutOfMemory, cause))?;
    Ok(list)
}

impl Ring {
    /// A ring for `capacity` mails of up to `body_size` bytes, and its one reader. Posts
    /// `may_skip_fences` only if the heavy barrier is available. With a `sample_every` other
    /// than 0, the tickets that are multiples of that power of two are sampled.
    pub(crate) fn new(
        capacity: usize,
        body_size: usize,
        may_skip_fences: bool,
        sample_every: u32,
    ) -> Result<(Arc<Self>, Reader)> {
        let slots = Self::slot_count(capacity);
        let memory = SlotMemory::of_slots(slots, body_size)?;
        let sample_mask = u64::from(sample_every).wrapping_sub(1);
        let limit = FIRST_TICKET + capacity as u64;
        let ring = Arc::new(Self {
            producers: CachePadded::new(Producers {
                tail: AtomicU64::new(FIRST_TICKET),
                known_limit: AtomicU64::new(if observer::is_installed() { 0 } else { limit }),
                loan: loan::Loan::default(),
            }),
            limit: CachePadded::new(AtomicU64::new(limit)),
            tally: CachePadded::default(),
            reported: CachePadded::new(AtomicU64::new(0)),
            interrupted: CachePadded::default(),
            slots: memory.places(),
            memory,
            holds: Table::new(slots, size_of::<SlotRecord>())?,
            capacity: capacity as u64,
            highest_void: AtomicU64::new(0),
            careless_bits: AtomicU64::new(if may_skip_fences { sample_mask } else { 0 }),
            sample_mask,
            sealed: AtomicBool::new(false),
        });
        Ok((Arc::clone(&ring), Reader::new(ring, may_skip_fences)?))
    }

    /// Never one alone: the reader looks at the next slot while a mail runs in this one.
    fn slot_count(capacity: usize) -> usize {
        (2 * capacity).next_power_of_two()
    }

    pub(crate) fn capacity(&self) -> u64 {
        self.capacity
    }

    #[inline(always)]
    pub(crate) fn is_sampled(&self, ticket: u64) -> bool {
        ticket & self.sample_mask == 0
    }

    /// Refuses every later claim. Claims already made may still be published.
    pub(crate) fn close(&self) {
        // Ordering: claims are writes to the same word, so each falls before this or fails.
        self.recall(self.producers.tail.fetch_or(CLOSED, Ordering::Relaxed));
    }

    /// As [`close`](Self::close), except for claims that may pass the gate.
    pub(crate) fn shut_gate(&self) {
        // Ordering: pairs with the fence of a refused producer, which then finds whether it may pass.
        self.recall(self.producers.tail.fetch_or(GATE, Ordering::Release));
    }

    pub(crate) fn open_gate(&self) {
        // Ordering: a claim that this lets through needs nothing else of the caller's.
        self.producers.tail.fetch_and(!GATE, Ordering::Relaxed);
    }

    /// Whether it is closed, or its gate is shut.
    pub(crate) fn is_closed(&self) -> bool {
        // Ordering: the answer carries no data.
        refuses(self.producers.tail.load(Ordering::Relaxed))
    }

    /// The next ticket to be claimed. Reading it takes the producers' cache line.
    #[inline]
    pub(crate) fn tail(&self) -> u64 {
        // Ordering: a ticket carries no data; its slot's stamp does.
        self.next_ticket(self.producers.tail.load(Ordering::Relaxed))
    }

    /// Whether no ticket from this one on has been claimed.
    #[inline(always)]
    fn ends_before(&self, ticket: u64) -> bool {
        // Ordering: as in `tail`.
        let tail = self.producers.tail.load(Ordering::Relaxed);
        tail <= ticket || tail > TICKET && self.next_ticket(tail) <= ticket
    }

    #[inline(always)]
    fn next_ticket(&self, tail: u64) -> u64 {
        if tail & LENT == 0 { tail & TICKET } else { self.tail_of_loan() }
    }

    /// How many mails the reader has taken to run.
    pub(crate) fn taken(&self) -> u64 {
        // Ordering: a statistic.
        self.tally.taken.load(Ordering::Relaxed)
    }

    /// How many claims the reader has yet to take. Exact while nothing moves.
    pub(crate) fn depth(&self) -> u64 {
        // Ordering: statistics, here and below.
        let gone = self.taken() + self.tally.unused.load(Ordering::Relaxed);
        let tail = self.tail();
        let unclaimed_voids = (tail..=self.highest_void.load(Ordering::Relaxed))
            .filter(|&ticket| self.holds.at(ticket).last_void.load(Ordering::Relaxed) == ticket)
            .count();
        (tail - FIRST_TICKET + unclaimed_voids as u64).saturating_sub(gone).min(self.capacity)
    }

    /// Has the calling thread fault in the slots, which places them on its NUMA node.
    pub(crate) fn touch(&self) {
        self.memory.touch();
    }
}
