//! Keyed state that says by itself when it next needs attention, as that of windows and joins does.
//!
//! Such state needs no timer for each key. An *agenda* lists the keys by time, and one timer, the
//! *alarm*, stands for its first entry. A checkpoint leaves the agenda out, and a restore makes it anew.

use std::collections::BTreeMap;
use std::hint::black_box;

use super::Key;
use super::store::{Cell, StateStore};
use crate::Result;
use crate::stream::chain::{Output, TimeDomain};
use crate::stream::checkpoint::SnapshotWriter;
use crate::stream::memory::try_push;
use crate::stream::record::Data;

/// The most keys for one ring of the alarm. Mail gets its turn between two.
const KEYS_PER_ALARM: usize = 16;

/// A key's state, and the time under which the agenda lists it. Any other entry for it is stale.
#[derive(Clone)]
pub struct Listed<C> {
    pub cell: C,
    time: Option<i64>,
}

impl<C: Cell> Cell for Listed<C> {
    type Codings = C::Codings;

    fn encode(&self, codings: &C::Codings, bytes: &mut Vec<u8>) -> Result<()> {
        self.cell.encode(codings, bytes)
    }

    fn decode(codings: &C::Codings, stored: &[String], bytes: &mut &[u8]) -> Result<Self> {
        Ok(Self { cell: C::decode(codings, stored, bytes)?, time: None })
    }
}

struct KeyAgenda<K> {
    keys: BTreeMap<i64, Vec<K>>,
    domain: TimeDomain,
    /// The time that the alarm is set for.
    alarm: Option<i64>,
}

impl<K: Key> KeyAgenda<K> {
    /// Makes sure that the key is listed for `time` or sooner.
    #[inline(always)]
    fn list<C>(&mut self, key: &K, listed: &mut Listed<C>, time: i64) -> Result<bool> {
        if listed.time.is_some_and(|sooner| sooner <= time) {
            return Ok(false);
        }
        listed.time = Some(time);
        try_push(self.keys.entry(time).or_default(), key.clone()).map(|()| true)
    }

    /// In processing time a millisecond is over only once the next has begun.
    fn lag(&self) -> i64 {
        i64::from(self.domain == TimeDomain::Processing)
    }

    fn set_alarm<T: ?Sized + Data>(&mut self, out: &mut Output<T>) -> Result<()> {
        let Some((&first, keys)) = self.keys.first_key_value() else { return Ok(()) };
        if self.alarm.is_none_or(|later| later > first) {
            self.alarm = Some(first);
            // A checkpoint files the alarm under this hash, so it must be one that the subtask owns.
            let hash = keys.first().map_or(0, K::key_hash);
            out.register_timer_for(self.domain, &[], hash, first.saturating_add(self.lag()))?;
        }
        Ok(())
    }

    /// Those of the first time that one ring of the alarm would pop.
    fn first_keys(&self) -> impl Iterator<Item = &K> {
        self.keys
            .values()
            .next()
            .into_iter()
            .flat_map(|keys| keys.iter().rev().take(KEYS_PER_ALARM))
    }

    fn pop_due(&mut self, now: i64) -> Option<(i64, K)> {
        let mut first = self.keys.first_entry().filter(|first| *first.key() <= now)?;
        let due = (*first.key(), first.get_mut().pop()?);
        if first.get().is_empty() {
            first.remove();
        }
        Some(due)
    }
}

pub struct Scheduled<K, C: Cell> {
    store: StateStore<K, Listed<C>>,
    agenda: KeyAgenda<K>,
    key_format: String,
}

impl<K: Key, C: Cell> Scheduled<K, C> {
    pub fn new(
        name: &str,
        kind: String,
        key_format: String,
        codings: C::Codings,
        domain: TimeDomain,
    ) -> Self {
        let agenda = KeyAgenda { keys: BTreeMap::new(), domain, alarm: None };
        Self { store: StateStore::new(name, kind, codings), agenda, key_format }
    }

