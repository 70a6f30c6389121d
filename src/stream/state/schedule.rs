//! Keyed state that says by itself when it next needs attention, as that of windows and joins does.
//!
//! Such state needs no timer for each key. An *agenda* lists the keys by time, and one timer, the
//! *alarm*, stands for its first entry. A checkpoint leaves the agenda out, and a restore makes it anew.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hint::black_box;
use std::mem::take;

use hashbrown::HashMap;

use super::Key;
use super::store::{Cell, Flush, StateStore};
use crate::stream::chain::{Output, TimeDomain, WorkSlice};
use crate::stream::checkpoint::SnapshotWriter;
use crate::stream::memory::{out_of_memory, try_push};
use crate::stream::record::Data;
use crate::{ErrorKind, Result};

/// The most keys for one ring of the alarm.
const KEYS_PER_ALARM: usize = 1024;

/// With more keys than this, one that has lain untouched is unlikely to be in the processor's cache.
const KEYS_IN_CACHE: u64 = 1 << 14;

/// How many keys are fetched into that together, and attended to between two looks for mail.
const KEYS_PER_LOOK: usize = 16;

/// A key's state, and the time under which the agenda lists it. Any other entry for it is stale.
#[derive(Clone)]
pub struct Listed<C> {
    pub cell: C,
    time: Option<i64>,
}

impl<C: Cell> Cell for Listed<C> {
    type Codings = C::Codings;

    fn try_clone(&self, codings: &C::Codings) -> Result<Self> {
        Ok(Self { cell: self.cell.try_clone(codings)?, time: self.time })
    }

    fn encode_in_pieces(
        &self,
        codings: &C::Codings,
        bytes: &mut Vec<u8>,
        flush: &mut Flush,
    ) -> Result<()> {
        self.cell.encode_in_pieces(codings, bytes, flush)
    }

    fn encode(&self, codings: &C::Codings, bytes: &mut Vec<u8>) -> Result<()> {
        self.cell.encode(codings, bytes)
    }

    fn decode(codings: &C::Codings, stored: &[String], bytes: &mut &[u8]) -> Result<Self> {
        Ok(Self { cell: C::decode(codings, stored, bytes)?, time: None })
    }
}

struct KeyAgenda<K> {
    keys: HashMap<i64, Vec<K>>,
    /// The times that have keys.
    times: BinaryHeap<Reverse<i64>>,
    /// The emptied list of an earlier time, for the next new one.
    spare: Vec<K>,
    domain: TimeDomain,
    /// The time that the alarm is set for.
    alarm: Option<i64>,
}

impl<K: Key> KeyAgenda<K> {
    #[inline(always)]
    fn list<C>(&mut self, key: K, listed: &mut Listed<C>, time: i64) -> Result<()> {
        match self.keys.get_mut(&time) {
            Some(keys) => try_push(keys, key)?,
            None => {
                try_push(&mut self.spare, key)?;
                let keys = take(&mut self.spare);
                self.add_time(time, keys)?;
            }
        }
        listed.time = Some(time);
        Ok(())
    }

    #[inline(never)]
    fn add_time(&mut self, time: i64, keys: Vec<K>) -> Result<()> {
        self.keys.try_reserve(1).map_err(|_| ErrorKind::OutOfMemory)?;
        self.times.try_reserve(1).map_err(out_of_memory)?;
        self.keys.insert(time, keys);
        self.times.push(Reverse(time));
        Ok(())
    }

    /// Takes out the first time and its keys, if that is due.
    fn take_due(&mut self, now: i64) -> Option<(i64, Vec<K>)> {
        self.times.peek().filter(|first| first.0 <= now)?;
        self.keys.remove_entry(&self.times.pop()?.0)
    }

    /// Takes back what is left of those. Only later times have been listed since.
    fn put_back(&mut self, time: i64, keys: Vec<K>) -> Result<()> {
        if !keys.is_empty() {
            return self.add_time(time, keys);
        } else if keys.capacity() as u64 <= KEYS_IN_CACHE {
            self.spare = keys;
        }
        Ok(())
    }

    /// In processing time a millisecond is over only once the next has begun.
    fn lag(&self) -> i64 {
        i64::from(self.domain == TimeDomain::Processing)
    }

    fn set_alarm<T: ?Sized + Data>(&mut self, out: &mut Output<T>) -> Result<()> {
        let Some(&Reverse(first)) = self.times.peek() else { return Ok(()) };
        if self.alarm.is_none_or(|later| later > first) {
            self.alarm = Some(first);
            // A checkpoint files the alarm under this hash, so it must be one that the subtask owns.
            let hash = self.keys[&first].first().map_or(0, K::key_hash);
            out.register_timer_for(self.domain, &[], hash, first.saturating_add(self.lag()))?;
        }
        Ok(())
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
        let (keys, times, spare) = Default::default();
        let agenda = KeyAgenda { keys, times, spare, domain, alarm: None };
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
            self.agenda.list(key.clone_or_refuse()?, listed, time)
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

    /// A key's cell, unless that is on loan, for a change after which it needs attention no sooner.
    #[inline(always)]
    pub fn get_mut_at_once(&mut self, key: &K) -> Option<&mut C> {
        self.store.table.get_mut_at_once(key).map(|it| &mut it.cell)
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
            Some(time) if listed.time.is_none_or(|later| later > time) => {
                self.agenda.list(key.clone_or_refuse()?, listed, time)?;
                let is_covered = self.agenda.alarm.is_some_and(|alarm| alarm <= time);
                if is_covered { Ok(()) } else { self.agenda.set_alarm(out) }
            }
            None if listed.time.is_none() => self.store.table.remove(key).map(drop),
            _ => Ok(()),
        }
    }

    /// The alarm has rung. Shows `attend` some of the keys that are due at `now`, each with its time.
    /// That returns when the cell next needs attention, which is later, or `None` to remove it; and
    /// whether it may have emitted.
    pub fn attend<T: ?Sized + Data>(
        &mut self,
        now: i64,
        out: &mut Output<T>,
        mut attend: impl FnMut(&K, &mut C, i64, &mut Output<T>) -> Result<(Option<i64>, bool)>,
    ) -> Result<()> {
        let (Self { store, agenda, .. }, mut slice) = (&mut *self, WorkSlice::begin());
        let (mut left, is_cached) = (KEYS_PER_ALARM, store.table.keys.get() <= KEYS_IN_CACHE);
        while left > 0
            && let Some((time, mut keys)) = agenda.take_due(now)
        {
            while left > 0
                && let Some(key) = keys.pop()
            {
                if !is_cached && left.is_multiple_of(KEYS_PER_LOOK) {
                    // Looked up together, their cache misses overlap.
                    let next = keys.iter().rev().take(KEYS_PER_LOOK);
                    next.for_each(|key| _ = black_box(store.table.get(key)));
                }
                left -= 1;
                let listed = store.table.get_mut(&key)?.filter(|it| it.time == Some(time));
                let Some(listed) = listed else { continue };
                let (next, has_emitted) = attend(&key, &mut listed.cell, time, out)?;
                match next {
                    Some(next) => agenda.list(key, listed, next)?,
                    None => _ = store.table.remove(&key)?,
                }
                if has_emitted && out.is_backed_up()
                    || left.is_multiple_of(KEYS_PER_LOOK) && out.ends_slice(&mut slice)
                {
                    left = 0;
                }
            }
            agenda.put_back(time, keys)?;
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
