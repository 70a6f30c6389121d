//! An ordered set whose insertion can refuse for want of memory, which `BTreeSet`'s cannot.
//!
//! The items lie in order in a list of short blocks. Finding one takes two binary searches, and
//! adding or removing one moves at most half a block.

use std::cmp::Ordering;
use std::collections::VecDeque;

use crate::Result;
use crate::stream::memory::{out_of_memory, try_collect, try_with_capacity};

/// The most items in a block.
const BLOCK: usize = 128;

#[derive(Clone, Debug)]
pub struct SortedSet<T> {
    /// Only a sole block is ever empty.
    blocks: VecDeque<VecDeque<T>>,
    len: usize,
}

/// Where an item is, or belongs: its block, and its index in that.
#[derive(Clone, Copy)]
pub struct Position(usize, usize);

impl<T> Default for SortedSet<T> {
    fn default() -> Self {
        Self { blocks: VecDeque::new(), len: 0 }
    }
}

impl<T> SortedSet<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn first(&self) -> Option<&T> {
        self.blocks.front()?.front()
    }

    pub fn last(&self) -> Option<&T> {
        self.blocks.back()?.back()
    }

    /// A copy whose items `copy` makes.
    pub fn try_map(&self, copy: impl Fn(&T) -> Result<T>) -> Result<Self> {
        let block = |block: &VecDeque<T>| {
            let mut items = try_with_capacity(block.capacity())?;
            block.iter().try_for_each(|item| copy(item).map(|item| items.push(item)))?;
            Ok(items.into())
        };
        Ok(Self { blocks: try_collect(self.blocks.iter().map(block))?.into(), len: self.len })
    }

    /// Moves the later half of the blocks, of which there are several, to a set of their own.
    pub fn split_off_half(&mut self) -> Result<Self> {
        let mut blocks = VecDeque::from(try_with_capacity(self.blocks.len())?);
        blocks.extend(self.blocks.drain(self.blocks.len() / 2..));
        let len = blocks.iter().map(VecDeque::len).sum();
        self.len -= len;
        Ok(Self { blocks, len })
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &T> {
        let mut items = self.blocks.iter().flatten();
        (0..self.len).map(move |_| items.next().expect("`len` counts them"))
    }

    /// Finds an item, or else where it belongs. `compare` orders another item against it.
    pub fn search(&self, compare: impl Fn(&T) -> Ordering) -> Result<Position, Position> {
        let is_before = |block: &VecDeque<T>| block.back().is_none_or(|it| compare(it).is_lt());
        let Some(last) = self.blocks.back() else { return Err(Position(0, 0)) };
        if is_before(last) {
            return Err(Position(self.blocks.len() - 1, last.len()));
        }
        let block = self.blocks.partition_point(is_before);
        let at = |index| Position(block, index);
        self.blocks[block].binary_search_by(compare).map(at).map_err(at)
    }

    /// Adds an item where [`search`](Self::search) has just said that it belongs.
    pub fn insert(&mut self, Position(block, index): Position, item: T) -> Result<()> {
        let (block, index) = match self.blocks.get(block).map(VecDeque::len) {
            None => self.add_block(0, 1).map(|()| (0, 0))?,
            // Items that come in order fill each block to the brim.
            Some(BLOCK) if index == BLOCK => {
                self.add_block(block + 1, BLOCK).map(|()| (block + 1, 0))?
            }
            Some(BLOCK) => {
                self.split(block)?;
                (block + index / (BLOCK / 2), index % (BLOCK / 2))
            }
            Some(_) => (block, index),
        };
        self.blocks[block].try_reserve(1).map_err(out_of_memory)?;
        self.blocks[block].insert(index, item);
        self.len += 1;
        Ok(())
    }

    /// Adds an item that comes after all the others.
    pub fn push_last(&mut self, item: T) -> Result<()> {
        let (Ok(end) | Err(end)) = self.search(|_| Ordering::Less);
        self.insert(end, item)
    }

    pub fn remove(&mut self, Position(block, index): Position) -> Option<T> {
        let item = self.blocks.get_mut(block)?.remove(index)?;
        self.len -= 1;
        if self.blocks[block].is_empty() && self.blocks.len() > 1 {
            self.blocks.remove(block);
        } else {
            self.join_if_sparse(block);
            self.join_if_sparse(block.saturating_sub(1));
        }
        Some(item)
    }

    pub fn pop_first(&mut self) -> Option<T> {
        self.remove(Position(0, 0))
    }

    fn add_block(&mut self, at: usize, capacity: usize) -> Result<()> {
        let mut block = VecDeque::new();
        block.try_reserve_exact(capacity).and(self.blocks.try_reserve(1)).map_err(out_of_memory)?;
        self.blocks.insert(at, block);
        Ok(())
    }

    /// Moves the second half of a full block to a new one.
    fn split(&mut self, block: usize) -> Result<()> {
        self.add_block(block + 1, BLOCK)?;
        let mut second = std::mem::take(&mut self.blocks[block + 1]);
        second.extend(self.blocks[block].drain(BLOCK / 2..));
        self.blocks[block + 1] = second;
        Ok(())
    }

    /// Makes one block of this one and the next if both are nearly empty, so that memory follows
    /// the number of items. A block that has a next one has room for [`BLOCK`] items.
    fn join_if_sparse(&mut self, block: usize) {
        let own = self.blocks[block].len();
        if self.blocks.get(block + 1).is_some_and(|next| own + next.len() <= BLOCK / 2) {
            let next = self.blocks.remove(block + 1);
            self.blocks[block].extend(next.into_iter().flatten());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_agrees_with_the_standard_set_as_it_grows_and_shrinks() {
        let mut random = fastrand::Rng::with_seed(4);
        let (mut set, mut expected) = (SortedSet::default(), BTreeSet::new());
        for insertions_in_ten in [9, 0, 6, 1] {
            for step in 0..10_000 {
                let item = if step < 300 { 2000 + step } else { random.u32(..3000) };
                let found = set.search(|other: &u32| other.cmp(&item));
                assert_eq!(found.is_ok(), expected.contains(&item));
                match (found, random.u8(..10) < insertions_in_ten) {
                    (Err(at), true) => {
                        assert!(set.insert(at, item).is_ok() && expected.insert(item))
                    }
                    (Ok(at), false) => assert_eq!(set.remove(at), expected.take(&item)),
                    _ if step % 64 == 0 => assert_eq!(set.pop_first(), expected.pop_first()),
                    _ => assert_eq!(set.first(), expected.first()),
                }
            }
            assert!(set.iter().eq(&expected));
            assert!(set.blocks.len() <= 2 + set.len() / (BLOCK / 8));
        }
    }
}
