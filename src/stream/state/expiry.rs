//! Time to live: values that hide once they have expired, and the sweep that then frees them.

use std::time::Duration;

use super::Key;
use super::key::Managed;
use super::store::{Cell, StateStore, repeated_key};
use crate::stream::checkpoint::{SnapshotWriter, Tables};
use crate::stream::codec::{Codec, Coding};
use crate::stream::record::Subtask;
use crate::{ErrorKind, Result};

const NEVER: i64 = i64::MAX;
/// The longest pause between the sweeps of two chunks, in milliseconds.
const LONGEST_PAUSE: i64 = 1000;
/// About the most items of long lists and maps that are swept in one go.
const SWEPT_ITEMS: usize = 8192;

/// A processing time in six bytes, which leave room in its word for a flag or another small value.
#[derive(Clone, Copy)]
#[repr(C, packed(2))]
pub struct Expiry(u32, u16);

impl Expiry {
    /// In the year 10,889. This stands for never, as does any later time.
    const LAST: i64 = (1 << 48) - 1;

    #[inline(always)]
    pub fn at(time: i64) -> Self {
        let time = time.clamp(0, Self::LAST);
        Self(time as u32, (time >> 32) as u16)
    }

    #[inline(always)]
    pub fn time(self) -> i64 {
        let time = i64::from(self.1) << 32 | i64::from(self.0);
        if time == Self::LAST { NEVER } else { time }
    }
}

/// A value, and the processing time from which it is gone.
#[derive(Clone)]
pub struct Aged<V> {
    pub value: V,
    pub expires: Expiry,
}

impl<V> Aged<V> {
    #[inline(always)]
    pub fn is_alive(&self, now: i64) -> bool {
        self.expires.time() > now
    }

    /// The value, which is to change and so has a new life.
    #[inline(always)]
    pub fn renewed(&mut self, expires: Expiry) -> &mut V {
        self.expires = expires;
        &mut self.value
    }

    #[inline(always)]
    pub fn encode(&self, coding: &Coding<V>, bytes: &mut Vec<u8>) -> Result<()> {
        self.encode_expiry(bytes).and_then(|()| coding.encode(&self.value, bytes))
    }

    #[inline(always)]
    pub fn encode_expiry(&self, bytes: &mut Vec<u8>) -> Result<()> {
        // As an `Option`.
        let time = self.expires.time();
        (time != NEVER).encode(bytes)?;
        if time == NEVER { Ok(()) } else { time.encode(bytes) }
    }

    #[inline(always)]
    pub fn decode(coding: &Coding<V>, stored: &str, bytes: &mut &[u8]) -> Result<Self> {
        let expires = Expiry::at(if bool::decode(bytes)? { i64::decode(bytes)? } else { NEVER });
        Ok(Self { expires, value: coding.decode(stored, bytes)? })
    }
}

/// A cell that is made of [`Aged`] values.
pub trait Expiring: Cell {
    fn has_value_at(&self, now: i64) -> bool;

    fn has_expired(&self, now: i64) -> bool;

    /// Removes what has expired, as far as a `budget` of items goes. Returns whether any value is left.
    fn sweep(&mut self, now: i64, budget: &mut usize, codings: &Self::Codings) -> Result<bool>;

    /// Lets `keep` change each time of expiry, and removes the values that it refuses. Returns the same.
    fn renew(
        &mut self,
        keep: impl FnMut(&mut Expiry) -> bool,
        codings: &Self::Codings,
    ) -> Result<bool>;
}

/// A store whose values may have a time to live.
pub struct ExpiringStore<K, C: Cell> {
    pub store: StateStore<K, C>,
    /// In milliseconds.
    time_to_live: Option<i64>,
    /// The chunk to sweep next, and when.
    next_sweep: (usize, i64),
    /// When the sweep of that chunk began, if it has been left unfinished.
    sweeping_since: Option<i64>,
}

impl<K: Key, C: Cell> ExpiringStore<K, C> {
    pub fn new(name: &str, kind: &str, codings: C::Codings) -> Self {
        Self {
            store: StateStore::new(name, kind, codings),
            time_to_live: None,
            next_sweep: (0, 0),
            sweeping_since: None,
        }
    }

