//! A hash table that never stops its task for long, however large it is.
//!
//! It is a directory of small *parts*, which bits of a key's hash choose (extendible hashing). A part
//! that is full splits in two. A checkpoint borrows every part, and a change copies only its own.

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::{DefaultHashBuilder, HashTable};

use super::Key;
use crate::metrics::Level;
use crate::stream::lendable::{Copies, Lendable, OnLoan};
use crate::stream::memory::{out_of_memory, try_collect};
use crate::sync::observer::Share;
use crate::{ErrorKind, Result};

/// The directory takes its bits from between those that a part uses, at each end of the hash.
const FIRST_BIT: u32 = 32;
const MOST_BITS: u32 = 22;

pub type Entries<K, V> = HashTable<(K, V)>;
pub type LentPart<K, V> = Share<OnLoan<Entries<K, V>>>;

type CopyValue<V> = dyn Fn(&V) -> Result<V> + Send + Sync;

struct Part<K, V> {
    /// How many bits of the hash its keys have in common.
    bits: u32,
    most_keys: u32,
    entries: Lendable<Entries<K, V>>,
}

pub struct KeyTable<K, V> {
    hasher: DefaultHashBuilder,
    /// The part for each value of the bits in use. Its length is a power of two.
    directory: Vec<u32>,
    parts: Vec<Part<K, V>>,
    copy_value: Box<CopyValue<V>>,
    /// How many keys it has, for the metrics.
    pub keys: Arc<Level>,
    pub copies: Copies,
}

/// The most keys in a part whose keys have so many bits in common: what 16 to 2,048 buckets hold.
/// A table with few keys has small parts, as those keys may have long lists to copy.
#[inline(always)]
fn most_keys(bits: u32) -> usize {
    14 << (bits.clamp(5, 12) - 5)
}

#[inline(always)]
fn reserve<K: Key, V>(
    entries: &mut Entries<K, V>,
    more: usize,
    hasher: &DefaultHashBuilder,
) -> Result<()> {
    entries
        .try_reserve(more, |it| hasher.hash_one(&it.0))
        .map_err(|_| ErrorKind::OutOfMemory.into())
}

/// Adds an entry that there is room for.
#[inline(always)]
fn put<'a, K: Key, V>(
    entries: &'a mut Entries<K, V>,
    hash: u64,
    entry: (K, V),
    hasher: &DefaultHashBuilder,
) -> &'a mut V {
    &mut entries.insert_unique(hash, entry, |it| hasher.hash_one(&it.0)).into_mut().1
}

#[inline(never)]
fn add<'a, K: Key, V>(
    entries: &'a mut Entries<K, V>,
    hash: u64,
    (hasher, keys): (&DefaultHashBuilder, &Level),
    make: impl FnOnce() -> Result<(K, V)>,
) -> Result<&'a mut V> {
    reserve(entries, 1, hasher)?;
    let value = put(entries, hash, make()?, hasher);
    keys.add(1);
    Ok(value)
}

impl<K: Key, V> Part<K, V> {
    fn new(bits: u32, entries: Entries<K, V>) -> Self {
        Self { bits, most_keys: most_keys(bits) as u32, entries: Lendable::Own(entries) }
    }

    /// Its entries, which are copied if they are on loan.
    #[inline(always)]
    fn own(
        &mut self,
        copy: &CopyValue<V>,
        hasher: &DefaultHashBuilder,
    ) -> Result<&mut Entries<K, V>> {
        self.entries.get_mut(|lent| {
            let mut own = HashTable::new();
            reserve(&mut own, lent.len(), hasher)?;
            for (key, value) in lent {
                put(&mut own, hasher.hash_one(key), (key.clone_or_refuse()?, copy(value)?), hasher);
            }
            Ok(own)
        })
    }
}

/// A small part keeps its memory, so that keys which come and go cause no allocation.
#[inline]
fn free_if_unused<K, V>(entries: &mut Entries<K, V>) {
    if entries.is_empty() && entries.capacity() > most_keys(9) {
        *entries = HashTable::new();
    }
}

impl<K: Key, V> KeyTable<K, V> {
    pub fn new(copy_value: impl Fn(&V) -> Result<V> + Send + Sync + 'static) -> Self {
        let parts = vec![Part::new(0, HashTable::new())];
        Self {
            hasher: DefaultHashBuilder::default(),
            directory: vec![0],
            parts,
            copy_value: Box::new(copy_value),
            keys: Arc::default(),
            copies: Copies::default(),
        }
    }