    /// The last millisecond that is over.
    #[inline(always)]
    pub fn now<T: ?Sized + Data>(&self, out: &Output<T>) -> i64 {
        match self.agenda.domain {
            TimeDomain::Event => out.watermark(),
            TimeDomain::Processing => out.processing_time() - self.agenda.lag(),
        }
    }

    /// Restores the state. `next_time` says when a cell needs attention.
    pub fn open<T: ?Sized + Data>(
        &mut self,
        out: &mut Output<T>,
        next_time: impl Fn(&mut C) -> Option<i64>,
    ) -> Result<()> {
        let list = |key: &K, listed: &mut Listed<C>| {
            let time = next_time(&mut listed.cell).unwrap_or(i64::MIN);
            self.agenda.list(key, listed, time).map(drop)
        };
        out.report_keys(self.store.table.keys.clone());
        self.store.open(out.subtask(), &self.key_format, out.saved_tables(), list)?;
        // The order in which a table was stored differs from run to run.
        self.agenda.keys.values_mut().for_each(|keys| keys.sort_unstable_by_key(K::key_hash));
        self.agenda.set_alarm(out)
    }

    pub fn save(&mut self, writer: &mut SnapshotWriter) {
        self.store.save(writer);
    }

    /// A key's cell and the time for which it is listed, for a change that needs attention no sooner.
    #[inline(always)]
    pub fn listed(&mut self, key: &K) -> Result<Option<(&mut C, i64)>> {
        Ok(self.store.table.get_mut(key)?.and_then(|it| Some((&mut it.cell, it.time?))))
    }

    /// Has `change` work on a key's cell, which `make` makes if need be. It returns a time by which
    /// the cell needs attention, unless that is as before.
    #[inline(always)]
    pub fn change<T: ?Sized + Data>(
        &mut self,
        key: &K,
        out: &mut Output<T>,
        make: impl FnOnce() -> C,
        change: impl FnOnce(&mut C, Option<i64>, &mut Output<T>) -> Result<Option<i64>>,
    ) -> Result<()> {
        let listed =
            self.store.get_or_insert_with(key, || Ok(Listed { cell: make(), time: None }))?;
        match change(&mut listed.cell, listed.time, out)? {
            Some(time) if self.agenda.list(key, listed, time)? => self.agenda.set_alarm(out),
            None if listed.time.is_none() => self.store.table.remove(key).map(drop),
            _ => Ok(()),
        }
    }

    /// The alarm has rung. Shows `attend` some of the keys that are due at `now`, each with its time.
    /// That returns when the cell next needs attention, or `None` to remove it.
    pub fn attend<T: ?Sized + Data>(
        &mut self,
        now: i64,
        out: &mut Output<T>,
        mut attend: impl FnMut(&K, &mut C, i64, &mut Output<T>) -> Result<Option<i64>>,
    ) -> Result<()> {
        // These keys have lain untouched for a while. Looked up together, their cache misses overlap.
        self.agenda.first_keys().for_each(|key| _ = black_box(self.store.table.get(key)));
        for _ in 0..KEYS_PER_ALARM {
            let Some((time, key)) = self.agenda.pop_due(now) else { break };
            let listed = self.store.table.get_mut(&key)?.filter(|it| it.time == Some(time));
            let Some(listed) = listed else { continue };
            listed.time = None;
            match attend(&key, &mut listed.cell, time, out)? {
                Some(next) => _ = self.agenda.list(&key, listed, next)?,
                None => _ = self.store.table.remove(&key)?,
            }
            if out.is_backed_up() {
                break;
            }
        }
        self.agenda.alarm = None;
        self.agenda.set_alarm(out)
    }

    /// No more records will come, so all that is left is due, in slices as at a watermark.
    pub fn end<T: ?Sized + Data>(&mut self, out: &mut Output<T>) -> Result<()> {
        if !self.agenda.keys.is_empty() {
            (self.agenda.domain, self.agenda.alarm) = (TimeDomain::Event, None);
            out.end_event_time();
        }
        self.agenda.set_alarm(out)
    }
}
