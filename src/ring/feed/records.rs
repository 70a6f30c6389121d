//! How records lie in a feed: each is its length in 8 bytes, and then its bytes, padded to 8.

use std::cell::Cell;
use std::panic::RefUnwindSafe;

use crate::os::processor::prefetch;
use crate::ring::table::CACHE_LINE;

pub(crate) const RECORD_HEADER: usize = size_of::<u64>();

/// Each record's length says where the next one starts, so without reading this many bytes ahead,
/// each would wait for its own trip from the writer's core.
const READ_AHEAD: usize = 1024;
/// How many cache lines each record asks for there.
const LINES_AHEAD: usize = 3;

/// The room that a record of `len` bytes takes. `len` is at most `isize::MAX`.
#[inline(always)]
pub(crate) const fn record_size(len: usize) -> usize {
    (RECORD_HEADER + len + (RECORD_HEADER - 1)) & !(RECORD_HEADER - 1)
}

/// How much a slice holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    pub(crate) count: usize,
    pub(crate) bytes: usize,
}

/// Values or records that lie end to end. They stay as they are until they are consumed.
#[derive(Debug)]
pub(crate) struct Slice {
    pub(crate) first: *const u8,
    /// It holds the records that start within this.
    reach: Extent,
    /// Whoever first reads the records to their end finds this, so they need no walk to count them.
    extent: Cell<Option<Extent>>,
}

// The cell is only ever given one value.
impl RefUnwindSafe for Slice {}

impl Slice {
    #[inline(always)]
    pub(super) fn of_values(first: *const u8, extent: Extent) -> Self {
        Self { first, reach: Extent { count: 0, bytes: 0 }, extent: Some(extent).into() }
    }

    /// # Safety
    /// Records lie end to end from `first`. Each that starts within `reach` is published, and stays while this lives.
    #[inline(always)]
    pub(super) unsafe fn of_records(first: *const u8, reach: Extent) -> Self {
        let soon = (0..reach.bytes.min(READ_AHEAD)).step_by(CACHE_LINE);
        soon.for_each(|offset| prefetch(first.wrapping_add(offset)));
        Self { first, reach, extent: None.into() }
    }

    #[inline(always)]
    pub(crate) fn extent(&self) -> Extent {
        self.extent.get().unwrap_or_else(|| self.measure())
    }

    #[inline(never)]
    fn measure(&self) -> Extent {
        self.records().for_each(drop);
        self.extent.get().expect("they have been read to their end")
    }

    /// Only for a slice of records.
    #[inline(always)]
    pub(crate) fn records(&self) -> Records<'_> {
        let (next, Extent { count, bytes }) = (self.first, self.reach);
        Records { next, end: next.wrapping_add(bytes), most: count, slice: self }
    }
}

/// The records that a byte feed's handler is given, oldest first. Each is aligned to 8.
#[derive(Clone, Debug)]
pub struct Records<'a> {
    next: *const u8,
    /// What is left of the slice's reach.
    end: *const u8,
    most: usize,
    slice: &'a Slice,
}

impl Records<'_> {
    #[inline(always)]
    fn taken(&self) -> usize {
        self.slice.reach.count - self.most
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        if self.next >= self.end || self.most == 0 {
            let bytes = self.next.addr() - self.slice.first.addr();
            self.slice.extent.set(Some(Extent { count: self.taken(), bytes }));
            return None;
        }
        self.most -= 1;
        let ahead = |line: usize| self.next.wrapping_add(READ_AHEAD + line * CACHE_LINE);
        // Past the end, it would take lines from the writer.
        if ahead(LINES_AHEAD - 1) < self.end {
            (0..LINES_AHEAD).for_each(|line| prefetch(ahead(line)));
        }
        // SAFETY: the promise made to `Slice::of_records`. Records start at multiples of 8.
        unsafe {
            let len = self.next.cast::<u64>().read() as usize;
            let record = std::slice::from_raw_parts(self.next.add(RECORD_HEADER), len);
            self.next = self.next.add(record_size(len));
            Some(record)
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.slice.extent().count - self.taken();
        (left, Some(left))
    }
}

impl ExactSizeIterator for Records<'_> {}
