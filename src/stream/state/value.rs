//! One value for each key.

use std::time::Duration;

use super::expiry::{Aged, Expiring, ExpiringStore, Expiry};
use super::key::Managed;
use super::{Cell, CurrentKey, Key, KeyedState};
use crate::Result;
use crate::stream::codec::{Codec, Coding};

/// A value for each key, as a field of a [`KeyedOperator`](crate::stream::KeyedOperator).
///
/// A change fails with `OutOfMemory`, with `WrongState` if the operator does not list the state, or
/// with `InvalidArgument` for a key that belongs to another subtask. For either of
/// the last two, a read finds nothing and fails the task when the callback returns.
pub struct ValueState<K, V: Clone + Send + Sync + 'static>(ExpiringStore<K, Aged<V>>);

impl<K: Key, V: Codec> ValueState<K, V> {
    /// Checkpoints know it by `name`, which is unique in its operator.
    pub fn new(name: &str) -> Self {
        Self::with_coding(name, Coding::of())
    }
}

impl<K: Key, V: Clone + Send + Sync + 'static> ValueState<K, V> {
    pub(crate) fn with_coding(name: &str, coding: Coding<V>) -> Self {
        Self(ExpiringStore::new(name, "value", coding))
    }

    /// Has a value go this long after its last change, in processing time.
    #[must_use]
    pub fn time_to_live(self, time: Duration) -> Self {
        Self(self.0.expiring_after(time))
    }

    /// The key's value.
    #[inline]
    pub fn get(&self, key: &CurrentKey<K>) -> Option<&V> {
        key.found(self.0.store.get(key)).filter(|it| it.is_alive(key.now)).map(|it| &it.value)
    }

    /// The same, to change in place.
    #[inline]
    pub fn get_mut(&mut self, key: &CurrentKey<K>) -> Result<Option<&mut V>> {
        let expires = self.0.expiry(key.now);
        let alive = self.0.store.get_mut(key)?.filter(|it| it.is_alive(key.now));
        Ok(alive.map(|aged| aged.renewed(expires)))
    }

    /// The same, after `make` has made one if there is none.
    #[inline(always)]
    pub fn get_or_insert_with(
        &mut self,
        key: &CurrentKey<K>,
        make: impl FnOnce() -> V,
    ) -> Result<&mut V> {
        match self.0.store.table.find_at_once(key) {
            Some(place) if self.0.is_ageless() => {
                Ok(&mut self.0.store.table.own_value(place).value)
            }
            Some(place) if self.0.store.table.own_value(place).is_alive(key.now) => {
                let expires = self.0.expiry(key.now);
                Ok(self.0.store.table.own_value(place).renewed(expires))
            }
            _ => self.renew_or_insert(key, || Ok(make())),
        }
    }

    /// The key's value, or `None` if only the full calls can tell. In a state with a time to live, `aging`
    /// has the time, and whether the value is to change.
    #[inline(always)]
    pub(crate) fn get_at_once(&mut self, key: &K, aging: Option<(i64, bool)>) -> Option<&mut V> {
        let expires = aging.filter(|it| it.1).map(|(now, _)| self.0.expiry(now));
        let aged = self.0.store.table.get_mut_at_once(key)?;
        match expires {
            _ if aging.is_some_and(|(now, _)| !aged.is_alive(now)) => None,
            Some(expires) => Some(aged.renewed(expires)),
            None => Some(&mut aged.value),
        }
    }

    /// The long way of [`get_or_insert_with`](Self::get_or_insert_with).
    #[inline(never)]
    pub(crate) fn renew_or_insert(
        &mut self,
        key: &CurrentKey<K>,
        make: impl FnOnce() -> Result<V>,
    ) -> Result<&mut V> {
        let (expires, mut make) = (self.0.expiry(key.now), Some(make));
        let mut make = || make.take().expect("a value is new or has expired, and not both")();
        let place = self.0.store.find_or_insert(key, || Ok(Aged { value: make()?, expires }))?;
        let aged = self.0.store.table.own_value(place);
        if !aged.is_alive(key.now) {
            aged.value = make()?;
        }
        Ok(aged.renewed(expires))
    }

    /// Sets the key's value.
    #[inline]
    pub fn insert(&mut self, key: &CurrentKey<K>, value: V) -> Result<()> {
        let mut value = Some(value);
        let place = self.get_or_insert_with(key, || value.take().expect("it is made once"))?;
        value.into_iter().for_each(|value| *place = value);
        Ok(())
    }

    /// Takes the key's value out.
    #[inline]
    pub fn remove(&mut self, key: &CurrentKey<K>) -> Result<Option<V>> {
        Ok(self.0.store.remove(key)?.filter(|it| it.is_alive(key.now)).map(|it| it.value))
    }
}

impl<K: Key, V: Clone + Send + Sync + 'static> KeyedState<K> for ValueState<K, V> {
    fn managed(&mut self) -> &mut dyn Managed<K> {
        &mut self.0
    }
}

impl<V: Clone + Send + Sync + 'static> Cell for Aged<V> {
    type Codings = Coding<V>;

    fn try_clone(&self, coding: &Coding<V>) -> Result<Self> {
        Ok(Self { value: (coding.copy)(&self.value)?, expires: self.expires })
    }

    #[inline(always)]
    fn encode(&self, coding: &Coding<V>, bytes: &mut Vec<u8>) -> Result<()> {
        Aged::encode(self, coding, bytes)
    }

    #[inline(always)]
    fn decode(coding: &Coding<V>, stored: &[&str], bytes: &mut &[u8]) -> Result<Self> {
        Aged::decode(coding, stored[0], bytes)
    }
}

impl<V: Clone + Send + Sync + 'static> Expiring for Aged<V> {
    fn has_value_at(&self, now: i64) -> bool {
        self.is_alive(now)
    }

    fn has_expired(&self, now: i64) -> bool {
        !self.is_alive(now)
    }

    fn sweep(&mut self, now: i64, _: &mut usize, _: &Coding<V>) -> Result<bool> {
        Ok(self.is_alive(now))
    }

    fn renew(&mut self, mut keep: impl FnMut(&mut Expiry) -> bool, _: &Coding<V>) -> Result<bool> {
        Ok(keep(&mut self.expires))
    }
}
