//! A run of records, with the marks that travel in line with them.

use std::collections::VecDeque;

use super::entrance::Entrance;
use crate::Result;
use crate::ring::rows::Rows;
use crate::stream::chain::{ChainState, Cx};
use crate::stream::memory::out_of_memory;
use crate::stream::record::{CROWD, Data, Item, Joined, Mark, Meta, RECORD_OVERHEAD, Run};

/// What a mark counts for.
pub const MARK_WEIGHT: usize = size_of::<(usize, Mark)>();

pub struct Buffer<T: ?Sized + Data> {
    records: T::Batch,
    timestamps: Column<i64>,
    key_hashes: Column<i32>,
    /// Each mark, after the number of records ahead of it.
    marks: VecDeque<(usize, Mark)>,
    /// This and the weight leave out what the batch's [rows](Data::rows) count by themselves.
    stored: usize,
    taken: usize,
    /// Where the run that is being read ends.
    run_end: usize,
    weight: usize,
}

impl<T: ?Sized + Data> Default for Buffer<T> {
    fn default() -> Self {
        Self {
            records: T::Batch::default(),
            timestamps: Column { values: Vec::new(), absent: Meta::NONE.timestamp },
            key_hashes: Column { values: Vec::new(), absent: Meta::NONE.key_hash },
            marks: VecDeque::new(),
            stored: 0,
            taken: 0,
            run_end: 0,
            weight: 0,
        }
    }
}

impl<T: ?Sized + Data> Buffer<T> {
    /// The bytes that it counts for, which is 0 only if nothing was put in.
    #[inline]
    pub fn weight(&self) -> usize {
        self.weight.saturating_add(self.size_of_rows())
    }

    #[inline(always)]
    fn size_of_rows(&self) -> usize {
        T::rows(&self.records).map_or(0, Rows::size)
    }

    #[inline(always)]
    fn stored(&self) -> usize {
        T::rows(&self.records).map_or(self.stored, Rows::count)
    }

