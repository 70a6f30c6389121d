//! Where each key of a table is, by its hash.
//!
//! A large index is a directory of *parts*, which bits of the hash choose (extendible hashing). A part
//! that is full splits in two, so growth never moves more than one.

use std::mem::take;

use hashbrown::HashTable;

use super::table::Place;
use crate::os::processor::prefetch;
use crate::stream::memory::{out_of_memory, try_with_capacity};
use crate::{ErrorKind, Result};

/// The directory takes its bits from between those that a part uses, at each end of the hash.
const FIRST_BIT: u32 = 32;
const MOST_BITS: u32 = 20;
/// The most keys in a part: what 16,384 buckets hold.
const MOST_KEYS: usize = if cfg!(test) { 14 } else { 14 << 10 };

/// More parts than this are unlikely to stay in a cache.
const PARTS_IN_CACHE: usize = 32;

/// Gives the hash of the key at a place.
type Rehash<'a> = &'a dyn Fn(&Place) -> u64;

#[derive(Default)]
struct Part {
    places: HashTable<Place>,
    /// How many bits of the hash its keys have in common.
    bits: u32,
}

#[derive(Default)]
pub struct Index {
    /// The only part, until that splits.
    sole: Part,
    /// From then on, the part for each value of the bits in use. Its length is a power of two.
    directory: Vec<u32>,
    parts: Vec<Part>,
}

/// A part that can take the key with this hash.
pub struct Room<'a>(&'a mut HashTable<Place>, u64);

impl Room<'_> {
    #[inline(always)]
    pub fn fill(self, place: Place) {
        self.0.insert_unique(self.1, place, |_| unreachable!("it has room"));
    }
}

impl Part {
    /// Asks for the bucket where a hash is likely to be, which then comes while the search waits for its tag.
    #[inline(always)]
    fn fetching(&self, hash: u64) -> &Self {
        let likely = self.places.get_bucket(hash as usize & (self.places.num_buckets() - 1));
        likely.inspect(|place| prefetch(std::ptr::from_ref(*place).cast()));
        self
    }

    #[inline(always)]
    fn reserve(&mut self, more: usize, rehash: Rehash) -> Result<()> {
        self.places.try_reserve(more, rehash).map_err(|_| ErrorKind::OutOfMemory.into())
    }
}

impl Index {
    /// Which of `parts` a hash leads to, if there are any.
    #[inline(always)]
    fn number_of(&self, hash: u64) -> Option<usize> {
        let mask = self.directory.len().checked_sub(1)?;
        Some(self.directory[(hash >> FIRST_BIT) as usize & mask] as usize)
    }

    #[inline(always)]
    pub fn is_large(&self) -> bool {
        self.parts.len() > PARTS_IN_CACHE
    }

    #[inline(always)]
    fn part(&self, hash: u64) -> &Part {
        self.number_of(hash).map_or(&self.sole, |number| &self.parts[number])
    }

    #[inline(always)]
    fn part_mut(&mut self, hash: u64) -> &mut Part {
        self.number_of(hash).map_or(&mut self.sole, |number| &mut self.parts[number])
    }

    #[inline(always)]
    pub fn find(&self, hash: u64, is_it: impl FnMut(&Place) -> bool) -> Option<Place> {
        let part = match self.number_of(hash) {
            Some(number) if self.is_large() => self.parts.get(number)?.fetching(hash),
            Some(number) => self.parts.get(number)?,
            None => &self.sole,
        };
        part.places.find(hash, is_it).copied()
    }

    /// The same for a key that is likely to be new, and so has no bucket to fetch.
    #[inline(always)]
    pub fn find_new(&self, hash: u64, is_it: impl FnMut(&Place) -> bool) -> Option<Place> {
        self.part(hash).places.find(hash, is_it).copied()
    }

    /// Reads the tag where a search for a hash will start.
    #[inline(always)]
    pub fn prefetch(&self, hash: u64) {
        self.part(hash).fetching(hash);
    }

