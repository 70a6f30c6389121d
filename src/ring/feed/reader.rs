//! The reader's side: notice values, cut them into slices, and give their room back.

use std::mem::MaybeUninit;
use std::sync::Arc;

use super::records::{Extent, Slice};
use super::{Duty, FeedRing, OPEN, PAUSED, PAUSING, POSITION, RECORDS, RESUMED};
use crate::ring::table::CACHE_LINE;
use crate::sync::Ordering;

/// The one reader of a feed's ring.
pub(crate) struct FeedReader {
    ring: Arc<FeedRing>,
    head: u64,
    /// Where `head` lies in the ring.
    offset: usize,
    /// What is known to be published.
    tail: u64,
    /// `tail` will never move again.
    ended: bool,
    /// Until the writer has gone on from a pause, the ring's own `tail` may yet move back.
    is_paused: bool,
    duty: Duty,
}

impl FeedReader {
    pub(super) fn new(ring: Arc<FeedRing>) -> Self {
        Self {
            ring,
            head: 0,
            offset: 0,
            tail: 0,
            ended: false,
            is_paused: false,
            duty: Duty::Announce,
        }
    }

    /// Whether there are values, going by the last poll.
    #[inline]
    pub(crate) fn has_values(&self) -> bool {
        self.head < self.tail
    }

    /// Their positions.
    #[inline]
    pub(crate) fn waiting(&self) -> std::ops::Range<u64> {
        self.head..self.tail
    }

    /// Whether the last value has been consumed, going by the last poll.
    #[inline]
    pub(crate) fn is_finished(&self) -> bool {
        self.ended && !self.has_values()
    }

    /// Looks at what the writer has published, and whether it has closed.
    #[inline]
    pub(crate) fn poll(&mut self) {
        if self.is_paused {
            // Ordering: pairs with `FeedRing::change_end` and `fix_end`, which follow any taking back.
            self.is_paused = (PAUSED..OPEN).contains(&self.ring.end.load(Ordering::Acquire));
        }
        if !self.ended && !self.is_paused {
            // Ordering: pairs with `FeedWriter::publish`.
            self.tail = self.ring.tail.load(Ordering::Acquire);
            // Ordering: it matters only if every value has been seen already.
            self.ended = self.ring.end.load(Ordering::Relaxed) == self.tail;
        }
    }

    /// The oldest values: at least one, at most `most`, and about half of the ring at most, so that
    /// the writer can go on meanwhile.
    #[inline]
    pub(crate) fn slice(&self, most: usize) -> Slice {
        let FeedRing { size, value_size, .. } = *self.ring;
        let reach =
            ((self.tail - self.head) as usize).min(size - self.offset).min(size.div_ceil(2));
        let first = self.ring.start().wrapping_add(self.offset).cast_const();
        self.ring.witness(self.head..self.head + reach as u64);
        if value_size == RECORDS {
            // SAFETY: all that is published, and it is before the lap's end.
            return unsafe { Slice::of_records(first, Extent { count: most, bytes: reach }) };
        }
        let count = reach.div_ceil(value_size).min(most);
        Slice::of_values(first, Extent { count, bytes: count * value_size })
    }

    /// Gives back the room of the slice that was taken last.
    ///
    /// It first rewrites a byte of each cache line that the writer has done with, for the reason that
    /// [`Slot::clear`](crate::ring::Slot::clear) gives.
    #[inline]
    pub(crate) fn consume(&mut self, slice: Slice) {
        let bytes = slice.extent().bytes;
        self.ring.witness(self.head..self.head + bytes as u64);
        for line in 0..bytes / CACHE_LINE {
            // SAFETY: the slice's bytes are the reader's until `head` moves, and are lent no longer.
            unsafe {
                let byte = slice.first.add(line * CACHE_LINE).cast::<MaybeUninit<u8>>().cast_mut();
                byte.write_volatile(byte.read_volatile());
            }
        }
        self.head += bytes as u64;
        self.offset += bytes;
        if self.offset >= self.ring.size {
            self.offset -= self.ring.size;
        }
        // Ordering: pairs with `FeedWriter::find_room`.
        self.ring.head.store(self.head, Ordering::Release);
    }

    pub(crate) fn duty(&self) -> Duty {
        self.duty
    }

    /// A greater duty binds the writer only after a fence, or from `Nothing` a heavy barrier.
    pub(crate) fn set_duty(&mut self, duty: Duty) {
        self.duty = duty;
        // Ordering: see above.
        self.ring.duty.store(duty as u32, Ordering::Relaxed);
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.is_paused
    }

    /// Begins to stop at the values that have been pushed so far. Once the writer's duty is at least
    /// to fence, and this thread has passed a fence, [`end_pausing`](Self::end_pausing) must follow.
    pub(crate) fn begin_pausing(&mut self) {
        if !self.is_paused || self.ring.change_end(RESUMED | self.tail, PAUSED | self.tail) == OPEN
        {
            self.is_paused = false;
            self.ring.change_end(OPEN, PAUSING);
        }
    }

    /// Settles which values come before the pause. They include every push that succeeds until the resume.
    pub(crate) fn end_pausing(&mut self) {
        if !self.is_paused {
            self.poll();
            let word = self.ring.change_end(PAUSING, PAUSED | self.tail);
            (self.tail, self.is_paused) = (word & POSITION, word > POSITION);
        }
    }

    pub(crate) fn resume(&mut self) {
        if self.is_paused {
            self.ring.change_end(PAUSED | self.tail, RESUMED | self.tail);
        }
    }

    /// Settles which values will be read, once `Duty::Sealed` binds the writer. They include every
    /// push that succeeded.
    pub(crate) fn fix_end(&mut self) {
        self.poll();
        self.tail = self.ring.fix_end(self.tail);
        self.ended = true;
        debug_assert!(self.head <= self.tail && self.tail != OPEN);
    }
}
