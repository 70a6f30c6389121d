//! The ring of a feed: bytes that one writer lays end to end, and one reader takes in slices.
//!
//! ```text
//!   0                                       size           2 x size
//!   | newest . . . . . . . . oldest -------->|-- spill -->  . . . |
//!            ^ tail          ^ head
//! ```
//!
//! Positions count bytes and never wrap; position `p` lies at `p % size`. What starts before the
//! end may run on into the spill, so that every reservation and record is in one piece. A record
//! is read where it lies. Spilled values are copied to the start, where they belong.

mod reader;
mod records;
mod writer;

use std::cell::UnsafeCell;
use std::ops::Range;
use std::sync::{Arc, Weak};

use crossbeam_utils::CachePadded;

pub(crate) use reader::FeedReader;
pub use records::Records;
pub(crate) use records::{Extent, RECORD_HEADER, Slice, record_size};
pub(crate) use writer::FeedWriter;

use super::table::Table;
use crate::Result;
use crate::sync::{AtomicU64, Ordering, Witness, unreported};

/// The value size of a ring that holds records.
pub(crate) const RECORDS: usize = usize::MAX;
/// The value of [`FeedRing::end`] until the end is fixed.
const OPEN: u64 = u64::MAX;
/// The reader may also stop at a position for a while. The word then goes through these states, of
/// which the last two hold that position:
///
/// ```text
///   OPEN -- reader --> PAUSING -- either --> PAUSED <-- reader --> RESUMED -- writer --> OPEN
/// ```
///
/// The reader does not look at `tail` in between, so the writer can take a late push back.
const PAUSING: u64 = u64::MAX - 1;
const PAUSED: u64 = 1 << 62;
const RESUMED: u64 = 2 << 62;
/// The bits of a position. A word that has no others is the end.
const POSITION: u64 = PAUSED - 1;

/// What a writer must do after each push. Only the reader changes it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Duty {
    /// The reader polls, and passes a heavy barrier before it asks for more.
    Nothing = 0,
    /// The reader polls, but may stop at any time: fence, and read the duty again.
    Fence,
    /// The reader does not look: fence, and tell it.
    Announce,
    /// The reader has had its last look: fence, and agree on the end.
    Sealed,
}

/// What the writer and the reader share.
struct FeedRing {
    /// The end of what has been published. Only the writer writes it.
    tail: CachePadded<AtomicU64>,
    /// The end of what has been read. Only the reader writes it.
    head: CachePadded<AtomicU64>,
    duty: unreported::AtomicU32,
    /// The position after the last value that will ever be read. The first to propose it wins.
    end: AtomicU64,
    bytes: Table<UnsafeCell<u8>>,
    size: usize,
    value_size: usize,
    /// Under loom, one for each byte.
    witnesses: Box<[Witness]>,
}

/// A ring of `size` bytes, a multiple of `value_size` or for [`RECORDS`] of their header's size.
pub(crate) fn feed_ring(size: usize, value_size: usize) -> Result<(FeedWriter, FeedReader)> {
    let witnesses = if cfg!(corepost_loom) { size } else { 0 };
    let ring = Arc::new(FeedRing {
        tail: CachePadded::new(AtomicU64::new(0)),
        head: CachePadded::new(AtomicU64::new(0)),
        duty: unreported::AtomicU32::new(Duty::Announce as u32),
        end: AtomicU64::new(OPEN),
        bytes: Table::new(1, 2 * size)?,
        size,
        value_size,
        witnesses: (0..witnesses).map(|_| Witness::default()).collect(),
    });
    Ok((FeedWriter::new(Arc::clone(&ring)), FeedReader::new(ring)))
}

/// Tells any thread how full a ring is, for as long as one of its ends is alive.
pub(crate) struct FeedGauge(Weak<FeedRing>);

impl FeedGauge {
    /// The bytes that have been published and not consumed.
    pub(crate) fn waiting(&self) -> Option<u64> {
        let ring = self.0.upgrade()?;
        // Ordering: a statistic.
        let (tail, head) = (ring.tail.load(Ordering::Relaxed), ring.head.load(Ordering::Relaxed));
        Some(tail.saturating_sub(head).min(ring.size as u64))
    }

    pub(crate) fn is_over(&self) -> bool {
        self.0.strong_count() == 0
    }
}

impl FeedRing {
    /// The first byte, which is aligned to a cache line.
    fn start(&self) -> *mut u8 {
        self.bytes.places().pointer(0).as_ptr().cast()
    }

    /// Proposes `position` as the end, and returns the end.
    fn fix_end(&self, position: u64) -> u64 {
        let fix = |word| (word > POSITION).then_some(position);
        // Ordering: pairs with itself, so a reader that loses sees the writer's last values.
        self.end.fetch_update(Ordering::Release, Ordering::Acquire, fix).err().unwrap_or(position)
    }

    /// Changes the word `end` if it is `from`, and returns it.
    fn change_end(&self, from: u64, to: u64) -> u64 {
        // Ordering: pairs with itself, so a position comes with the values before it.
        self.end.compare_exchange(from, to, Ordering::AcqRel, Ordering::Acquire).err().unwrap_or(to)
    }

    /// The calling thread has used these bytes.
    #[inline(always)]
    fn witness(&self, positions: Range<u64>) {
        if cfg!(corepost_loom) {
            positions.for_each(|position| self.witnesses[position as usize % self.size].touch());
        }
    }
}
