//! A list for each key.

use std::time::Duration;

use super::expiry::{Aged, Expiring, ExpiringStore};
use super::key::Managed;
use super::{Cell, CurrentKey, Key, KeyedState};
use crate::Result;
use crate::stream::codec::{Codec, Coding, decode_many, encode_length};
use crate::stream::memory::try_push;

/// A list for each key. It is used as a [`ValueState`](super::ValueState) is.
pub struct ListState<K, V: Clone + Send + Sync + 'static>(ExpiringStore<K, Vec<Aged<V>>>);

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
        let (items, now) = (key.found(self.0.store.get(key)).into_iter().flatten(), key.now);
        items.filter(move |it| it.is_alive(now)).map(|it| &it.value)
    }

    /// Appends an item.
    #[inline]
    pub fn push(&mut self, key: &CurrentKey<K>, value: V) -> Result<()> {
        let expires = self.0.expiry(key);
        try_push(self.0.store.get_or_insert_with(key, || Ok(Vec::new()))?, Aged { value, expires })
    }

    /// Lets `keep` change each item in place, and removes those that it refuses.
    pub fn retain(
        &mut self,
        key: &CurrentKey<K>,
        mut keep: impl FnMut(&mut V) -> bool,
    ) -> Result<()> {
        let Some(items) = self.0.store.get_mut(key)? else { return Ok(()) };
        items.retain_mut(|it| it.is_alive(key.now) && keep(&mut it.value));
        if items.is_empty() { self.0.store.remove(key).map(drop) } else { Ok(()) }
    }

    /// Empties the key's list, and gives its items.
    #[inline]
    pub fn take(&mut self, key: &CurrentKey<K>) -> Result<impl Iterator<Item = V> + use<K, V>> {
        let (items, now) = (self.0.store.remove(key)?.into_iter().flatten(), key.now);
        Ok(items.filter(move |it| it.is_alive(now)).map(|it| it.value))
    }
}

impl<K: Key, V: Clone + Send + Sync + 'static> KeyedState<K> for ListState<K, V> {
    fn managed(&mut self) -> &mut dyn Managed {
        &mut self.0
    }
}

impl<V: Clone + Send + Sync + 'static> Cell for Vec<Aged<V>> {
    type Codings = Coding<V>;

    fn encode(&self, coding: &Coding<V>, bytes: &mut Vec<u8>) -> Result<()> {
        encode_length(self.len(), bytes)?;
        self.iter().try_for_each(|item| item.encode(coding, bytes))
    }

    fn decode(coding: &Coding<V>, stored: &[String], bytes: &mut &[u8]) -> Result<Self> {
        decode_many(bytes, |bytes| Aged::decode(coding, &stored[0], bytes))
    }
}

impl<V: Clone + Send + Sync + 'static> Expiring for Vec<Aged<V>> {
    /// The oldest item is the first to expire.
    fn has_expired(&self, now: i64) -> bool {
        self.first().is_none_or(|oldest| !oldest.is_alive(now))
    }

    fn retain(&mut self, mut keep: impl FnMut(&mut i64) -> bool) -> bool {
        self.retain_mut(|item| keep(&mut item.expires));
        !self.is_empty()
    }
}
