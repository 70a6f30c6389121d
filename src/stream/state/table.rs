//! A hash table that never stops its task for long, however large it is.
//!
//! Its entries lie side by side in short *chunks*, and never move. An [`Index`] finds them. A
//! checkpoint borrows every chunk, and a change copies only its own.

use std::hash::BuildHasher;
use std::mem::{forget, replace};
use std::sync::Arc;

use hashbrown::DefaultHashBuilder;

use super::Key;
use super::index::Index;
use crate::metrics::Level;
use crate::os::processor::prefetch;
use crate::stream::lendable::{Copies, Lendable, OnLoan};
use crate::stream::memory::{out_of_memory, try_collect};
use crate::sync::observer::Share;
use crate::{ErrorKind, Result};

const SLOT_BITS: u32 = 10;
const MOST_SLOTS: usize = 1 << SLOT_BITS;
const NO_SLOT: u16 = u16::MAX;

/// An entry's chunk and its slot in that, for as long as its key is in the table.
#[derive(Clone, Copy, Default, Eq, PartialEq)]
pub struct Place(u32);

impl Place {
    #[inline(always)]
    fn new(chunk: usize, slot: usize) -> Self {
        Self((chunk << SLOT_BITS | slot) as u32)
    }

    #[inline(always)]
    fn chunk(self) -> usize {
        (self.0 >> SLOT_BITS) as usize
    }

    #[inline(always)]
    fn slot(self) -> usize {
        self.0 as usize % MOST_SLOTS
    }
}

pub enum Slot<K, V> {
    Full(K, V),
    /// With the chunk's next vacant slot.
    Vacant(u16),
}

impl<K, V> Slot<K, V> {
    #[inline(always)]
    pub fn entry(&self) -> Option<(&K, &V)> {
        if let Self::Full(key, value) = self { Some((key, value)) } else { None }
    }

    /// Asks for its first few cache lines, and its last.
    #[inline(always)]
    fn prefetch(&self) {
        let (start, size) = (std::ptr::from_ref(self).cast::<u8>(), size_of::<Self>());
        (0..size.min(128)).step_by(64).for_each(|at| prefetch(start.wrapping_add(at)));
        prefetch(start.wrapping_add(size - 1));
    }

    #[inline(always)]
    pub fn take(&mut self) -> Option<(K, V)> {
        let Self::Full(key, value) = replace(self, Self::Vacant(NO_SLOT)) else { return None };
        Some((key, value))
    }

    #[inline(always)]
    fn entry_mut(&mut self) -> Option<(&K, &mut V)> {
        if let Self::Full(key, value) = self { Some((key, value)) } else { None }
    }
}

pub type LentChunk<K, V> = Share<OnLoan<Vec<Slot<K, V>>>>;

struct Chunk<K, V> {
    slots: Lendable<Vec<Slot<K, V>>>,
    first_vacant: u16,
    /// How many more entries it can take.
    room: u16,
}

/// No chunk is much over an eighth of the table, as one with few keys may have much to copy for each.
fn slots_in(chunk: usize) -> usize {
    1 << (chunk / 8).min(SLOT_BITS as usize)
}

impl<K: Key, V> Chunk<K, V> {
    /// Its slots, which are copied if they are on loan.
    #[inline(always)]
    fn own(&mut self, family: &Family<V>) -> Result<&mut Vec<Slot<K, V>>> {
        self.slots.get_mut(|lent| {
            try_collect(lent.iter().map(|slot| match slot {
                Slot::Full(key, value) => {
                    Ok(Slot::Full(key.clone_or_refuse()?, (family.copy_value)(value)?))
                }
                Slot::Vacant(next) => Ok(Slot::Vacant(*next)),
            }))
        })
    }
}

type CopyValue<V> = dyn Fn(&V) -> Result<V> + Send + Sync;

/// What a table shares with its [siblings](KeyTable::sibling).
struct Family<V> {
    copy_value: Box<CopyValue<V>>,
    copies: Copies,
}

pub struct KeyTable<K, V> {
    hasher: DefaultHashBuilder,
    index: Index,
    chunks: Vec<Chunk<K, V>>,
    /// The chunks that have room. The last takes the next key, and the list has room for them all.
    roomy: Vec<u32>,
    /// How far [`drain`](Self::drain) has come.
    drained: Place,
    family: Arc<Family<V>>,
    /// How many keys it and its siblings have, for the metrics.
    pub keys: Arc<Level>,
}

