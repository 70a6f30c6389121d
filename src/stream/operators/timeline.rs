//! What one key keeps in the order of time: the panes of its windows, or one side of a join.
//!
//! A single item lies beside its key. Many lie in short pieces, so an item that comes out of order
//! moves few others, and a copy for a checkpoint shares all but the newest piece.

use std::collections::VecDeque;

use smallvec::SmallVec;

use crate::stream::lendable::CopyOnWrite;
use crate::stream::memory::{
    HEADROOM, check_available, out_of_memory, try_collect, try_with_capacity,
};
use crate::{ErrorKind, Result};

/// The most items in a piece.
const PIECE: usize = if cfg!(test) { 4 } else { 128 };

#[derive(Clone)]
pub struct Timeline<T> {
    /// Neither this nor any piece is empty. The box keeps the usual timeline small.
    #[allow(clippy::box_collection)]
    older: Option<Box<VecDeque<CopyOnWrite<Vec<T>>>>>,
    /// Empty only if the whole is.
    newest: SmallVec<[T; 1]>,
}

/// Where an item is, until the next change.
#[derive(Clone, Copy)]
pub struct Place {
    /// Past the older pieces comes the newest.
    piece: usize,
    index: usize,
}

/// Copies an item, or refuses for want of memory.
pub trait Copier<T>: Fn(&T) -> Result<T> {}

impl<T, F: Fn(&T) -> Result<T>> Copier<T> for F {}

/// The piece, copied if a checkpoint still reads it.
fn own<T>(piece: &mut CopyOnWrite<Vec<T>>, copy: impl Copier<T>) -> Result<&mut Vec<T>> {
    piece.get_mut(|lent| try_collect(lent.iter().map(copy)))
}

