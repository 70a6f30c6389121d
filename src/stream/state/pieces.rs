//! One key's list or map, in pieces, so that nothing has to copy, sweep or encode a long one whole.
//!
//! The last piece lies in the table, and is all that a short one has. A copy shares the earlier
//! pieces, and a change copies only the one that it falls in.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::mem::take;

use super::expiry::{Aged, Expiring, Expiry};
use super::store::{Cell, Codings, Flush};
use crate::Result;
use crate::stream::codec::{decode_length, encode_length};
use crate::stream::lendable::CopyOnWrite;
use crate::stream::memory::{out_of_memory, try_collect, try_push, try_with_capacity};

/// The codings of a list's or a map's items, which say how those are kept too.
pub trait Items: Codings {
    type Item: Clone + Send + Sync + 'static;

    /// The most items in a piece.
    const PIECE: usize;
    /// Whether the items expire in their order.
    const ARE_BY_AGE: bool;

    /// What copies an item, or refuses for want of memory.
    fn copier(&self) -> impl Copier<Self::Item> + use<Self>;

    fn encode_item(&self, item: &Aged<Self::Item>, bytes: &mut Vec<u8>) -> Result<()>;

    /// Takes an item off the front of `bytes`, and gives it its place.
    fn restore_item(&self, stored: &[&str], bytes: &mut &[u8], to: &mut Pieces<Self>)
    -> Result<()>;
}

pub trait Copier<T>: Fn(&T) -> Result<T> + Copy {}

impl<T, F: Fn(&T) -> Result<T> + Copy> Copier<T> for F {}

fn copy_all<T>(items: &[Aged<T>], copy: impl Copier<T>) -> Result<Vec<Aged<T>>> {
    try_collect(items.iter().map(|it| Ok(Aged { value: copy(&it.value)?, expires: it.expires })))
}

fn first_expiry<T>(items: &[Aged<T>]) -> i64 {
    items.iter().map(|it| it.expires.time()).min().unwrap_or(i64::MAX)
}

/// It is never empty.
#[derive(Clone)]
struct Piece<T> {
    items: CopyOnWrite<Vec<Aged<T>>>,
    /// No item expires sooner. Processing time never goes back, so no change can make that untrue.
    expires: i64,
}

#[derive(Clone)]
pub struct Pieces<I: Items> {
    earlier: Option<CopyOnWrite<VecDeque<Piece<I::Item>>>>,
    last: Vec<Aged<I::Item>>,
}

/// An item's piece, and its index in that.
#[derive(Clone, Copy)]
pub struct Position(usize, usize);

impl<I: Items> Default for Pieces<I> {
    fn default() -> Self {
        Self { earlier: None, last: Vec::new() }
    }
}