#[inline(always)]
fn entry_at<K, V>(chunks: &[Chunk<K, V>], place: Place) -> Option<(&K, &V)> {
    chunks.get(place.chunk())?.slots.get(place.slot())?.entry()
}

#[inline(always)]
fn rehash<K: Key, V>(chunks: &[Chunk<K, V>], with: &DefaultHashBuilder, place: Place) -> u64 {
    entry_at(chunks, place).map_or(0, |entry| with.hash_one(entry.0))
}

/// Finding.
impl<K: Key, V> KeyTable<K, V> {
    #[inline(always)]
    fn hash(&self, key: &K) -> u64 {
        // `hash_one` would be a call.
        let mut hasher = self.hasher.build_hasher();
        key.hash(&mut hasher);
        std::hash::Hasher::finish(&hasher)
    }

    #[inline(always)]
    pub fn find(&self, key: &K) -> Option<Place> {
        self.find_by(self.hash(key), key)
    }

    #[inline(always)]
    fn find_by(&self, hash: u64, key: &K) -> Option<Place> {
        self.index.find(hash, self.is_at(key))
    }

    #[inline(always)]
    fn is_at(&self, key: &K) -> impl Fn(&Place) -> bool {
        #[inline(always)]
        move |&place| self.at(place).is_some_and(|entry| entry.0 == key)
    }

    /// Where the index alone says that a key is. Another key may be there.
    #[inline(always)]
    pub fn likely_place(&self, key: &K) -> Option<Place> {
        self.index.find(self.hash(key), |_| true)
    }

    /// As [`find`](Self::find) with no loop, and so in few registers. It misses a key that is on loan,
    /// and about one in a hundred others.
    #[inline(always)]
    pub fn find_at_once(&self, key: &K) -> Option<Place> {
        let place = self.likely_place(key)?;
        let Lendable::Own(slots) = &self.chunks.get(place.chunk())?.slots else { return None };
        matches!(slots.get(place.slot())?, Slot::Full(own, _) if own == key).then_some(place)
    }

    #[inline(always)]
    pub fn at(&self, place: Place) -> Option<(&K, &V)> {
        entry_at(&self.chunks, place)
    }

    /// Asks for the entry there, to use it soon.
    #[inline(always)]
    pub fn prefetch(&self, place: Place) {
        let chunk = self.chunks.get(place.chunk());
        chunk.and_then(|it| it.slots.get(place.slot())).inspect(|slot| slot.prefetch());
    }

    /// Asks for the entries of keys that will soon be looked up, if the table is too large for a cache.
    /// In a loop this short, the cache misses of the index overlap.
    #[inline(never)]
    pub fn prefetch_keys<'a>(&self, keys: impl Iterator<Item = &'a K>) {
        for key in keys.take_while(|_| self.index.is_large()) {
            self.likely_place(key).inspect(|&place| self.prefetch(place));
        }
    }

    /// The same for a key that will soon be added, and so has no entry.
    #[inline(always)]
    pub fn prefetch_index(&self, key: &K) {
        if self.index.is_large() {
            self.index.prefetch(self.hash(key));
        }
    }

    /// The same as [`at`](Self::at), to change.
    #[inline(always)]
    pub fn at_mut(&mut self, place: Place) -> Result<Option<(&K, &mut V)>> {
        let slots = self.chunks[place.chunk()].own(&self.family)?;
        Ok(slots.get_mut(place.slot()).and_then(Slot::entry_mut))
    }

    /// The value at a place that has just been found or filled, and so is not on loan.
    #[inline(always)]
    pub fn own_value(&mut self, place: Place) -> &mut V {
        let Lendable::Own(slots) = &mut self.chunks[place.chunk()].slots else { unreachable!() };
        let Slot::Full(_, value) = &mut slots[place.slot()] else { unreachable!() };
        value
    }

    #[inline(always)]
    pub fn get(&self, key: &K) -> Option<&V> {
        self.at(self.find(key)?).map(|entry| entry.1)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: &K) -> Result<Option<&mut V>> {
        let Some(place) = self.find(key) else { return Ok(None) };
        Ok(self.at_mut(place)?.map(|entry| entry.1))
    }

    /// The value of a key that is found at once.
    #[inline(always)]
    pub fn get_mut_at_once(&mut self, key: &K) -> Option<&mut V> {
        self.value_if_at(self.likely_place(key)?, key)
    }

    /// The key's value, if it is at that place and not on loan.
    #[inline(always)]
    pub fn value_if_at(&mut self, place: Place, key: &K) -> Option<&mut V> {
        let chunk = self.chunks.get_mut(place.chunk())?;
        let Lendable::Own(slots) = &mut chunk.slots else { return None };
        let (own, value) = slots.get_mut(place.slot())?.entry_mut()?;
        (own == key).then_some(value)
    }
}

