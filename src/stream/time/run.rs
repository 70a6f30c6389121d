//! Up to about two thousand timers in order, in short flat blocks.
//!
//! Most timers are set later than nearly all others, and taken from the front. So a search tries the
//! last block first, and taking the first timer moves nothing.

use std::mem::take;

use super::timer_queue::KeyedTimer;
use crate::Result;
use crate::stream::key_bytes::KeyBytes;
use crate::stream::memory::{out_of_memory, try_collect, try_extend, try_with_capacity};

/// The most timers in a block.
const BLOCK: usize = if cfg!(test) { 8 } else { 64 };
/// The most blocks in a run.
const BLOCKS: usize = 32;

#[derive(Default, Eq, PartialEq)]
pub struct Timer {
    pub time: i64,
    pub key: KeyBytes,
}

impl Timer {
    /// The order of [`KeyedTimer`]s.
    #[inline(always)]
    pub fn is_after(&self, other: &Self) -> bool {
        let (own, others) = (self.key.routing_hash(), other.key.routing_hash());
        if self.time != other.time {
            self.time > other.time
        } else if own != others {
            own > others
        } else {
            self.has_later_key(other)
        }
    }

    /// Its time and hash as one number, which settles nearly every comparison with no branch.
    #[inline(always)]
    fn rank(&self) -> i128 {
        i128::from(self.time) << 64 | i128::from(self.key.routing_hash() as u32 ^ 1 << 31)
    }

    #[cold]
    #[inline(never)]
    fn has_later_key(&self, other: &Self) -> bool {
        self.key > other.key
    }
}

/// The last of `count` pieces that does not start after a timer, or else the first.
#[inline(always)]
pub fn piece_for(count: usize, starts_after: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, count.saturating_sub(1));
    for _ in 0..2 {
        if high == 0 || !starts_after(high) {
            return high;
        }
        high -= 1;
    }
    while low < high {
        let middle = high - (high - low) / 2;
        if starts_after(middle) { high = middle - 1 } else { low = middle }
    }
    low
}

#[derive(Default)]
struct Block {
    slots: Vec<Timer>,
    /// How many slots at the front have been emptied.
    taken: usize,
}

impl Block {
    #[inline(always)]
    fn timers(&self) -> &[Timer] {
        &self.slots[self.taken..]
    }

    /// How many of its timers are not after this one, and whether the last of those is this one.
    #[inline(always)]
    fn search(&self, timer: &Timer) -> (usize, bool) {
        let (timers, rank) = (self.timers(), timer.rank());
        if timers.last().is_none_or(|last| last.rank() < rank) {
            return (timers.len(), false);
        }
        let count = timers.partition_point(|it| it.rank() <= rank);
        match timers[..count].last().filter(|last| last.rank() == rank) {
            None => (count, false),
            Some(last) if last == timer => (count, true),
            Some(_) => {
                let count = timers.partition_point(|it| !it.is_after(timer));
                (count, timers[..count].last() == Some(timer))
            }
        }
    }

    fn close_gap(&mut self) {
        self.slots.drain(..take(&mut self.taken));
    }

    fn try_clone(&self) -> Result<Self> {
        let copy = |it: &Timer| Ok(Timer { time: it.time, key: it.key.try_clone()? });
        Ok(Self { slots: try_collect(self.timers().iter().map(copy))?, taken: 0 })
    }
}

/// Only a sole block is ever empty.
#[derive(Default)]
pub struct TimerRun(Vec<Block>);

/// A timer's block, and how many timers of that are not after it.
#[derive(Clone, Copy)]
pub struct Position(usize, usize);

impl TimerRun {
    #[inline(always)]
    pub fn first(&self) -> Option<&Timer> {
        let block = self.0.first()?;
        block.slots.get(block.taken)
    }