impl<I: Items> Pieces<I> {
    pub fn is_empty(&self) -> bool {
        self.last.is_empty() && self.last_piece() == 0
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &Aged<I::Item>> {
        (0..self.last_piece() + 1).flat_map(|index| self.piece(index))
    }

    /// The last item of the last piece.
    pub fn newest(&self) -> Option<&Aged<I::Item>> {
        self.last.last()
    }

    /// Finds an item among sorted ones, or else where it belongs. `compare` orders another against it.
    #[inline(never)]
    pub fn search(&self, compare: impl Fn(&I::Item) -> Ordering) -> Result<Position, Position> {
        let is_before = |it: &Piece<I::Item>| compare(&it.items[it.items.len() - 1].value).is_lt();
        let piece = match &self.earlier {
            Some(all) if all.back().is_some_and(|it| !is_before(it)) => {
                all.partition_point(is_before)
            }
            _ => self.last_piece(),
        };
        let at = |index| Position(piece, index);
        self.piece(piece).binary_search_by(|it| compare(&it.value)).map(at).map_err(at)
    }

    /// The same, where `is_it` is a quicker test for the very item, which among few is worth making first.
    #[inline(always)]
    pub fn find(
        &self,
        is_it: impl Fn(&I::Item) -> bool,
        compare: impl Fn(&I::Item) -> Ordering,
    ) -> Result<Position, Position> {
        let few = if self.last.len() <= 12 { &self.last[..] } else { &[] };
        match few.iter().position(|it| is_it(&it.value)) {
            Some(index) => Ok(Position(self.last_piece(), index)),
            None => self.search(compare),
        }
    }

    #[inline]
    pub fn get(&self, at: Position) -> &Aged<I::Item> {
        &self.piece(at.0)[at.1]
    }

    #[inline]
    pub fn get_mut(
        &mut self,
        at: Position,
        copy: impl Copier<I::Item>,
    ) -> Result<&mut Aged<I::Item>> {
        Ok(&mut self.piece_mut(at.0, copy)?[at.1])
    }

    #[inline]
    pub fn push(&mut self, item: Aged<I::Item>, copy: impl Copier<I::Item>) -> Result<()> {
        if self.last.len() >= I::PIECE {
            self.cut(self.last_piece(), I::PIECE, copy)?;
        }
        try_push(&mut self.last, item)
    }

    /// Adds an item where [`search`](Self::search) has just said that it belongs.
    #[inline]
    pub fn insert(
        &mut self,
        Position(mut piece, mut index): Position,
        item: Aged<I::Item>,
        copy: impl Copier<I::Item>,
    ) -> Result<&mut Aged<I::Item>> {
        if self.piece(piece).len() >= I::PIECE {
            // Items that come in order fill each piece to the brim.
            let count = if index == I::PIECE { index } else { I::PIECE / 2 };
            self.cut(piece, count, copy)?;
            if index >= count {
                (piece, index) = (piece + 1, index - count);
            }
        }
        let items = self.piece_mut(piece, copy)?;
        items.try_reserve(1).map_err(out_of_memory)?;
        items.insert(index, item);
        Ok(&mut items[index])
    }

    pub fn remove(&mut self, at: Position, copy: impl Copier<I::Item>) -> Result<Aged<I::Item>> {
        let item = self.piece_mut(at.0, copy)?.remove(at.1);
        self.tidy(at.0, copy).map(|_| item)
    }

    /// Lets `keep` change each item, and removes those that it refuses. A failure changes nothing.
    pub fn retain(
        &mut self,
        mut keep: impl FnMut(&mut Aged<I::Item>) -> bool,
        copy: impl Copier<I::Item>,
    ) -> Result<()> {
        self.own_all(copy)?;
        if self.earlier.is_some() {
            for piece in self.earlier_mut()?.iter_mut() {
                let items = piece.items.get_mut(|items| copy_all(items, copy))?;
                items.retain_mut(&mut keep);
                piece.expires = first_expiry(items);
                shrink_if_sparse(items);
            }
            self.earlier_mut()?.retain(|piece| !piece.items.is_empty());
        }
        self.last.retain_mut(keep);
        Ok(())
    }

    /// Moves all the items out. A failure changes nothing.
    pub fn take_all<C: Copier<I::Item>>(
        &mut self,
        copy: C,
    ) -> Result<impl Iterator<Item = Aged<I::Item>> + use<I, C>> {
        self.own_all(copy)?;
        let mut earlier = try_with_capacity(self.last_piece())?;
        for piece in 0..self.last_piece() {
            earlier.push(take(self.piece_mut(piece, copy)?));
        }
        Ok(earlier.into_iter().flatten().chain(take(self).last))
    }

    #[inline(always)]
    fn last_piece(&self) -> usize {
        self.earlier.as_ref().map_or(0, |all| all.len())
    }

    fn earlier(&self) -> impl Iterator<Item = &Piece<I::Item>> {
        self.earlier.iter().flat_map(|all| all.iter())
    }

    fn earlier_mut(&mut self) -> Result<&mut VecDeque<Piece<I::Item>>> {
        let all = match &mut self.earlier {
            Some(all) => all,
            none => none.insert(CopyOnWrite::holding(VecDeque::new())?),
        };
        all.get_mut(|all| try_collect(all.iter().cloned().map(Ok)).map(Into::into))
    }

    #[inline(always)]
    fn piece(&self, index: usize) -> &[Aged<I::Item>] {
        self.earlier.as_ref().and_then(|all| all.get(index)).map_or(&self.last, |it| &it.items)
    }

    #[inline(always)]
    fn piece_mut(
        &mut self,
        index: usize,
        copy: impl Copier<I::Item>,
    ) -> Result<&mut Vec<Aged<I::Item>>> {
        if index == self.last_piece() {
            return Ok(&mut self.last);
        }
        self.earlier_mut()?[index].items.get_mut(|items| copy_all(items, copy))
    }

    fn own_all(&mut self, copy: impl Copier<I::Item>) -> Result<()> {
        (0..self.last_piece()).try_for_each(|piece| self.piece_mut(piece, copy).map(drop))
    }

    /// Moves the first `count` items of a piece to a new one before it. A failure changes nothing.
    #[cold]
    fn cut(&mut self, index: usize, count: usize, copy: impl Copier<I::Item>) -> Result<()> {
        self.earlier_mut()?.try_reserve(1).map_err(out_of_memory)?;
        let mut items = CopyOnWrite::holding(try_with_capacity(count)?)?;
        let front = items.get_mut(|_| Ok(Vec::new()))?;
        front.extend(self.piece_mut(index, copy)?.drain(..count));
        let expires = first_expiry(front);
        self.earlier_mut().map(|all| all.insert(index, Piece { items, expires }))
    }

    /// Has memory follow the items of a piece that has just lost some. Returns whether it is still there.
    fn tidy(&mut self, index: usize, copy: impl Copier<I::Item>) -> Result<bool> {
        if index == self.last_piece() {
            return Ok(true);
        } else if self.piece(index).is_empty() {
            return self.earlier_mut().map(|all| all.remove(index).is_none());
        }
        self.piece_mut(index, copy).map(shrink_if_sparse).map(|()| true)
    }
}

fn shrink_if_sparse<T>(items: &mut Vec<T>) {
    if items.len() < items.capacity() / 4
        && let Ok(mut fewer) = try_with_capacity(2 * items.len())
    {
        fewer.append(items);
        *items = fewer;
    }
}

impl<I: Items> Cell for Pieces<I> {
    type Codings = I;

