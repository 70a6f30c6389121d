//! Time to live: values that hide once they have expired, and the sweep that then frees them.

use std::time::Duration;

use super::Key;
use super::key::Managed;
use super::store::{Cell, StateStore};
use crate::Result;
use crate::stream::checkpoint::{SnapshotWriter, Tables};
use crate::stream::codec::{Codec, Coding};
use crate::stream::record::Subtask;

const NEVER: i64 = i64::MAX;
/// The longest pause between the sweeps of two parts, in milliseconds.
const LONGEST_PAUSE: i64 = 1000;
/// About the most items of long lists and maps that are swept in one go.
const SWEPT_ITEMS: usize = 8192;

/// A value, and the processing time from which it is gone.
#[derive(Clone)]
pub struct Aged<V> {
    pub value: V,
    pub expires: i64,
}

impl<V> Aged<V> {
    #[inline(always)]
    pub fn is_alive(&self, now: i64) -> bool {
        self.expires > now
    }

    #[inline(always)]
    pub fn encode(&self, coding: &Coding<V>, bytes: &mut Vec<u8>) -> Result<()> {
        self.encode_expiry(bytes).and_then(|()| coding.encode(&self.value, bytes))
    }

    #[inline(always)]
    pub fn encode_expiry(&self, bytes: &mut Vec<u8>) -> Result<()> {
        Some(self.expires).filter(|&time| time != NEVER).encode(bytes)
    }

    #[inline(always)]
    pub fn decode(coding: &Coding<V>, stored: &str, bytes: &mut &[u8]) -> Result<Self> {
        let expires = Option::decode(bytes)?.unwrap_or(NEVER);
        Ok(Self { expires, value: coding.decode(stored, bytes)? })
    }
}

/// A cell that is made of [`Aged`] values.
pub trait Expiring: Cell {
    fn has_expired(&self, now: i64) -> bool;

    /// Removes what has expired, as far as a `budget` of items goes. Returns whether any value is left.
    fn sweep(&mut self, now: i64, budget: &mut usize, codings: &Self::Codings) -> Result<bool>;

    /// Lets `keep` change each time of expiry, and removes the values that it refuses. Returns the same.
    fn renew(
        &mut self,
        keep: impl FnMut(&mut i64) -> bool,
        codings: &Self::Codings,
    ) -> Result<bool>;
}

/// A store whose values may have a time to live.
pub struct ExpiringStore<K, C: Cell> {
    pub store: StateStore<K, C>,
    /// In milliseconds.
    time_to_live: Option<i64>,
    /// The part to sweep next, and when.
    next_sweep: (usize, i64),
    /// When the sweep of that part began, if it has been left unfinished.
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

    /// When a value that is written now will expire.
    #[inline(always)]
    pub fn expiry(&self, now: i64) -> i64 {
        self.time_to_live.map_or(NEVER, |time| now.saturating_add(time))
    }
}

impl<K: Key, C: Expiring> ExpiringStore<K, C> {
    /// Returns whether anything had expired.
    fn sweep_part(&mut self, part: usize, now: i64, budget: &mut usize) -> Result<bool> {
        let (StateStore { table, codings, .. }, mut outcome) = (&mut self.store, Ok(()));
        let keep = |cell: &mut C| {
            !cell.has_expired(now)
                || cell.sweep(now, budget, codings).map_err(|it| outcome = Err(it)).unwrap_or(true)
        };
        let has_found = table.sweep(part, |cell| cell.has_expired(now), keep)?;
        outcome.map(|()| has_found)
    }
}

impl<K: Key, C: Expiring> Managed for ExpiringStore<K, C> {
    fn name(&self) -> &str {
        self.store.name()
    }

    fn keys(&self) -> std::sync::Arc<crate::metrics::Level> {
        self.store.table.keys.clone()
    }

    fn expires(&self) -> bool {
        self.time_to_live.is_some()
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
            (self.time_to_live.map(|_| self.expiry(now)), self.store.codings.clone());
        let renew = |expires: &mut i64| {
            let is_alive = *expires > now;
            if is_alive {
                *expires = latest.map_or(NEVER, |latest| latest.min(*expires));
            }
            is_alive
        };
        let mut are_all_alive = true;
        self.store.open(subtask, key_format, saved, |_, cell| {
            cell.renew(renew, &codings).map(|is_left| are_all_alive &= is_left)
        })?;
        let parts = if are_all_alive { 0 } else { self.store.table.parts() };
        (0..parts).try_for_each(|part| self.sweep_part(part, now, &mut 0).map(drop))
    }

    fn save(&mut self, writer: &mut SnapshotWriter) {
        self.store.save(writer);
    }

    /// One part at a time, at a pace that visits them all within the time to live.
    fn sweep(&mut self, now: i64) -> Result<Option<Duration>> {
        let (Some(time_to_live), (part, due)) = (self.time_to_live, self.next_sweep) else {
            return Ok(None);
        };
        if now >= due {
            let (since, mut budget) = (self.sweeping_since.take().unwrap_or(now), SWEPT_ITEMS);
            let has_found = self.sweep_part(part, since, &mut budget)?;
            if budget == 0 {
                self.sweeping_since = Some(since);
                return Ok(Some(Duration::ZERO));
            }
            let table = &self.store.table;
            // With a pause after every part, a stream of new keys could outrun the sweep.
            let shortest = if has_found { 0 } else { 1 };
            let pause = (time_to_live / table.parts() as i64).clamp(shortest, LONGEST_PAUSE);
            self.next_sweep = ((part + 1) % table.parts(), now.saturating_add(pause));
        }
        Ok(Some(Duration::from_millis(self.next_sweep.1.abs_diff(now))))
    }
}
