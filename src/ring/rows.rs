//! What a channel's ring carries for C: records of bytes laid end to end, each after its header.

use crate::os::copy::copy_to;

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct RowHeader {
    timestamp: i64,
    key_hash: i32,
    length: u32,
}

/// The bytes that a row takes beside its own.
pub const ROW_HEADER: usize = size_of::<RowHeader>();
/// The length of a row that has no bytes, and stands for something that is kept elsewhere.
const ELSEWHERE: u32 = u32::MAX;
const LONGEST: usize = i32::MAX as usize;

#[derive(Default)]
pub struct Rows {
    /// Only its capacity is used, whose first `size` bytes are `count` rows.
    memory: Vec<u8>,
    size: usize,
    count: usize,
    /// The size up to which rows may be added plainly. It is within the capacity.
    limit: usize,
    /// How many rows have been taken, and where the next one starts.
    taken: usize,
    next: usize,
}

impl Rows {
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.count
    }

    /// The bytes of all rows, with their headers.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.size
    }

    /// Makes room for a row of so many bytes, or returns false.
    #[inline(always)]
    pub fn reserve(&mut self, length: usize) -> bool {
        length <= LONGEST
            && (ROW_HEADER + length <= self.memory.capacity() - self.size || self.grow(length))
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self, length: usize) -> bool {
        // SAFETY: the rows are initialised. As contents, they move with the memory.
        unsafe { self.memory.set_len(self.size) };
        let has_room = self.memory.try_reserve(ROW_HEADER + length).is_ok();
        self.memory.clear();
        has_room
    }

    /// Appends a row of these bytes or, with none, one that stands for something else.
    ///
    /// # Panics
    /// If there is no memory for it.
    #[inline(always)]
    pub fn push(&mut self, bytes: Option<&[u8]>, timestamp: i64, key_hash: i32) {
        let (own, length) = bytes.map_or((&[][..], ELSEWHERE), |it| (it, it.len() as u32));
        assert!(self.reserve(own.len()), "there is no memory for a record");
        // SAFETY: there is room, and the header states a length that is not too long.
        unsafe { self.append(RowHeader { timestamp, key_hash, length }, own) }
    }

    /// Lets [`push_plainly`](Self::push_plainly) add up to so many more bytes, as far as there is memory.
    #[inline(always)]
    pub fn allow(&mut self, more: usize) {
        self.limit = self.size.saturating_add(more).min(self.memory.capacity()).min(LONGEST);
    }

    /// Appends a row if that is allowed, and says whether it is.
    #[inline(always)]
    pub fn push_plainly(&mut self, bytes: &[u8], timestamp: i64, key_hash: i32) -> bool {
        let is_allowed = self.size + ROW_HEADER + bytes.len() <= self.limit;
        if is_allowed {
            // SAFETY: the limit is within the capacity, and below any length that is too long.
            unsafe {
                self.append(RowHeader { timestamp, key_hash, length: bytes.len() as u32 }, bytes)
            }
        }
        is_allowed
    }

    /// # Safety
    /// There is room, and the header states that length, or `ELSEWHERE` for no bytes.
    #[inline(always)]
    unsafe fn append(&mut self, header: RowHeader, bytes: &[u8]) {
        // SAFETY: the caller's promise. A header needs no alignment.
        unsafe {
            let row = self.memory.as_mut_ptr().add(self.size);
            (self.size, self.count) = (self.size + ROW_HEADER + bytes.len(), self.count + 1);
            row.cast::<RowHeader>().write(header);
            copy_to(bytes, row.add(ROW_HEADER));
        }
    }

    /// Takes the oldest row not yet taken, as [`push`](Self::push) got it.
    #[inline(always)]
    pub fn take(&mut self) -> Option<(Option<&[u8]>, i64, i32)> {
        if self.taken == self.count {
            return None;
        }
        // SAFETY: a row starts there, and is borrowed with `self`.
        let row = unsafe { read(self.memory.as_ptr().add(self.next)) };
        self.taken += 1;
        self.next += ROW_HEADER + row.0.map_or(0, <[u8]>::len);
        Some(row)
    }

    /// Takes up to `most` rows of bytes, for as long as `each` returns true. Returns how many.
    #[inline(always)]
    pub fn lend(&mut self, most: usize, mut each: impl FnMut(&[u8], i64, i32) -> bool) -> usize {
        let (start, most) = (self.memory.as_ptr(), most.min(self.count - self.taken));
        let mut left = most;
        // SAFETY: while any are left, a row starts at `row`.
        unsafe {
            let mut row = start.add(self.next);
            while left > 0
                && let (Some(bytes), timestamp, key_hash) = read(row)
            {
                (row, left) = (row.add(ROW_HEADER + bytes.len()), left - 1);
                if !each(bytes, timestamp, key_hash) {
                    break;
                }
            }
            self.next = row.offset_from_unsigned(start);
        }
        self.taken += most - left;
        most - left
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        (self.size, self.count, self.limit, self.taken, self.next) = (0, 0, 0, 0, 0);
    }

    /// The same, and writes to each cache line that was used, so that another core gets it sooner.
    pub fn wipe(&mut self) {
        let (lines, _) = self.memory.spare_capacity_mut()[..self.size].as_chunks_mut::<64>();
        lines.iter_mut().for_each(|line| _ = line[0].write(0));
        self.clear();
    }

    /// Gives up the rows and their memory, if that is more than `bytes`.
    #[inline(always)]
    pub fn trim(&mut self, bytes: usize) {
        if self.memory.capacity() > bytes {
            *self = Self::default();
        }
    }
}

/// # Safety
/// A row starts there, and lasts for `'a`.
#[inline(always)]
unsafe fn read<'a>(row: *const u8) -> (Option<&'a [u8]>, i64, i32) {
    // SAFETY: the caller's promise.
    unsafe {
        let RowHeader { timestamp, key_hash, length } = row.cast::<RowHeader>().read();
        let bytes = || std::slice::from_raw_parts(row.add(ROW_HEADER), length as usize);
        ((length as usize <= LONGEST).then(bytes), timestamp, key_hash)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_of_any_length_come_back_as_they_went_in_however_they_are_added_and_taken() {
        let (mut random, mut rows) = (fastrand::Rng::with_seed(1), Rows::default());
        for _ in 0..50 {
            let (mut given, mut taken) = (Vec::new(), Vec::new());
            for _ in 0..random.usize(..100) {
                let bytes = Vec::from_iter((0..random.usize(..70)).map(|_| random.u8(..)));
                let row = ((random.u8(..8) > 0).then_some(bytes), random.i64(..), random.i32(..));
                let (size, more) = (rows.size(), random.usize(..100));
                rows.allow(more);
                if row.0.as_ref().is_some_and(|it| rows.push_plainly(it, row.1, row.2)) {
                    assert!(rows.size() <= size + more);
                } else {
                    rows.push(row.0.as_deref(), row.1, row.2);
                }
                given.push(row);
            }
            while let Some((bytes, timestamp, key_hash)) = rows.take() {
                taken.push((bytes.map(<[u8]>::to_vec), timestamp, key_hash));
                let (before, most) = (taken.len(), random.usize(..9));
                let count = rows.lend(most, |bytes, timestamp, key_hash| {
                    taken.push((Some(bytes.to_vec()), timestamp, key_hash));
                    key_hash % 5 != 0
                });
                assert!(count <= most && count == taken.len() - before);
            }
            assert_eq!((taken, rows.count()), (given.clone(), given.len()));
            rows.wipe();
            rows.trim(random.usize(..10_000));
        }
    }
}