    /// Appends a record, or gives it back if the allocator refuses.
    #[inline(always)]
    pub fn store<'a>(&mut self, record: Item<'a, T>, meta: &Meta) -> Result<(), Item<'a, T>> {
        let (has_rows, size_before) = (T::rows(&self.records).is_some(), self.size_of_rows());
        let has_room = T::reserve(&mut self.records, &record)
            && (has_rows
                || self.timestamps.set(self.stored, meta.timestamp)
                    && self.key_hashes.set(self.stored, meta.key_hash));
        if !has_room {
            return Err(record);
        }
        let size = T::store_with(&mut self.records, record, meta);
        let beside_rows =
            size.saturating_add(RECORD_OVERHEAD) - (self.size_of_rows() - size_before);
        self.weight = self.weight.saturating_add(beside_rows);
        self.stored += usize::from(!has_rows);
        Ok(())
    }

    /// Lets its [`rows`](Self::rows) take records while the weight stays below `full`.
    #[inline(always)]
    pub fn fill_up_to(&mut self, full: usize) {
        let more = full.saturating_sub(self.weight()).saturating_sub(1);
        T::rows_mut(&mut self.records).into_iter().for_each(|rows| rows.allow(more));
    }

    /// A record that they take [plainly](Rows::push_plainly) is stored.
    #[inline(always)]
    pub fn rows(&mut self) -> Option<&mut Rows> {
        T::rows_mut(&mut self.records)
    }

    /// See [`lend_bytes`](super::lend_bytes).
    #[inline(never)]
    pub fn lend_bytes(&mut self, each: impl FnMut(&[u8], i64, i32) -> bool) {
        let Some(rows) = T::rows_mut(&mut self.records) else { return };
        self.taken += rows.lend(self.run_end - self.taken, each);
    }

    /// Appends a mark. Marks with no record between them stay few, however long the buffer waits.
    pub fn mark(&mut self, mark: Mark) -> Result<()> {
        let is_barrier = |mark: &Mark| matches!(mark, Mark::Barrier(_));
        // A later barrier means that the earlier checkpoint was given up.
        if is_barrier(&mark) && self.marks.iter().any(|(_, earlier)| is_barrier(earlier)) {
            self.weight -= self.marks.len() * MARK_WEIGHT;
            let mut others =
                std::mem::take(&mut self.marks).into_iter().filter(|it| !is_barrier(&it.1));
            others.try_for_each(|(at, other)| self.append_mark(at, other))?;
        }
        self.append_mark(self.stored(), mark)
    }

    fn append_mark(&mut self, at: usize, mark: Mark) -> Result<()> {
        let in_a_row = |back: usize| self.marks.iter().nth_back(back).filter(|other| other.0 == at);
        let is_crowded = in_a_row(CROWD).is_some();
        match in_a_row(0).map_or(Joined::Behind, |&(_, last)| mark.join(last, is_crowded)) {
            Joined::Behind => {
                self.marks.try_reserve(1).map_err(out_of_memory)?;
                self.marks.push_back((at, mark));
                self.weight = self.weight.saturating_add(MARK_WEIGHT);
            }
            Joined::Instead(mark) => {
                *self.marks.back_mut().expect("there is a last one") = (at, mark)
            }
            Joined::Neither => {
                self.marks.pop_back();
                self.weight -= MARK_WEIGHT;
            }
        }
        Ok(())
    }

    /// How many records come before the next mark or the buffer's end.
    pub fn records_ahead(&self) -> usize {
        self.marks.front().map_or(self.stored(), |&(at, _)| at) - self.taken
    }

    /// The first mark not yet skipped.
    pub fn next_mark(&self) -> Option<Mark> {
        self.marks.front().map(|&(_, mark)| mark)
    }

    pub fn skip_mark(&mut self) {
        self.marks.pop_front();
    }

    /// Pushes up to `count` records down a chain, and returns how many it did.
    #[inline(never)]
    pub fn push_into<E: Entrance<T>>(
        &mut self,
        count: usize,
        stages: &mut E::Stages,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<usize> {
        let first = self.taken;
        self.run_end = first + count;
        E::push_all(stages, self, chain, cx)?;
        Ok(self.taken - first)
    }

    /// Empties it for its writer to fill again. Records that took more than `bytes_to_keep` give
    /// their memory back.
    pub fn clear(&mut self, bytes_to_keep: usize) {
        T::trim(&mut self.records, bytes_to_keep);
        T::recycle(&mut self.records, self.stored);
        self.timestamps.recycle(self.stored);
        self.key_hashes.recycle(self.stored);
        self.marks.clear();
        (self.stored, self.taken, self.weight) = (0, 0, 0);
    }
}

impl<T: ?Sized + Data> Run<T> for Buffer<T> {
    #[inline(always)]
    fn next(&mut self, timestamp: &mut i64, key_hash: &mut i32) -> Option<Item<'_, T>> {
        if self.taken == self.run_end {
            return None;
        }
        if T::rows(&self.records).is_none() {
            (*timestamp, *key_hash) =
                (self.timestamps.get(self.taken), self.key_hashes.get(self.taken));
        }
        self.taken += 1;
        T::take_with(&mut self.records, timestamp, key_hash)
    }
}

/// A value for each record, which costs nothing until a record has one.
struct Column<V> {
    /// It has room for later records too. Those past its end are absent.
    values: Vec<V>,
    absent: V,
}

impl<V: Copy + PartialEq> Column<V> {
    /// Gives the newest record its value. Returns false if the allocator refuses.
    #[inline(always)]
    fn set(&mut self, record: usize, value: V) -> bool {
        match self.values.get_mut(record) {
            Some(place) => *place = value,
            None if value != self.absent => return self.grow_and_set(record, value),
            None => {}
        }
        true
    }

    #[cold]
    fn grow_and_set(&mut self, record: usize, value: V) -> bool {
        let has_room = self.values.try_reserve(record + 1 - self.values.len()).is_ok();
        if has_room {
            self.values.resize(self.values.capacity(), self.absent);
            self.values[record] = value;
        }
        has_room
    }

    #[inline]
    fn get(&self, record: usize) -> V {
        self.values.get(record).copied().unwrap_or(self.absent)
    }

    /// Empties it of so many records, and so writes to their cache lines, as [`Data::recycle`] does.
    fn recycle(&mut self, records: usize) {
        let used = records.min(self.values.len());
        self.values[..used].fill(self.absent);
    }
}