    fn try_clone(&self, items: &I) -> Result<Self> {
        Ok(Self { earlier: self.earlier.clone(), last: copy_all(&self.last, items.copier())? })
    }

    fn encode(&self, items: &I, bytes: &mut Vec<u8>) -> Result<()> {
        self.encode_in_pieces(items, bytes, &mut |_| Ok(()))
    }

    fn encode_in_pieces(&self, items: &I, bytes: &mut Vec<u8>, flush: &mut Flush) -> Result<()> {
        encode_length(
            self.earlier().map(|it| it.items.len()).sum::<usize>() + self.last.len(),
            bytes,
        )?;
        for piece in self.earlier() {
            piece.items.iter().try_for_each(|item| items.encode_item(item, bytes))?;
            flush(bytes)?;
        }
        self.last.iter().try_for_each(|item| items.encode_item(item, bytes))
    }

    fn decode(items: &I, stored: &[&str], bytes: &mut &[u8]) -> Result<Self> {
        let mut all = Self::default();
        (0..decode_length(bytes)?).try_for_each(|_| items.restore_item(stored, bytes, &mut all))?;
        Ok(all)
    }
}

impl<I: Items> Expiring for Pieces<I> {
    fn has_value_at(&self, now: i64) -> bool {
        self.iter().any(|item| item.is_alive(now))
    }

    fn has_expired(&self, now: i64) -> bool {
        let looks = if I::ARE_BY_AGE { 1 } else { usize::MAX };
        self.is_empty()
            || self.earlier().take(looks).any(|piece| piece.expires <= now)
            || self.last.iter().take(looks).any(|item| !item.is_alive(now))
    }

    fn sweep(&mut self, now: i64, budget: &mut usize, items: &I) -> Result<bool> {
        let mut next = 0;
        while let Some(all) = self.earlier.as_ref().filter(|_| *budget > 0)
            && let Some(skipped) = all.range(next..).position(|piece| piece.expires <= now)
        {
            let index = next + skipped;
            *budget = budget.saturating_sub(I::PIECE);
            let piece = self.piece_mut(index, items.copier())?;
            piece.retain(|item| item.is_alive(now));
            let expires = first_expiry(piece);
            self.earlier_mut()?[index].expires = expires;
            next = index + usize::from(self.tidy(index, items.copier())?);
        }
        self.last.retain(|item| item.is_alive(now));
        Ok(!self.is_empty())
    }