    pub fn expiring_after(self, time_to_live: Duration) -> Self {
        let milliseconds = time_to_live.as_nanos().div_ceil(1_000_000).max(1);
        Self { time_to_live: milliseconds.try_into().ok(), ..self }
    }

    #[inline(always)]
    pub fn is_ageless(&self) -> bool {
        self.time_to_live.is_none()
    }

    /// When a value that is written now will expire.
    #[inline(always)]
    pub fn expiry(&self, now: i64) -> Expiry {
        self.time_to_live.map_or(Expiry::at(NEVER), |time| Expiry::at(now.saturating_add(time)))
    }
}

impl<K: Key, C: Expiring> Managed<K> for ExpiringStore<K, C> {
    fn name(&self) -> &str {
        self.store.name()
    }

    fn keys(&self) -> std::sync::Arc<crate::metrics::Level> {
        self.store.table.keys.clone()
    }

    fn add_live_keys(&self, now: i64, keys: &mut hashbrown::HashSet<K>) -> Result<()> {
        for (key, _) in self.store.table.iter().filter(|(_, cell)| cell.has_value_at(now)) {
            keys.try_reserve(1).map_err(|_| ErrorKind::OutOfMemory)?;
            keys.insert(key.clone_or_refuse()?);
        }
        Ok(())
    }

    fn expires(&self) -> bool {
        !self.is_ageless()
    }

    /// The time to live may have been added, changed or removed since the checkpoint.
    fn open(
        &mut self,
        subtask: Subtask,
        key_format: &str,
        now: i64,
        saved: &mut Tables,
    ) -> Result<()> {
        let (latest, codings) =
            (self.time_to_live.map(|_| self.expiry(now).time()), self.store.codings.clone());
        let renew = |expires: &mut Expiry| {
            let time = expires.time();
            let renewed = latest.map_or(NEVER, |latest| latest.min(time));
            if renewed != time {
                *expires = Expiry::at(renewed);
            }
            time > now
        };
        self.store.open(
            subtask,
            key_format,
            saved,
            #[inline(always)]
            |table, key, mut cell| {
                let is_repeated = match cell.renew(renew, &codings)? {
                    true => table.insert(key, cell)?.1.is_some(),
                    false => table.find(&key).is_some(),
                };
                if is_repeated { Err(repeated_key()) } else { Ok(()) }
            },
        )
    }

    fn save(&mut self, writer: &mut SnapshotWriter) {
        self.store.save(writer);
    }

    /// One chunk at a time, at a pace that visits them all within the time to live.
    fn sweep(&mut self, now: i64) -> Result<Option<Duration>> {
        let (Some(time_to_live), (chunk, due)) = (self.time_to_live, self.next_sweep) else {
            return Ok(None);
        };
        if now >= due {
            let (since, mut budget) = (self.sweeping_since.take().unwrap_or(now), SWEPT_ITEMS);
            let StateStore { table, codings, .. } = &mut self.store;
            let keep = |cell: &mut C| cell.sweep(since, &mut budget, codings);
            let was_stale = table.sweep(chunk, |cell| cell.has_expired(since), keep)?;
            if budget == 0 {
                self.sweeping_since = Some(since);
                return Ok(Some(Duration::ZERO));
            }
            // With a pause after every chunk, a stream of new keys could outrun the sweep.
            let chunks = table.chunks().max(1);
            let pause =
                if was_stale { 0 } else { (time_to_live / chunks as i64).clamp(1, LONGEST_PAUSE) };
            self.next_sweep = ((chunk + 1) % chunks, now.saturating_add(pause));
        }
        Ok(Some(Duration::from_millis(self.next_sweep.1.abs_diff(now))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expiry_is_exact_until_it_is_never() {
        for time in [0, 1, u32::MAX.into(), 1 << 32, 1_800_000_000_123, Expiry::LAST - 1] {
            assert_eq!(Expiry::at(time).time(), time);
        }
        assert_eq!([-1, Expiry::LAST, NEVER].map(|it| Expiry::at(it).time()), [0, NEVER, NEVER]);
        assert_eq!(size_of::<Aged<u16>>(), 8);
    }
}
