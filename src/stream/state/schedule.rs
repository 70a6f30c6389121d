//! Keyed state that says by itself when it next needs attention, as that of windows and joins does.
//!
//! Such state needs no timer for each key. An *agenda* lists the keys by time, and one timer, the
//! *alarm*, stands for its first entry. A checkpoint leaves the agenda out, and a restore makes it anew.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem::take;

use hashbrown::HashMap;

use super::Key;
use super::store::{Cell, Flush, StateStore};
use super::table::Place;
use crate::stream::chain::{Output, TimeDomain, WorkSlice};
use crate::stream::memory::{out_of_memory, try_push};
use crate::stream::record::Data;
use crate::{ErrorKind, Result};

/// The most keys for one ring of the alarm.
const KEYS_PER_ALARM: usize = 1024;

/// The most keys whose emptied list is kept for a later time.
const LONGEST_SPARE: usize = 1 << 16;

/// How many keys are attended to between two looks for mail.
const KEYS_PER_LOOK: usize = 16;

/// How many keys ahead a key's state is fetched, as the keys that are due lie anywhere in memory.
const KEYS_AHEAD: usize = 24;

/// The work of one ring of the alarm.
pub struct Turn {
    left: usize,
    slice: WorkSlice,
}

impl Turn {
    pub fn begin() -> Self {
        Self::of(KEYS_PER_ALARM)
    }

    /// One for at most so many keys.
    pub fn of(keys: usize) -> Self {
        Self { left: keys, slice: WorkSlice::begin() }
    }

    /// Counts a key, for which something may have been emitted, and says whether another may follow.
    #[inline(always)]
    pub fn goes_on<T: ?Sized + Data>(&mut self, has_emitted: bool, out: &mut Output<T>) -> bool {
        self.left -= 1;
        let is_look = self.left.is_multiple_of(KEYS_PER_LOOK);
        !(has_emitted && out.is_backed_up()
            || is_look && (self.left == 0 || out.ends_slice(&mut self.slice)))
    }
}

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

    fn decode(codings: &C::Codings, stored: &[&str], bytes: &mut &[u8]) -> Result<Self> {
        Ok(Self { cell: C::decode(codings, stored, bytes)?, time: None })
    }
}

#[derive(Default)]
struct KeyAgenda {
    keys: HashMap<i64, Vec<Place>>,
    /// The times that have keys.
    times: BinaryHeap<Reverse<i64>>,
    /// The emptied list of an earlier time, for the next new one.
    spare: Vec<Place>,
}

impl KeyAgenda {
    #[inline(always)]
    fn list<C>(&mut self, place: Place, listed: &mut Listed<C>, time: i64) -> Result<()> {
        match self.keys.get_mut(&time) {
            Some(keys) => try_push(keys, place)?,
            None => {
                try_push(&mut self.spare, place)?;
                let keys = take(&mut self.spare);
                self.add_time(time, keys)?;
            }
        }
        listed.time = Some(time);
        Ok(())
    }

    #[inline(never)]
    fn add_time(&mut self, time: i64, keys: Vec<Place>) -> Result<()> {
        self.keys.try_reserve(1).map_err(|_| ErrorKind::OutOfMemory)?;
        self.times.try_reserve(1).map_err(out_of_memory)?;
        self.keys.insert(time, keys);
        self.times.push(Reverse(time));
        Ok(())
    }

    /// Takes out the first time and its keys, if that is due.
    fn take_due(&mut self, now: i64) -> Option<(i64, Vec<Place>)> {
        self.times.peek().filter(|first| first.0 <= now)?;
        self.keys.remove_entry(&self.times.pop()?.0)
    }

    /// Takes back what is left of those. Only later times have been listed since.
    fn put_back(&mut self, time: i64, keys: Vec<Place>) -> Result<()> {
        if !keys.is_empty() {
            return self.add_time(time, keys);
        } else if keys.capacity() <= LONGEST_SPARE {
            self.spare = keys;
        }
        Ok(())
    }
}

pub struct Scheduled<K, C: Cell> {
    pub store: StateStore<K, Listed<C>>,
    agenda: KeyAgenda,
    /// Keys that have just been attended to, and are about to be removed together.
    spent: Vec<Place>,
    key_format: String,
    domain: TimeDomain,
    /// The time that the alarm is set for.
    alarm: Option<i64>,
    /// A checkpoint files the alarm under this hash, so it is that of a key that the subtask owns.
    alarm_hash: i32,
}

impl<K: Key, C: Cell> Scheduled<K, C> {
    pub fn new(
        name: &str,
        kind: String,
        key_format: String,
        codings: C::Codings,
        domain: TimeDomain,
    ) -> Self {
        let (store, agenda) = (StateStore::new(name, kind, codings), KeyAgenda::default());
        Self { store, agenda, spent: Vec::new(), key_format, domain, alarm: None, alarm_hash: 0 }
    }

    /// In processing time a millisecond is over only once the next has begun.
    #[inline(always)]
    fn lag(&self) -> i64 {
        i64::from(self.domain == TimeDomain::Processing)
    }