    fn renew(&mut self, mut renew: impl FnMut(&mut Expiry) -> bool, items: &I) -> Result<bool> {
        self.retain(|item| renew(&mut item.expires), items.copier()).map(|()| !self.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::stream::codec::Coding;

    type Map = Pieces<(Coding<u16>, Coding<u16>)>;

    fn contents(map: &Map) -> Vec<(u16, i64)> {
        map.iter().map(|it| (it.value.0, it.expires.time())).collect()
    }

    #[test]
    fn it_agrees_with_the_standard_map_and_a_copy_never_changes() {
        let (mut random, items) = (fastrand::Rng::with_seed(8), (Coding::of(), Coding::of()));
        let (mut map, mut expected, mut now) = (Map::default(), BTreeMap::new(), 0);
        for insertions_in_ten in [9, 5, 10, 0, 8] {
            let (copy, copied) = (map.try_clone(&items).unwrap(), contents(&map));
            for step in 0..6000 {
                now += 1;
                let (field, expires) =
                    (if step < 400 { step } else { random.u16(..3000) }, now + 4000);
                match (map.search(|it| it.0.cmp(&field)), random.u8(..10) < insertions_in_ten) {
                    (Ok(at), true) => {
                        map.get_mut(at, items.copier()).unwrap().expires = Expiry::at(expires);
                        assert!(expected.insert(field, expires).is_some());
                    }
                    (Err(at), true) => {
                        map.insert(
                            at,
                            Aged { value: (field, 0), expires: Expiry::at(expires) },
                            items.copier(),
                        )
                        .unwrap();
                        assert!(expected.insert(field, expires).is_none());
                    }
                    (Ok(at), false) => {
                        let removed = map.remove(at, items.copier()).unwrap();
                        assert_eq!(Some(removed.expires.time()), expected.remove(&field));
                    }
                    (Err(_), false) => assert!(!expected.contains_key(&field)),
                }
            }
            while map.has_expired(now) && map.sweep(now, &mut 1, &items).unwrap() {}
            expected.retain(|_, expires| *expires > now);
            assert_eq!(
                (contents(&map), contents(&copy)),
                (Vec::from_iter(expected.clone()), copied)
            );

            // Its bytes are those of a plain list of its items, however they are cut.
            let (mut rest, mut bytes, mut plain) = (Vec::new(), Vec::new(), Vec::new());
            let mut flush = |more: &mut Vec<u8>| {
                bytes.append(more);
                Ok(())
            };
            map.encode_in_pieces(&items, &mut rest, &mut flush)
                .and_then(|()| flush(&mut rest))
                .unwrap();
            let entries =
                Vec::from_iter(expected.iter().map(|(&field, &at)| (field, Some(at), 0u16)));
            crate::stream::Codec::encode(&entries, &mut plain).unwrap();
            assert_eq!(bytes, plain);
            let restored = Map::decode(&items, &["u16", "u16"], &mut &bytes[..]);
            assert_eq!(contents(&restored.unwrap()), contents(&map));
        }
    }

    #[test]
    fn a_change_and_a_sweep_of_a_long_list_copy_only_what_they_touch() {
        let (items, copies) = (Coding::<u16>::of(), &std::cell::Cell::new(0));
        let copy = |value: &u16| {
            copies.set(copies.get() + 1);
            Ok(*value)
        };
        let mut list = Pieces::<Coding<u16>>::default();
        (0..50_000).for_each(|value| {
            list.push(Aged { value, expires: Expiry::at(value.into()) }, copy).unwrap()
        });
        let lent = list.try_clone(&items).unwrap();
        (0..2000).for_each(|value| {
            list.push(Aged { value, expires: Expiry::at(50_000) }, copy).unwrap()
        });
        assert_eq!(copies.get(), 0);
        assert!(list.sweep(40_000, &mut 1024, &items).unwrap() && list.has_expired(40_000));
        assert_eq!(list.iter().count(), 52_000 - 1024);
        assert!(list.take_all(copy).unwrap().map(|it| it.value).eq((1024..50_000).chain(0..2000)));
        assert!(list.is_empty() && lent.iter().map(|it| it.value).eq(0..50_000));
    }
}
