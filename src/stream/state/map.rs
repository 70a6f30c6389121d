//! A map for each key.

use std::borrow::Borrow;
use std::time::Duration;

use super::expiry::{Aged, ExpiringStore};
use super::key::Managed;
use super::pieces::{Copier, Items, Pieces};
use super::{CurrentKey, Key, KeyedState};
use crate::Result;
use crate::stream::codec::{Codec, Coding};

type Fields<F, V> = Pieces<(Coding<F>, Coding<V>)>;

/// A map from `F` to `V` for each key, in the order of its *fields*, which are the `F`s. It is used as
/// a [`ValueState`](super::ValueState) is.
pub struct MapState<K, F: Codec + Ord, V: Clone + Send + Sync + 'static>(
    ExpiringStore<K, Fields<F, V>>,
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
        let map = key.found(self.0.store.get(key))?;
        let found =
            map.get(map.find(|it| it.0.borrow() == field, |it| it.0.borrow().cmp(field)).ok()?);
        found.is_alive(key.now).then_some(&found.value.1)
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
        let (expires, copy) = (self.0.expiry(key.now), self.0.store.codings.copier());
        let map = self.0.store.get_or_insert_with(key, || Ok(Pieces::default()))?;
        let aged = match map.find(|it| it.0 == field, |it| it.0.cmp(&field)) {
            Err(at) => map.insert(at, Aged { value: (field, make()?), expires }, copy)?,
            Ok(at) => {
                let aged = map.get_mut(at, copy)?;
                if !aged.is_alive(key.now) {
                    aged.value.1 = make()?;
                }
                aged.expires = expires;
                aged
            }
        };
        Ok(&mut aged.value.1)
    }

    /// Sets the value of a field.
    pub fn insert(&mut self, key: &CurrentKey<K>, field: F, value: V) -> Result<()> {
        let entry = Aged { value: (field, value), expires: self.0.expiry(key.now) };
        let copy = self.0.store.codings.copier();
        set(self.0.store.get_or_insert_with(key, || Ok(Pieces::default()))?, entry, copy)
    }

    /// Takes a field's value out.
    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &CurrentKey<K>, field: &Q) -> Result<Option<V>>
    where
        F: Borrow<Q>,
    {
        let copy = self.0.store.codings.copier();
        let Some(map) = self.0.store.get_mut(key)? else { return Ok(None) };
        let found = map.search(|it| it.0.borrow().cmp(field)).ok();
        let removed = found.map(|at| map.remove(at, copy)).transpose()?;
        if map.is_empty() {
            self.clear(key)?;
        }
        Ok(removed.filter(|it| it.is_alive(key.now)).map(|it| it.value.1))
    }

    /// The key's fields and their values.
    pub fn iter<'a>(
        &'a self,
        key: &CurrentKey<K>,
    ) -> impl Iterator<Item = (&'a F, &'a V)> + use<'a, K, F, V> {
        let (entries, now) =
            (key.found(self.0.store.get(key)).into_iter().flat_map(Pieces::iter), key.now);
        entries.filter(move |it| it.is_alive(now)).map(|it| (&it.value.0, &it.value.1))
    }

    /// Empties the key's map.
    pub fn clear(&mut self, key: &CurrentKey<K>) -> Result<()> {
        self.0.store.remove(key).map(drop)
    }
}

impl<K: Key, F: Codec + Ord, V: Clone + Send + Sync + 'static> KeyedState<K> for MapState<K, F, V> {
    fn managed(&mut self) -> &mut dyn Managed<K> {
        &mut self.0
    }
}

fn set<F: Codec + Ord, V: Clone + Send + Sync + 'static>(
    map: &mut Fields<F, V>,
    entry: Aged<(F, V)>,
    copy: impl Copier<(F, V)>,
) -> Result<()> {
    match map.search(|it| it.0.cmp(&entry.value.0)) {
        Err(at) => map.insert(at, entry, copy).map(drop),
        Ok(at) => {
            let old = map.get_mut(at, copy)?;
            (old.value.1, old.expires) = (entry.value.1, entry.expires);
            Ok(())
        }
    }
}

impl<F: Codec + Ord, V: Clone + Send + Sync + 'static> Items for (Coding<F>, Coding<V>) {
    type Item = (F, V);

    const PIECE: usize = 128;
    const ARE_BY_AGE: bool = false;

    fn copier(&self) -> impl Copier<(F, V)> + use<F, V> {
        let copy = self.1.copy;
        move |(field, value): &(F, V)| Ok((field.clone_or_refuse()?, copy(value)?))
    }

    fn encode_item(&self, item: &Aged<(F, V)>, bytes: &mut Vec<u8>) -> Result<()> {
        self.0.encode(&item.value.0, bytes)?;
        item.encode_expiry(bytes).and_then(|()| self.1.encode(&item.value.1, bytes))
    }

    /// A migration may have changed the order of the fields.
    fn restore_item(
        &self,
        stored: &[&str],
        bytes: &mut &[u8],
        to: &mut Pieces<Self>,
    ) -> Result<()> {
        let field = self.0.decode(stored[0], bytes)?;
        let Aged { value, expires } = Aged::decode(&self.1, stored[1], bytes)?;
        let entry = Aged { value: (field, value), expires };
        match to.newest().is_some_and(|last| last.value.0 < entry.value.0) {
            true => to.push(entry, self.copier()),
            false => set(to, entry, self.copier()),
        }
    }
}