impl<T> Timeline<T> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { older: None, newest: SmallVec::new() }
    }

    pub fn try_clone(&self, copy: impl Copier<T>) -> Result<Self> {
        let mut own = Self::new();
        own.newest.try_reserve_exact(self.newest.len()).map_err(|_| ErrorKind::OutOfMemory)?;
        self.newest.iter().try_for_each(|it| copy(it).map(|it| own.newest.push(it)))?;
        if let Some(older) = &self.older {
            let shared = try_collect(older.iter().cloned().map(Ok))?;
            check_available(HEADROOM)?;
            own.older = Some(Box::new(shared.into()));
        }
        Ok(own)
    }

    #[inline(always)]
    pub fn first(&self) -> Option<&T> {
        self.piece(0).first()
    }

    /// Its items, if they lie in one piece.
    #[inline(always)]
    pub fn as_slice(&self) -> Option<&[T]> {
        self.older.is_none().then_some(&self.newest)
    }

    /// Moves all its items out. A failure leaves some.
    pub fn take_each(
        &mut self,
        copy: impl Copier<T>,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        for mut piece in self.older.take().into_iter().flat_map(|older| *older) {
            own(&mut piece, &copy)?.drain(..).try_for_each(&mut take)?;
        }
        self.newest.drain(..).try_for_each(take)
    }

    #[inline(always)]
    pub fn last(&self) -> Option<&T> {
        self.newest.last()
    }

    #[inline(always)]
    pub fn last_mut(&mut self) -> Option<&mut T> {
        self.newest.last_mut()
    }

    #[inline(always)]
    fn older_pieces(&self) -> usize {
        self.older.as_ref().map_or(0, |older| older.len())
    }

    #[inline(always)]
    fn piece(&self, piece: usize) -> &[T] {
        self.older.as_ref().and_then(|older| older.get(piece)).map_or(&self.newest, |it| it)
    }

    /// The first item that is not `before`, which holds for some at the front and for no others.
    #[inline(always)]
    pub fn find(&self, before: impl Fn(&T) -> bool) -> Place {
        match self.first().is_some_and(&before) {
            true => self.search(before),
            false => Place { piece: 0, index: 0 },
        }
    }

    #[inline]
    fn search(&self, before: impl Fn(&T) -> bool) -> Place {
        let is_all_before = |piece: &[T]| piece.last().is_some_and(&before);
        if is_all_before(&self.newest) {
            return Place { piece: self.older_pieces(), index: self.newest.len() };
        }
        let piece = self.older.as_ref().map_or(0, |it| it.partition_point(|it| is_all_before(it)));
        Place { piece, index: self.piece(piece).partition_point(before) }
    }

    #[inline(always)]
    pub fn get(&self, at: Place) -> Option<&T> {
        self.piece(at.piece).get(at.index)
    }

    pub fn get_mut(&mut self, at: Place, copy: impl Copier<T>) -> Result<&mut T> {
        Ok(match self.older.as_mut().and_then(|older| older.get_mut(at.piece)) {
            Some(piece) => &mut own(piece, copy)?[at.index],
            None => &mut self.newest[at.index],
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> + Clone {
        self.iter_from(Place { piece: 0, index: 0 })
    }

    #[inline(always)]
    pub fn iter_from(&self, Place { mut piece, index }: Place) -> impl Iterator<Item = &T> + Clone {
        let mut items = self.piece(piece)[index..].iter();
        std::iter::from_fn(move || {
            if items.len() == 0 && piece < self.older_pieces() {
                piece += 1;
                items = self.piece(piece).iter();
            }
            items.next()
        })
    }

    #[inline(always)]
    pub fn push(&mut self, item: T) -> Result<()> {
        if self.newest.len() == self.newest.capacity() {
            self.make_room()?;
        }
        self.newest.push(item);
        Ok(())
    }

    /// Puts an item after those that are `before`. A failure changes nothing.
    #[inline(always)]
    pub fn insert(
        &mut self,
        before: impl Fn(&T) -> bool,
        item: T,
        copy: impl Copier<T>,
    ) -> Result<()> {
        if self.newest.last().is_none_or(&before) {
            return self.push(item);
        }
        self.make_room()?;
        self.insert_at(self.search(before), item, copy)
    }

    fn insert_at(
        &mut self,
        Place { piece, index }: Place,
        item: T,
        copy: impl Copier<T>,
    ) -> Result<()> {
        let Some(older) = self.older.as_mut().filter(|older| piece < older.len()) else {
            self.newest.insert(index, item);
            return Ok(());
        };
        older.try_reserve(1).map_err(out_of_memory)?;
        let items = own(&mut older[piece], &copy)?;
        items.try_reserve(1).map_err(out_of_memory)?;
        if items.len() < PIECE {
            items.insert(index, item);
            return Ok(());
        }
        let mut new = CopyOnWrite::holding(try_with_capacity(PIECE)?)?;
        let later = own(&mut new, &copy)?;
        later.extend(items.drain(PIECE / 2..));
        match index.checked_sub(PIECE / 2) {
            Some(index) => later.insert(index, item),
            None => items.insert(index, item),
        }
        older.insert(piece + 1, new);
        Ok(())
    }

    /// Lets the newest piece take one more.
    fn make_room(&mut self) -> Result<()> {
        let count = self.newest.len();
        if count < PIECE {
            let more = if count == self.newest.capacity() { count.max(3) } else { 1 };
            return self.newest.try_reserve(more).map_err(|_| ErrorKind::OutOfMemory.into());
        }
        let mut piece = CopyOnWrite::holding(try_with_capacity(count)?)?;
        check_available(HEADROOM)?;
        let older = self.older.get_or_insert_default();
        older.try_reserve(1).map_err(out_of_memory)?;
        piece.get_mut(|_| unreachable!("it is new"))?.extend(self.newest.drain(..count - 1));
        older.push_back(piece);
        Ok(())
    }

    pub fn remove(&mut self, Place { piece, index }: Place, copy: impl Copier<T>) -> Result<T> {
        let Some(older) = &mut self.older else { return Ok(self.newest.remove(index)) };
        let removed = if piece < older.len() {
            let removed = own(&mut older[piece], copy)?.remove(index);
            if older[piece].is_empty() {
                older.remove(piece);
            }
            removed
        } else if self.newest.len() > 1 {
            self.newest.remove(index)
        } else {
            let items = std::mem::take(own(&mut older[piece - 1], copy)?);
            older.pop_back();
            std::mem::replace(&mut self.newest, items.into()).remove(index)
        };
        self.older.take_if(|older| older.is_empty());
        Ok(removed)
    }

    /// Removes those at the front that are `before`.
    #[inline(always)]
    pub fn remove_front(
        &mut self,
        before: impl Fn(&T) -> bool,
        copy: impl Copier<T>,
    ) -> Result<()> {
        if !self.first().is_some_and(&before) {
            return Ok(());
        }
        if let Some(older) = &mut self.older {
            older.drain(..older.partition_point(|piece| piece.last().is_some_and(&before)));
            if let Some(piece) = older.front_mut() {
                let count = piece.partition_point(before);
                return own(piece, copy).map(|items| drop(items.drain(..count)));
            }
            self.older = None;
        }
        match self.newest.iter().position(|it| !before(it)) {
            Some(1) => drop(self.newest.remove(0)),
            Some(count) => drop(self.newest.drain(..count)),
            None => self.newest.clear(),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_vector_and_a_copy_never_changes() {
        let mut random = fastrand::Rng::with_seed(7);
        let (mut line, mut expected) = (Timeline::<(u8, u32)>::new(), Vec::<(u8, u32)>::new());
        let clone = |it: &(u8, u32)| Ok(*it);
        for insertions_in_ten in [9, 2, 7, 4, 0].repeat(8) {
            let (copy, copied) = (line.try_clone(clone).unwrap(), expected.clone());
            for serial in 0..100 {
                let time = random.u8(..50);
                let before = |it: &(u8, u32)| it.0 < time;
                let (at, index) = (line.find(before), expected.partition_point(before));
                assert!(line.iter_from(at).eq(&expected[index..]));
                if random.u8(..10) < insertions_in_ten {
                    line.insert(before, (time, serial), clone).unwrap();
                    expected.insert(index, (time, serial));
                } else if random.u8(..20) == 0 {
                    line.remove_front(before, clone).unwrap();
                    expected.drain(..index);
                } else if line.get(at).is_some() {
                    line.get_mut(at, clone).unwrap().1 = serial;
                    assert_eq!(line.remove(at, clone).unwrap(), (expected.remove(index).0, serial));
                }
                assert_eq!(line.first(), expected.first());
                assert_eq!(line.last_mut(), expected.last_mut());
            }
            assert!(copy.iter().eq(&copied));
        }
    }
}