    #[inline(always)]
    pub fn last(&self) -> Option<&Timer> {
        self.0.last()?.timers().last()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Timer> {
        self.0.iter().flat_map(Block::timers)
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.0.len() >= BLOCKS
    }

    #[inline(always)]
    pub fn is_sparse(&self) -> bool {
        self.0.len() <= BLOCKS / 8
    }

    pub fn try_clone(&self) -> Result<Self> {
        try_collect(self.0.iter().map(Block::try_clone)).map(Self)
    }

    pub fn split_off_half(&mut self) -> Result<Self> {
        let mut later = try_with_capacity(BLOCKS)?;
        later.extend(self.0.drain(self.0.len() / 2..));
        Ok(Self(later))
    }

    /// Takes over the timers of the next run.
    pub fn append(&mut self, next: &mut Self) -> Result<()> {
        self.0.try_reserve(next.0.len()).map_err(out_of_memory).map(|()| self.0.append(&mut next.0))
    }

    /// The last slots, with room for at least one timer that comes after all others. It must get that.
    #[inline(always)]
    pub fn room_at_end(&mut self) -> Result<&mut Vec<Timer>> {
        let count = self.0.last().map_or(0, |last| last.timers().len());
        let Position(index, _) = self.room_at(Position(self.0.len().saturating_sub(1), count))?;
        Ok(&mut self.0[index].slots)
    }

    #[inline(always)]
    fn block_for(&self, timer: &Timer) -> usize {
        piece_for(self.0.len(), |index| self.0[index].slots[self.0[index].taken].is_after(timer))
    }

    /// Where a timer is or belongs, and whether it is there.
    #[inline(always)]
    pub fn search(&self, timer: &Timer) -> (Position, bool) {
        let block = self.block_for(timer);
        let Some(found) = self.0.get(block) else { return (Position(block, 0), false) };
        let (count, is_there) = found.search(timer);
        (Position(block, count), is_there)
    }

    /// Returns false if it has this timer already.
    #[inline(always)]
    pub fn add(&mut self, timer: Timer) -> Result<bool> {
        let (at, false) = self.search(&timer) else { return Ok(false) };
        let at = self.room_at(at)?;
        let block = &mut self.0[at.0];
        block.slots.insert(block.taken + at.1, timer);
        Ok(true)
    }

    /// Makes room for a timer at a position, and returns where that is afterwards.
    #[inline(always)]
    fn room_at(&mut self, at: Position) -> Result<Position> {
        let has_room = self.0.get(at.0).is_some_and(|it| it.slots.len() < it.slots.capacity());
        if has_room { Ok(at) } else { self.make_room(at) }
    }

    #[cold]
    fn make_room(&mut self, Position(index, count): Position) -> Result<Position> {
        self.0.try_reserve(1).map_err(out_of_memory)?;
        if self.0.is_empty() {
            self.0.push(Block::default());
        }
        let block = &mut self.0[index];
        block.close_gap();
        let len = block.slots.len();
        if len < BLOCK {
            block.slots.try_reserve_exact(len.max(4).min(BLOCK - len)).map_err(out_of_memory)?;
            return Ok(Position(index, count));
        }
        // Timers that come in order fill each block to the brim.
        let (kept, mut slots) =
            (if count == len { len } else { len / 2 }, try_with_capacity(BLOCK)?);
        slots.extend(block.slots.drain(kept..));
        self.0.insert(index + 1, Block { slots, taken: 0 });
        Ok(if count < kept { Position(index, count) } else { Position(index + 1, count - kept) })
    }

    /// Removes the timer that [`search`](Self::search) has just found.
    #[inline]
    pub fn remove(&mut self, Position(index, count): Position) {
        let block = &mut self.0[index];
        if count == 1 {
            block.slots[block.taken] = Timer::default();
            block.taken += 1;
        } else {
            block.slots.remove(block.taken + count - 1);
        }
        if block.timers().len() <= BLOCK / 4 {
            self.tidy(index);
        }
    }

    /// Moves the first timer to `due`, if its time is at most `now`, and says whether it was the last.
    #[inline(always)]
    pub fn pop_due(&mut self, now: i64, due: &mut KeyedTimer) -> Result<Option<bool>> {
        let Some(block) = self.0.first_mut() else { return Ok(None) };
        let Some(first) = block.slots.get_mut(block.taken).filter(|it| it.time <= now) else {
            return Ok(None);
        };
        (due.time, due.key_hash) = (first.time, first.key.routing_hash());
        due.key.clear();
        try_extend(&mut due.key, first.key.bytes())?;
        first.key.free();
        block.taken += 1;
        if block.taken < block.slots.len() {
            return Ok(Some(false));
        }
        self.tidy(0);
        Ok(Some(self.first().is_none()))
    }

    /// Drops an empty block, or joins a nearly empty one to a neighbour that is too, so that memory
    /// follows the number of timers.
    fn tidy(&mut self, index: usize) {
        if self.0[index].timers().is_empty() && self.0.len() > 1 {
            self.0.remove(index);
            return;
        }
        for first in [index, index.wrapping_sub(1)] {
            if let Some([block, next, ..]) = self.0.get_mut(first..)
                && block.timers().len().max(next.timers().len()) <= BLOCK / 4
            {
                block.close_gap();
                // Without memory they stay apart, which does no harm.
                if block.slots.try_reserve_exact(next.timers().len()).is_ok() {
                    block.slots.extend(next.slots.drain(next.taken..));
                    self.0.remove(first + 1);
                }
            }
        }
    }
}
