//! A map for each key.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Duration;

use super::expiry::{Aged, Expiring, ExpiringStore};
use super::key::Managed;
use super::{Cell, CurrentKey, Key, KeyedState};
use crate::Result;
use crate::stream::codec::{Codec, Coding, decode_many, encode_length};

/// A map from `F` to `V` for each key, in the order of its *fields*, which are the `F`s. It is used as
/// a [`ValueState`](super::ValueState) is.
pub struct MapState<K, F: Codec + Ord, V: Clone + Send + Sync + 'static>(
    ExpiringStore<K, BTreeMap<F, Aged<V>>>,
);

impl<K: Key, F: Codec + Ord, V: Codec> MapState<K, F, V> {
    /// Checkpoints know it by `name`, which is unique in its operator.
    pub fn new(name: &str) -> Self {
        Self::with_coding(name, Coding::of(), Coding::of())
    }
}

impl<K: Key, F: Codec + Ord, V: Clone + Send + Sync + 'static> MapState<K, F, V> {
    pub(crate) fn with_coding(name: &str, fields: Coding<F>, values: Coding<V>) -> Self {
        Self(ExpiringStore::new(name, "map", (fields, values)))
    }

    /// Has each entry go this long after its last change, in processing time.
    #[must_use]
    pub fn time_to_live(self, time: Duration) -> Self {
        Self(self.0.expiring_after(time))
    }

    /// The value of a field of the key's map.
    pub fn get<Q: Ord + ?Sized>(&self, key: &CurrentKey<K>, field: &Q) -> Option<&V>
    where
        F: Borrow<Q>,
    {
        key.found(self.0.store.get(key))?
            .get(field)
            .filter(|it| it.is_alive(key.now))
            .map(|it| &it.value)
    }

    /// The same, to change in place, after `make` has made one if there is none.
    pub fn get_or_insert_with(
        &mut self,
        key: &CurrentKey<K>,
        field: F,
        make: impl FnOnce() -> V,
    ) -> Result<&mut V> {
        self.get_or_try_insert_with(key, field, || Ok(make()))
    }

    pub(crate) fn get_or_try_insert_with(
        &mut self,
        key: &CurrentKey<K>,
        field: F,
        make: impl FnOnce() -> Result<V>,
    ) -> Result<&mut V> {
        let expires = self.0.expiry(key);
        let aged = match self.0.store.get_or_insert_with(key, || Ok(BTreeMap::new()))?.entry(field)
        {
            Entry::Occupied(entry) if entry.get().is_alive(key.now) => entry.into_mut(),
            Entry::Occupied(mut expired) => {
                expired.get_mut().value = make()?;
                expired.into_mut()
            }
            Entry::Vacant(place) => place.insert(Aged { value: make()?, expires }),
        };
        aged.expires = expires;
        Ok(&mut aged.value)
    }

    /// Sets the value of a field.
    pub fn insert(&mut self, key: &CurrentKey<K>, field: F, value: V) -> Result<()> {
        let aged = Aged { value, expires: self.0.expiry(key) };
        self.0.store.get_or_insert_with(key, || Ok(BTreeMap::new()))?.insert(field, aged);
        Ok(())
    }

    /// Takes a field's value out.
    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &CurrentKey<K>, field: &Q) -> Result<Option<V>>
    where
        F: Borrow<Q>,
    {
        let Some(map) = self.0.store.get_mut(key)? else { return Ok(None) };
        let removed = map.remove(field).filter(|it| it.is_alive(key.now)).map(|it| it.value);
        if map.is_empty() {
            self.clear(key)?;
        }
        Ok(removed)
    }

    /// The key's fields and their values.
    pub fn iter<'a>(
        &'a self,
        key: &CurrentKey<K>,
    ) -> impl Iterator<Item = (&'a F, &'a V)> + use<'a, K, F, V> {
        let (entries, now) = (key.found(self.0.store.get(key)).into_iter().flatten(), key.now);
        entries.filter(move |(_, it)| it.is_alive(now)).map(|(field, it)| (field, &it.value))
    }

    /// Empties the key's map.
    pub fn clear(&mut self, key: &CurrentKey<K>) -> Result<()> {
        self.0.store.remove(key).map(drop)
    }
}

impl<K: Key, F: Codec + Ord, V: Clone + Send + Sync + 'static> KeyedState<K> for MapState<K, F, V> {
    fn managed(&mut self) -> &mut dyn Managed {
        &mut self.0
    }
}

impl<F: Codec + Ord, V: Clone + Send + Sync + 'static> Cell for BTreeMap<F, Aged<V>> {
    type Codings = (Coding<F>, Coding<V>);

    fn encode(&self, (fields, values): &Self::Codings, bytes: &mut Vec<u8>) -> Result<()> {
        encode_length(self.len(), bytes)?;
        self.iter().try_for_each(|(field, it)| {
            fields.encode(field, bytes).and_then(|()| it.encode(values, bytes))
        })
    }

    fn decode(
        (fields, values): &Self::Codings,
        stored: &[String],
        bytes: &mut &[u8],
    ) -> Result<Self> {
        let entry = |bytes: &mut &[u8]| {
            Ok((fields.decode(&stored[0], bytes)?, Aged::decode(values, &stored[1], bytes)?))
        };
        decode_many(bytes, entry).map(Self::from_iter)
    }
}

impl<F: Codec + Ord, V: Clone + Send + Sync + 'static> Expiring for BTreeMap<F, Aged<V>> {
    fn has_expired(&self, now: i64) -> bool {
        self.values().any(|it| !it.is_alive(now))
    }

    fn retain(&mut self, mut keep: impl FnMut(&mut i64) -> bool) -> bool {
        BTreeMap::retain(self, |_, it| keep(&mut it.expires));
        !self.is_empty()
    }
}