    pub fn parts(&self) -> usize {
        self.parts.len()
    }

    /// The key's hash, and its part.
    #[inline(always)]
    fn place(&self, key: &K) -> (u64, usize) {
        let hash = self.hasher.hash_one(key);
        (hash, self.part_of(hash))
    }

    #[inline(always)]
    fn part_of(&self, hash: u64) -> usize {
        self.directory[(hash >> FIRST_BIT) as usize & (self.directory.len() - 1)] as usize
    }

    /// The key's value, unless it has none or that is on loan.
    #[inline(always)]
    pub fn get_mut_at_once(&mut self, key: &K) -> Option<&mut V> {
        let (hash, part) = self.place(key);
        let Lendable::Own(entries) = &mut self.parts[part].entries else { return None };
        entries.find_mut(hash, |entry| entry.0 == *key).map(|entry| &mut entry.1)
    }

    #[inline(always)]
    pub fn get(&self, key: &K) -> Option<&V> {
        let (hash, part) = self.place(key);
        self.parts[part].entries.find(hash, |entry| entry.0 == *key).map(|entry| &entry.1)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: &K) -> Result<Option<&mut V>> {
        let (hash, part) = self.place(key);
        let entries = self.parts[part].own(&*self.copy_value, &self.hasher)?;
        Ok(entries.find_mut(hash, |entry| entry.0 == *key).map(|entry| &mut entry.1))
    }

    /// It moves no value if the key is there: a C++ caller may still hold a reference to it.
    #[inline(always)]
    pub fn get_or_insert_with(
        &mut self,
        key: &K,
        make: impl FnOnce() -> Result<V>,
    ) -> Result<&mut V> {
        let (hash, entries, hasher, keys) = self.part_to_add_to(key)?;
        match entries.find_entry(hash, |entry| entry.0 == *key) {
            Ok(found) => Ok(&mut found.into_mut().1),
            Err(absent) => add(absent.into_table(), hash, (hasher, keys), move || {
                Ok((key.clone_or_refuse()?, make()?))
            }),
        }
    }

    /// Returns false if the key is there already.
    #[inline(always)]
    pub fn insert_new(&mut self, key: K, value: V) -> Result<bool> {
        let (hash, entries, hasher, keys) = self.part_to_add_to(&key)?;
        if entries.find(hash, |entry| entry.0 == key).is_some() {
            return Ok(false);
        }
        add(entries, hash, (hasher, keys), move || Ok((key, value))).map(|_| true)
    }

    /// The key's hash, the entries among which it is or may go, and what [`add`] needs.
    #[inline(always)]
    fn part_to_add_to(
        &mut self,
        key: &K,
    ) -> Result<(u64, &mut Entries<K, V>, &DefaultHashBuilder, &Level)> {
        let (hash, mut part) = self.place(key);
        let Part { entries, most_keys, .. } = &self.parts[part];
        if !matches!(entries, Lendable::Own(own) if own.len() < *most_keys as usize) {
            part = self.prepare_part(key)?;
        }
        let Lendable::Own(entries) = &mut self.parts[part].entries else {
            unreachable!("it has been taken back")
        };
        Ok((hash, entries, &self.hasher, &self.keys))
    }

    /// Takes the key's part back, and splits it if it is full and the key is new.
    #[cold]
    #[inline(never)]
    fn prepare_part(&mut self, key: &K) -> Result<usize> {
        let (hash, part) = self.place(key);
        let len = self.parts[part].own(&*self.copy_value, &self.hasher)?.len();
        if len >= self.parts[part].most_keys as usize && self.get(key).is_none() {
            self.split(part, hash)?;
        }
        Ok(self.part_of(hash))
    }

    /// Makes the parts that so many keys would come to have, so that few need to move later.
    pub fn make_room_for(&mut self, keys: usize) -> Result<()> {
        let bits =
            (0..MOST_BITS).find(|&bits| most_keys(bits) << bits >= keys).unwrap_or(MOST_BITS);
        for hash in (0..1 << bits).map(|place| place << FIRST_BIT) {
            while self.parts[self.part_of(hash)].bits < bits {
                self.split(self.part_of(hash), hash)?;
            }
            let part = self.part_of(hash);
            let entries = self.parts[part].own(&*self.copy_value, &self.hasher)?;
            reserve(entries, (keys >> bits).saturating_sub(entries.len()), &self.hasher)?;
        }
        Ok(())
    }