/// Adding and removing.
impl<K: Key, V> KeyTable<K, V> {
    pub fn new(copy_value: impl Fn(&V) -> Result<V> + Send + Sync + 'static) -> Self {
        let family = Family { copy_value: Box::new(copy_value), copies: Copies::default() };
        Self::of(family.into(), Arc::default())
    }

    /// An empty table that counts its keys and copies together with this one. It takes no memory yet.
    pub fn sibling(&self) -> Self {
        Self::of(self.family.clone(), self.keys.clone())
    }

    fn of(family: Arc<Family<V>>, keys: Arc<Level>) -> Self {
        let (hasher, index, chunks, roomy, drained) = Default::default();
        Self { hasher, index, chunks, roomy, drained, family, keys }
    }

    /// The key's place, which is then not on loan. If it has none, `make` makes its value.
    #[inline(always)]
    pub fn find_or_insert(&mut self, key: &K, make: impl FnOnce() -> Result<V>) -> Result<Place> {
        let hash = self.hash(key);
        match self.find_by(hash, key) {
            Some(place) => self.chunks[place.chunk()].own(&self.family).map(|_| place),
            None => self.insert_by(
                hash,
                #[inline(always)]
                || make().and_then(|value| Ok((key.clone_or_refuse()?, value))),
            ),
        }
    }

    /// Adds an entry. If the key has one already, the value comes back with the place of that.
    #[inline(always)]
    pub fn insert(&mut self, key: K, value: V) -> Result<(Place, Option<V>)> {
        let hash = self.hash(&key);
        match self.index.find_new(hash, self.is_at(&key)) {
            Some(place) => Ok((place, Some(value))),
            None => Ok((self.insert_by(hash, || Ok((key, value)))?, None)),
        }
    }

    /// Adds a key that it does not have. A failure changes nothing. The entry is made last, so that it
    /// goes straight to its slot.
    #[inline(always)]
    fn insert_by(&mut self, hash: u64, make: impl FnOnce() -> Result<(K, V)>) -> Result<Place> {
        loop {
            if let Some(number) = self.roomy.last().map(|&it| it as usize)
                && let Chunk { slots: Lendable::Own(slots), first_vacant, room } =
                    &mut self.chunks[number]
                && let slot = usize::from(*first_vacant).min(slots.len())
                && slot < slots.capacity()
                && let Some(in_index) = self.index.room_for(hash)
            {
                // With a vacant slot to overwrite, the entry is not first built on the stack.
                if slot == slots.len() {
                    slots.extend(std::iter::once_with(|| Slot::Vacant(NO_SLOT)));
                    *first_vacant = slot as u16;
                }
                let (key, value) = make()?;
                let vacant @ &mut Slot::Vacant(next) = &mut slots[slot] else { unreachable!() };
                forget(replace(vacant, Slot::Full(key, value)));
                *first_vacant = next;
                slots.get(usize::from(next)).inspect(|slot| slot.prefetch());
                *room -= 1;
                if *room == 0 {
                    self.roomy.pop();
                }
                self.keys.add(1);
                in_index.fill(Place::new(number, slot));
                return Ok(Place::new(number, slot));
            }
            self.make_room(hash)?;
        }
    }

    /// For one more key, in a chunk that is not on loan and in the index.
    #[cold]
    #[inline(never)]
    fn make_room(&mut self, hash: u64) -> Result<()> {
        let number = match self.roomy.last() {
            Some(&number) => number as usize,
            None => self.add_chunk()?,
        };
        let slots = self.chunks[number].own(&self.family)?;
        slots.try_reserve_exact(slots_in(number) - slots.len()).map_err(out_of_memory)?;
        self.index.make_room(hash, &|&place| rehash(&self.chunks, &self.hasher, place))
    }

    fn add_chunk(&mut self) -> Result<usize> {
        let number = self.chunks.len();
        if number > Place(u32::MAX).chunk() {
            return Err(ErrorKind::OutOfMemory.into());
        }
        self.chunks.try_reserve(1).map_err(out_of_memory)?;
        self.roomy.try_reserve(number + 1).map_err(out_of_memory)?;
        let (slots, room) = (Lendable::Own(Vec::new()), slots_in(number) as u16);
        self.chunks.push(Chunk { slots, first_vacant: NO_SLOT, room });
        self.roomy.push(number as u32);
        Ok(number)
    }