    /// The last millisecond that is over.
    #[inline(always)]
    pub fn now<T: ?Sized + Data>(&self, out: &Output<T>) -> i64 {
        match self.domain {
            TimeDomain::Event => out.watermark(),
            TimeDomain::Processing => out.processing_time() - self.lag(),
        }
    }

    /// When a key is next due.
    pub fn next_time(&self) -> Option<i64> {
        self.agenda.times.peek().map(|first| first.0)
    }

    /// Has the alarm ring at `time` or sooner, for the sake of `key`.
    #[inline(always)]
    pub fn ring_by<T: ?Sized + Data>(
        &mut self,
        time: i64,
        key: &K,
        out: &mut Output<T>,
    ) -> Result<()> {
        if self.alarm.is_some_and(|alarm| alarm <= time) {
            return Ok(());
        }
        self.alarm_hash = key.key_hash();
        self.set_alarm(Some(time), out)
    }

    /// Sets the alarm anew, as after it has rung: for the first key that is due, or an earlier `other` time.
    #[inline(never)]
    pub fn set_alarm<T: ?Sized + Data>(
        &mut self,
        other: Option<i64>,
        out: &mut Output<T>,
    ) -> Result<()> {
        self.alarm = self.next_time().into_iter().chain(other).min();
        let Some(time) = self.alarm.map(|it| it.saturating_add(self.lag())) else { return Ok(()) };
        out.register_timer_for(self.domain, &[], self.alarm_hash, time).map(drop)
    }

    /// Restores the state, after which the caller sets the alarm. `keep` may change each stored cell, and says
    /// whether it has anything left. `unite` adds it to an earlier one of its key. `next_time` says when
    /// a cell needs attention.
    pub fn open<T: ?Sized + Data>(
        &mut self,
        out: &mut Output<T>,
        mut keep: impl FnMut(&K, &mut C) -> Result<bool>,
        mut unite: impl FnMut(&mut C, C) -> Result<()>,
        next_time: impl Fn(&C) -> Option<i64>,
    ) -> Result<()> {
        out.report_keys(self.store.table.keys.clone());
        let (subtask, saved) = (out.subtask(), out.saved_tables());
        self.store.open(subtask, &self.key_format, saved, |table, key, mut stored| {
            self.alarm_hash = key.key_hash();
            if !keep(&key, &mut stored.cell)? {
                return Ok(());
            }
            let (place, more) = table.insert(key, stored)?;
            let listed = table.own_value(place);
            more.map_or(Ok(()), |more| unite(&mut listed.cell, more.cell))?;
            self.agenda.list(place, listed, next_time(&listed.cell).unwrap_or(i64::MIN))
        })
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
        let place = self.store.find_or_insert(key, || Ok(Listed { cell: make(), time: None }))?;
        let listed = self.store.table.own_value(place);
        match change(&mut listed.cell, listed.time, out)? {
            Some(time) if listed.time.is_none_or(|later| later > time) => {
                self.agenda.list(place, listed, time)?;
                self.ring_by(time, key, out)
            }
            None if listed.time.is_none() => self.store.table.remove_at(place).map(drop),
            _ => Ok(()),
        }
    }

    /// Shows `attend` some of the keys that are due at `now`, each with its time. That returns when the
    /// cell next needs attention, which is later, or `None` to remove it; and whether it may have emitted.
    #[inline(always)]
    pub fn attend<T: ?Sized + Data>(
        &mut self,
        now: i64,
        out: &mut Output<T>,
        mut attend: impl FnMut(&K, &mut C, i64, &mut Output<T>) -> Result<(Option<i64>, bool)>,
    ) -> Result<()> {
        let (Self { store, agenda, spent, .. }, mut turn, mut goes_on) =
            (self, Turn::begin(), true);
        while goes_on && let Some((time, mut keys)) = agenda.take_due(now) {
            while goes_on && let Some(place) = keys.pop() {
                let mut has_emitted = false;
                keys.iter().nth_back(KEYS_AHEAD).inspect(|&&soon| store.table.prefetch(soon));
                if let Some((key, listed)) = store.table.at_mut(place)?
                    && listed.time == Some(time)
                {
                    let next;
                    (next, has_emitted) = attend(key, &mut listed.cell, time, out)?;
                    match next {
                        Some(next) => agenda.list(place, listed, next)?,
                        None => try_push(spent, place).map(|()| listed.time = None)?,
                    }
                }
                goes_on = turn.goes_on(has_emitted, out);
            }
            agenda.put_back(time, keys)?;
        }
        store.table.remove_all(spent)
    }

    /// No more records will come, so all that is left is due, in slices as at a watermark.
    pub fn end<T: ?Sized + Data>(&mut self, other: Option<i64>, out: &mut Output<T>) -> Result<()> {
        if self.agenda.keys.is_empty() && other.is_none() {
            return Ok(());
        }
        self.domain = TimeDomain::Event;
        out.end_event_time();
        self.set_alarm(other, out)
    }
}
