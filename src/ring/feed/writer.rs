//! The writer's side: find room, and publish with a plain store.

use std::sync::Arc;

use super::{Duty, FeedGauge, FeedRing, OPEN, PAUSED, PAUSING, POSITION, RECORDS, RESUMED};
use crate::os::barrier;
use crate::sync::{AtomicU64, Ordering, fence, unreported};

/// All of a writer that a push touches. The C header's inline push uses it too, so its layout is
/// part of the C interface.
#[repr(C)]
struct FeedCursor {
    /// In this lap, position `p` lies at `base + p`.
    base: *mut u8,
    /// Where the next value goes.
    position: u64,
    /// Up to here there is known to be room, and the lap does not end.
    limit: u64,
    value_size: usize,
    tail: *const AtomicU64,
    duty: *const unreported::AtomicU32,
}

/// The one writer of a feed's ring.
#[repr(C)]
pub(crate) struct FeedWriter {
    cursor: FeedCursor,
    /// The position at which the ring starts again.
    lap_end: u64,
    ring: Arc<FeedRing>,
}

// SAFETY: the pointers lead into the ring, which this keeps alive and all threads share.
unsafe impl Send for FeedWriter {}
// SAFETY: as above, and whatever writes takes `&mut self`.
unsafe impl Sync for FeedWriter {}

impl FeedWriter {
    pub(super) fn new(ring: Arc<FeedRing>) -> Self {
        let cursor = FeedCursor {
            base: ring.start(),
            position: 0,
            limit: ring.size as u64,
            value_size: ring.value_size,
            tail: &raw const *ring.tail,
            duty: &raw const ring.duty,
        };
        Self { cursor, lap_end: ring.size as u64, ring }
    }

    /// The most bytes that the ring holds.
    pub(crate) fn size(&self) -> usize {
        self.ring.size
    }

    pub(crate) fn value_size(&self) -> usize {
        self.cursor.value_size
    }

    #[inline(always)]
    pub(crate) fn position(&self) -> u64 {
        self.cursor.position
    }

    /// The bytes that can be written with no look at the reader and no spill.
    #[inline(always)]
    pub(crate) fn plain_room(&self) -> usize {
        self.cursor.limit.saturating_sub(self.cursor.position) as usize
    }

    /// Whether `plain_room` is at least `bytes`, which is at most `isize::MAX`.
    #[inline(always)]
    pub(crate) fn has_plain_room(&self, bytes: usize) -> bool {
        self.cursor.position + bytes as u64 <= self.cursor.limit
    }

    /// Looks at the reader, and returns how many bytes can be written at `next`, spill included.
    pub(crate) fn find_room(&mut self) -> usize {
        let size = self.ring.size;
        if self.cursor.position >= self.lap_end {
            self.lap_end += size as u64;
            self.cursor.base = self.cursor.base.wrapping_sub(size);
        }
        // Ordering: pairs with `FeedReader::consume`, so the reader has done with that room.
        let end = self.ring.head.load(Ordering::Acquire) + size as u64;
        self.cursor.limit = end.min(self.lap_end);
        (end - self.cursor.position) as usize
    }

    /// Has a push past `position`, which is between two values, look at the reader again.
    pub(crate) fn end_plain_room_at(&mut self, position: u64) {
        self.cursor.limit = self.cursor.limit.min(position);
    }

    pub(crate) fn gauge(&self) -> FeedGauge {
        FeedGauge(Arc::downgrade(&self.ring))
    }

    /// A test, for any thread, of whether `bytes` could be written at the present position.
    pub(crate) fn room_test(&self, bytes: usize) -> impl Fn() -> bool + Send + Sync + use<> {
        let (ring, end) = (Arc::clone(&self.ring), self.cursor.position + bytes as u64);
        // Ordering: the writer acquires the room when it looks for itself.
        move || end <= ring.head.load(Ordering::Relaxed) + ring.size as u64
    }

    /// Where the next value goes.
    #[inline(always)]
    pub(crate) fn next(&self) -> *mut u8 {
        self.cursor.base.wrapping_add(self.cursor.position as usize)
    }

    /// Moves values that the next `bytes` have put into the spill to where they belong.
    ///
    /// # Safety
    /// There is room for `bytes`.
    #[inline]
    pub(crate) unsafe fn fold_spill(&mut self, bytes: usize) {
        let spilled = (self.cursor.position + bytes as u64).saturating_sub(self.lap_end) as usize;
        if spilled > 0 && self.cursor.value_size != RECORDS {
            let start = self.ring.start();
            // SAFETY: the start is part of the room, and less than a lap has spilled.
            unsafe { start.copy_from_nonoverlapping(start.add(self.ring.size), spilled) };
        }
    }

    /// Hands the next `bytes` to the reader, and says whether the push has a duty to look at.
    ///
    /// # Safety
    /// There is room for them, they hold whole values or records, and any spill is folded.
    #[inline(always)]
    pub(crate) unsafe fn publish(&mut self, bytes: usize) -> bool {
        let end = self.cursor.position + bytes as u64;
        self.ring.witness(self.cursor.position..end);
        self.cursor.position = end;
        // SAFETY: both lie in the ring.
        let (tail, duty) = unsafe { (&*self.cursor.tail, &*self.cursor.duty) };
        // Ordering: pairs with `FeedReader::poll`, and hands the values over.
        tail.store(end, Ordering::Release);
        // Pairs with the heavy one that the reader passes when it ends `Duty::Nothing`.
        barrier::light();
        // Ordering: that barrier makes it visible.
        duty.load(Ordering::Relaxed) != Duty::Nothing as u32
    }

    /// Whether the reader has set `duty`. Ask after a `SeqCst` fence, which pairs with the one that
    /// the reader passes after setting it: either this says yes, or the reader sees the values.
    pub(crate) fn has_duty(&self, duty: Duty) -> bool {
        // Ordering: the fence orders it.
        self.ring.duty.load(Ordering::Relaxed) == duty as u32
    }

    /// Says whether the last push stands, and takes it back if the reader has paused before it. Ask after
    /// a `SeqCst` fence, which pairs with the one in the middle of the reader's pausing.
    pub(crate) fn pass_pause(&mut self) -> bool {
        // Ordering: pairs with `FeedRing::fix_end`, so the writer of a sealed feed sees its duty.
        let mut word = self.ring.end.load(Ordering::Acquire);
        loop {
            word = match word {
                OPEN | ..PAUSED => return true,
                PAUSING => self.ring.change_end(word, PAUSED | self.cursor.position),
                _ if word & POSITION == self.cursor.position => return true,
                RESUMED.. => {
                    let word = self.ring.change_end(word, OPEN);
                    // Ordering: as the caller's, for its look at the duty.
                    fence(Ordering::SeqCst);
                    word
                }
                _ => {
                    self.cursor.position = word & POSITION;
                    // Ordering: the reader looks again only after this writer's next change of `end`.
                    self.ring.tail.store(self.cursor.position, Ordering::Relaxed);
                    return false;
                }
            };
        }
    }

    /// Ends the feed, and says whether all that has been published will be read.
    pub(crate) fn close(&self) -> bool {
        self.ring.fix_end(self.cursor.position) == self.cursor.position
    }
}