    pub fn make_room_for(&mut self, keys: usize) -> Result<()> {
        self.index.make_room_for(keys, &|&place| rehash(&self.chunks, &self.hasher, place))
    }

    #[inline]
    pub fn remove(&mut self, key: &K) -> Result<Option<V>> {
        self.find(key).map(|place| self.remove_at(place)).transpose()
    }

    /// Drops the entries that are there, and empties the list. Their cache misses overlap.
    #[inline(never)]
    pub fn remove_all(&mut self, places: &mut Vec<Place>) -> Result<()> {
        self.prefetch_keys(places.iter().filter_map(|&place| Some(self.at(place)?.0)));
        places.drain(..).try_for_each(|place| self.remove_at(place).map(drop))
    }

    /// Takes out the entry that is there.
    #[inline]
    pub fn remove_at(&mut self, place: Place) -> Result<V> {
        let (number, chunk) = (place.chunk(), &mut self.chunks[place.chunk()]);
        let (vacant, room) = (Slot::Vacant(chunk.first_vacant), chunk.room + 1);
        let slots = chunk.own(&self.family)?;
        let Slot::Full(key, value) = replace(&mut slots[place.slot()], vacant) else {
            unreachable!("an entry is there")
        };
        // A short chunk keeps its memory, so that keys which come and go cause no allocation.
        let is_spare = usize::from(room) == MOST_SLOTS;
        if is_spare {
            *slots = Vec::new();
        }
        chunk.first_vacant = if is_spare { NO_SLOT } else { place.slot() as u16 };
        chunk.room = room;
        if room == 1 {
            self.roomy.push(number as u32);
        }
        self.index.remove(self.hash(&key), place);
        self.keys.add(-1);
        Ok(value)
    }

    /// Lends `take` each full slot in order and then empties it, for as long as that returns true.
    /// Until this has returned true, for none left, the table can only be lent or drained.
    #[inline(always)]
    pub fn drain(&mut self, mut take: impl FnMut(&mut Slot<K, V>) -> Result<bool>) -> Result<bool> {
        while let Some(chunk) = self.chunks.get_mut(self.drained.chunk()) {
            let (number, slots) = (self.drained.chunk(), chunk.own(&self.family)?);
            for (index, slot) in slots.iter_mut().enumerate().skip(self.drained.slot()) {
                let Slot::Full(..) = slot else { continue };
                self.keys.add(-1);
                let goes_on = take(slot)?;
                *slot = Slot::Vacant(NO_SLOT);
                if !goes_on {
                    self.drained = Place::new(number, index);
                    return Ok(false);
                }
            }
            self.drained = Place::new(number + 1, 0);
        }
        self.start_afresh();
        Ok(true)
    }

    /// The keys that a drain has yet to come to, in its order.
    pub fn next_to_drain(&self) -> impl Iterator<Item = &K> {
        let chunks = self.chunks.iter().skip(self.drained.chunk());
        let slots = chunks.flat_map(|chunk| chunk.slots.iter()).skip(self.drained.slot());
        slots.filter_map(Slot::entry).map(|entry| entry.0)
    }

    /// After a drain. It keeps the memory that it has just used.
    fn start_afresh(&mut self) {
        self.chunks.truncate(self.chunks.iter().take_while(|it| !it.slots.is_empty()).count());
        for (number, chunk) in self.chunks.iter_mut().enumerate() {
            match &mut chunk.slots {
                Lendable::Own(slots) => slots.clear(),
                lent => *lent = Lendable::Own(Vec::new()),
            }
            (chunk.first_vacant, chunk.room) = (NO_SLOT, slots_in(number) as u16);
        }
        self.roomy.clear();
        self.roomy.extend((0..self.chunks.len() as u32).rev());
        self.index.clear();
        self.drained = Place::default();
    }
}