    /// The part for a new key, if it has room.
    #[inline(always)]
    pub fn room_for(&mut self, hash: u64) -> Option<Room<'_>> {
        let Part { places, bits } = self.part_mut(hash);
        let may_grow = places.len() < MOST_KEYS || *bits == MOST_BITS;
        (may_grow && places.len() < places.capacity()).then_some(Room(places, hash))
    }

    /// Splits or enlarges that part. A failure changes nothing.
    pub fn make_room(&mut self, hash: u64, rehash: Rehash) -> Result<()> {
        if self.part_mut(hash).places.len() >= MOST_KEYS {
            self.split(hash, rehash)?;
        }
        self.part_mut(hash).reserve(1, rehash)
    }

    /// A small part keeps its memory, so that keys which come and go cause no allocation.
    #[inline]
    pub fn remove(&mut self, hash: u64, place: Place) {
        let places = &mut self.part_mut(hash).places;
        if let Ok(found) = places.find_entry(hash, |it| *it == place) {
            found.remove();
        }
        if places.is_empty() && places.capacity() > MOST_KEYS / 8 {
            *places = HashTable::new();
        }
    }

    /// Forgets every key. It keeps its memory for as many again, unless most of that was unused.
    pub fn clear(&mut self) {
        let (mut used, mut room) = (0, 0);
        for Part { places, .. } in self.parts.iter_mut().chain([&mut self.sole]) {
            (used, room) = (used + places.len(), room + places.capacity());
            places.clear();
        }
        if room > 8 * used.max(16) {
            *self = Self::default();
        }
    }

    /// Makes the parts that so many keys would come to have, so that few need to move later.
    pub fn make_room_for(&mut self, keys: usize, rehash: Rehash) -> Result<()> {
        let bits = (0..MOST_BITS).find(|&bits| MOST_KEYS << bits >= keys).unwrap_or(MOST_BITS);
        for hash in (0..1 << bits).map(|number| number << FIRST_BIT) {
            while self.part_mut(hash).bits < bits {
                self.split(hash, rehash)?;
            }
            let part = self.part_mut(hash);
            part.reserve((keys >> bits).saturating_sub(part.places.len()), rehash)?;
        }
        Ok(())
    }

    /// Divides the part that `hash` leads to by one more bit. A failure changes nothing.
    fn split(&mut self, hash: u64, rehash: Rehash) -> Result<()> {
        let Part { places, bits } = self.part_mut(hash);
        let (len, bits) = (places.len(), *bits);
        if bits == MOST_BITS {
            return Ok(());
        }
        // The keys lie anywhere in memory. In a loop of their own, the cache misses overlap.
        let mut moving = try_with_capacity(len)?;
        moving.extend(places.iter().map(|place| (rehash(place), *place)));
        let mut halves = [(); 2].map(|()| Part { places: HashTable::new(), bits: bits + 1 });
        halves.iter_mut().try_for_each(|half| half.reserve(len, rehash))?;
        self.parts.try_reserve(2).map_err(out_of_memory)?;
        if self.directory.len() <= 1 << bits {
            self.directory.try_reserve(2 << bits).map_err(out_of_memory)?;
            if self.directory.is_empty() {
                self.directory.push(0);
                self.parts.push(take(&mut self.sole));
            }
            self.directory.extend_from_within(..);
        }
        for (hash, place) in moving {
            let half = &mut halves[(hash >> (FIRST_BIT + bits)) as usize & 1];
            half.places.insert_unique(hash, place, rehash);
        }
        let [low, high] = halves;
        *self.part_mut(hash) = low;
        let first_high = (hash >> FIRST_BIT) as usize & ((1 << bits) - 1) | 1 << bits;
        for number in self.directory[first_high..].iter_mut().step_by(2 << bits) {
            *number = self.parts.len() as u32;
        }
        self.parts.push(high);
        Ok(())
    }
}
