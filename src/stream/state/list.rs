//! A list for each key.

use std::time::Duration;

use super::expiry::{Aged, ExpiringStore};
use super::key::Managed;
use super::pieces::{Copier, Items, Pieces};
use super::{CurrentKey, Key, KeyedState};
use crate::Result;
use crate::stream::codec::{Codec, Coding};

/// A list for each key. It is used as a [`ValueState`](super::ValueState) is.
pub struct ListState<K, V: Clone + Send + Sync + 'static>(ExpiringStore<K, Pieces<Coding<V>>>);

impl<K: Key, V: Codec> ListState<K, V> {
    /// Checkpoints know it by `name`, which is unique in its operator.
    pub fn new(name: &str) -> Self {
        Self::with_coding(name, Coding::of())
    }
}

impl<K: Key, V: Clone + Send + Sync + 'static> ListState<K, V> {
    pub(crate) fn with_coding(name: &str, coding: Coding<V>) -> Self {
        Self(ExpiringStore::new(name, "list", coding))
    }

    /// Has each item go this long after it was added, in processing time.
    #[must_use]
    pub fn time_to_live(self, time: Duration) -> Self {
        Self(self.0.expiring_after(time))
    }

    /// The key's items, oldest first.
    #[inline]
    pub fn iter<'a>(&'a self, key: &CurrentKey<K>) -> impl Iterator<Item = &'a V> + use<'a, K, V> {
        let (items, now) =
            (key.found(self.0.store.get(key)).into_iter().flat_map(Pieces::iter), key.now);
        items.filter(move |it| it.is_alive(now)).map(|it| &it.value)
    }

    /// Appends an item.
    #[inline]
    pub fn push(&mut self, key: &CurrentKey<K>, value: V) -> Result<()> {
        let (expires, copy) = (self.0.expiry(key.now), self.0.store.codings.copy);
        self.0
            .store
            .get_or_insert_with(key, || Ok(Pieces::default()))?
            .push(Aged { value, expires }, copy)
    }

    /// Lets `keep` change each item in place, and removes those that it refuses.
    pub fn retain(
        &mut self,
        key: &CurrentKey<K>,
        mut keep: impl FnMut(&mut V) -> bool,
    ) -> Result<()> {
        let copy = self.0.store.codings.copy;
        let Some(items) = self.0.store.get_mut(key)? else { return Ok(()) };
        items.retain(|it| it.is_alive(key.now) && keep(&mut it.value), copy)?;
        if items.is_empty() { self.clear(key) } else { Ok(()) }
    }

    /// Empties the key's list, and gives its items.
    #[inline]
    pub fn take(&mut self, key: &CurrentKey<K>) -> Result<impl Iterator<Item = V> + use<K, V>> {
        let (copy, now) = (self.0.store.codings.copy, key.now);
        let items = self.0.store.get_mut(key)?.map(|items| items.take_all(copy)).transpose()?;
        self.clear(key)?;
        Ok(items.into_iter().flatten().filter(move |it| it.is_alive(now)).map(|it| it.value))
    }

    pub(crate) fn clear(&mut self, key: &CurrentKey<K>) -> Result<()> {
        self.0.store.remove(key).map(drop)
    }
}

impl<K: Key, V: Clone + Send + Sync + 'static> KeyedState<K> for ListState<K, V> {
    fn managed(&mut self) -> &mut dyn Managed<K> {
        &mut self.0
    }
}

impl<V: Clone + Send + Sync + 'static> Items for Coding<V> {
    type Item = V;

    const PIECE: usize = 512;
    const ARE_BY_AGE: bool = true;

    fn copier(&self) -> impl Copier<V> + use<V> {
        self.copy
    }

    #[inline]
    fn encode_item(&self, item: &Aged<V>, bytes: &mut Vec<u8>) -> Result<()> {
        item.encode(self, bytes)
    }

    fn restore_item(
        &self,
        stored: &[&str],
        bytes: &mut &[u8],
        to: &mut Pieces<Self>,
    ) -> Result<()> {
        to.push(Aged::decode(self, stored[0], bytes)?, self.copy)
    }
}