/// Whole chunks.
impl<K: Key, V> KeyTable<K, V> {
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.chunks.iter().flat_map(|chunk| chunk.slots.iter()).filter_map(Slot::entry)
    }

    pub fn chunks(&self) -> usize {
        self.chunks.len()
    }

    /// Lets `keep` change each value of this chunk that `is_stale`, and removes those that it refuses.
    /// Returns whether a good part of them were stale.
    pub fn sweep(
        &mut self,
        chunk: usize,
        is_stale: impl Fn(&V) -> bool,
        mut keep: impl FnMut(&mut V) -> Result<bool>,
    ) -> Result<bool> {
        let (mut stale, used) =
            (0, self.chunks.get(chunk).map_or(0, |it| slots_in(chunk) - usize::from(it.room)));
        for slot in 0..self.chunks.get(chunk).map_or(0, |it| it.slots.len()) {
            let place = Place::new(chunk, slot);
            if self.at(place).is_some_and(|entry| is_stale(entry.1)) {
                stale += 1;
                if self.at_mut(place)?.map(|entry| keep(entry.1)).transpose()? == Some(false) {
                    self.remove_at(place)?;
                }
            }
        }
        Ok(stale > used / 4)
    }

    pub fn copies(&self) -> &Copies {
        &self.family.copies
    }

    /// Adds the chunks that have entries to `lent`, and returns their weight, which is their keys.
    pub fn lend(&mut self, lent: &mut Vec<LentChunk<K, V>>) -> Result<usize> {
        lent.try_reserve(self.chunks.len()).map_err(out_of_memory)?;
        let (chunks, mut total) =
            (self.chunks.iter_mut().enumerate().skip(self.drained.chunk()), 0);
        for (number, chunk) in
            chunks.filter(|(number, it)| usize::from(it.room) < slots_in(*number))
        {
            let weight = slots_in(number) - usize::from(chunk.room);
            lent.push(chunk.slots.lend(&self.family.copies, weight));
            total += weight;
        }
        Ok(total)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn lend(table: &mut KeyTable<u32, u32>) -> impl Fn() -> BTreeMap<u32, u32> + use<> {
        let mut lent = Vec::new();
        table.lend(&mut lent).unwrap();
        move || {
            let entries = lent.iter().flat_map(|it| it.0.iter().filter_map(Slot::entry));
            entries.map(|(key, value)| (*key, *value)).collect()
        }
    }

    #[test]
    fn it_agrees_with_the_standard_map_and_a_loan_never_changes() {
        let mut random = fastrand::Rng::with_seed(6);
        let (mut table, mut expected) = (KeyTable::<u32, u32>::new(|it| Ok(*it)), BTreeMap::new());
        for insertions_in_ten in [9, 2, 7, 0] {
            table.make_room_for(100 * usize::from(insertions_in_ten)).unwrap();
            let (loan, lent) = (lend(&mut table), expected.clone());
            for _ in 0..4000 {
                let key = random.u32(..2000);
                assert_eq!(table.get(&key), expected.get(&key));
                if random.u8(..10) < insertions_in_ten {
                    let place = table.find_or_insert(&key, || Ok(0)).unwrap();
                    *table.own_value(place) += 1;
                    *expected.entry(key).or_default() += 1;
                } else {
                    assert_eq!(table.remove(&key).unwrap(), expected.remove(&key));
                }
            }
            assert_eq!((loan(), table.keys.get()), (lent, expected.len() as u64));
        }
    }

    #[test]
    fn long_chunks_that_have_emptied_give_their_memory_back_and_fill_again() {
        let mut table = KeyTable::<u32, u32>::new(|it| Ok(*it));
        for _ in 0..2 {
            (0..20_000).for_each(|key| _ = table.insert(key, key).unwrap());
            assert!((0..20_000).all(|key| table.remove(&key).unwrap() == Some(key)));
            assert!(table.chunks.iter().all(|it| it.slots.capacity() < MOST_SLOTS));
        }
    }

    #[test]
    fn a_drain_goes_on_in_order_of_arrival_and_a_loan_has_what_is_left() {
        let mut table = KeyTable::<u32, u32>::new(|it| Ok(*it));
        for count in [300, 20, 500] {
            (0..count).for_each(|key| _ = table.insert(key, key).unwrap());
            let (mut taken, mut loans) = (Vec::new(), Vec::new());
            let key_of = |slot: &Slot<u32, u32>| *slot.entry().unwrap().0;
            while !table.drain(|it| Ok((taken.push(key_of(it)), key_of(it) % 7 > 0).1)).unwrap() {
                loans.push((taken.len() as u32, lend(&mut table)));
            }
            assert!(taken.into_iter().eq(0..count) && table.get(&0).is_none());
            assert!(loans.iter().all(|(done, loan)| loan().into_keys().eq(*done..count)));
        }
    }
}