    #[inline(always)]
    pub fn remove(&mut self, key: &K) -> Result<Option<V>> {
        let (hash, part) = self.place(key);
        let entries = self.parts[part].own(&*self.copy_value, &self.hasher)?;
        let removed =
            entries.find_entry(hash, |entry| entry.0 == *key).ok().map(|it| it.remove().0.1);
        self.keys.add(-i64::from(removed.is_some()));
        free_if_unused(entries);
        Ok(removed)
    }

    /// If any value of this part `is_stale`, lets `keep` change each, and removes those it refuses.
    /// Returns whether any was stale.
    pub fn sweep(
        &mut self,
        part: usize,
        is_stale: impl Fn(&V) -> bool,
        mut keep: impl FnMut(&mut V) -> bool,
    ) -> Result<bool> {
        let has_stale = self.parts[part].entries.iter().any(|entry| is_stale(&entry.1));
        if has_stale {
            let entries = self.parts[part].own(&*self.copy_value, &self.hasher)?;
            let before = entries.len();
            entries.retain(|entry| keep(&mut entry.1));
            self.keys.add(entries.len() as i64 - before as i64);
            free_if_unused(entries);
        }
        Ok(has_stale)
    }

    pub fn lend(&mut self) -> Result<Vec<LentPart<K, V>>> {
        try_collect(self.parts.iter_mut().map(|part| Ok(part.entries.lend(&self.copies))))
    }

    /// Divides the part that `hash` leads to by one more bit. A failure changes nothing.
    #[cold]
    fn split(&mut self, part: usize, hash: u64) -> Result<()> {
        let bits = self.parts[part].bits;
        if bits == MOST_BITS {
            return Ok(());
        }
        let rehash = |entry: &(K, V)| self.hasher.hash_one(&entry.0);
        let mut halves = [HashTable::new(), HashTable::new()];
        for half in &mut halves {
            reserve(half, self.parts[part].entries.len(), &self.hasher)?;
        }
        self.parts.try_reserve(1).map_err(out_of_memory)?;
        if self.directory.len() == 1 << bits {
            self.directory.try_reserve(1 << bits).map_err(out_of_memory)?;
            self.directory.extend_from_within(..);
        }
        for entry in self.parts[part].own(&*self.copy_value, &self.hasher)?.drain() {
            let hash = rehash(&entry);
            halves[(hash >> (FIRST_BIT + bits)) as usize & 1].insert_unique(hash, entry, rehash);
        }
        let [low, high] = halves.map(|half| Part::new(bits + 1, half));
        let first_high = (hash >> FIRST_BIT) as usize & ((1 << bits) - 1) | 1 << bits;
        for place in self.directory[first_high..].iter_mut().step_by(2 << bits) {
            *place = self.parts.len() as u32;
        }
        self.parts[part] = low;
        self.parts.push(high);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_agrees_with_the_standard_map_and_a_loan_never_changes() {
        let mut random = fastrand::Rng::with_seed(6);
        let (mut table, mut expected) = (KeyTable::<u16, u32>::new(|it| Ok(*it)), BTreeMap::new());
        for insertions_in_ten in [9, 2, 7, 0] {
            table.make_room_for(100 * usize::from(insertions_in_ten)).unwrap();
            let (loan, lent) = (table.lend().unwrap(), expected.clone());
            for _ in 0..4000 {
                let key = random.u16(..2000);
                assert_eq!(table.get(&key), expected.get(&key));
                if random.u8(..10) < insertions_in_ten {
                    *table.get_or_insert_with(&key, || Ok(0)).unwrap() += 1;
                    *expected.entry(key).or_default() += 1;
                } else {
                    assert_eq!(table.remove(&key).unwrap(), expected.remove(&key));
                }
            }
            assert_eq!(BTreeMap::from_iter(loan.iter().flat_map(|it| it.0.iter().copied())), lent);
        }
        assert!(table.parts() > 32);
    }
}
