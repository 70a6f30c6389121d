//! Keys, and what every keyed operator does for its states.

use std::cell::{Cell, OnceCell, RefCell};
use std::hash::Hash;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use super::timers::{self, TIMERS};
use crate::error::check_unique;
use crate::metrics::Level;
use crate::stream::chain::{Output, TimeDomain};
use crate::stream::checkpoint::{SnapshotWriter, Tables};
use crate::stream::codec::Codec;
use crate::stream::record::key_groups::KeyHash;
use crate::stream::record::{Data, Subtask};
use crate::{Error, Result};

/// A type that state can be keyed by: an integer, a `String`, a tuple of those, or one of your own.
pub trait Key: Codec + KeyHash + Eq + Hash {}

impl<K: Codec + KeyHash + Eq + Hash> Key for K {}

/// The key of the record or timer that a keyed operator is handling. It dereferences to that key.
pub struct CurrentKey<'a, K> {
    key: &'a K,
    /// The processing time, if any state expires.
    pub(super) now: i64,
    keying: &'a Keying,
    /// Why a read was refused that had no way to say so.
    refusal: OnceCell<Error>,
}

impl<K> CurrentKey<'_, K> {
    /// What a read has found. Its error is kept for [`Keying::check_reads`].
    #[inline(always)]
    pub(super) fn found<T>(&self, read: Result<Option<T>>) -> Option<T> {
        read.map_err(|error| self.refusal.set(error)).ok().flatten()
    }
}

impl<K> Deref for CurrentKey<'_, K> {
    type Target = K;

    #[inline(always)]
    fn deref(&self) -> &K {
        self.key
    }
}

impl<K: Key> CurrentKey<'_, K> {
    /// Asks for `on_timer` at `time`, with this key. Returns false if that timer is pending already.
    #[inline]
    pub fn register_timer<T: ?Sized + Data>(
        &self,
        domain: TimeDomain,
        time: i64,
        out: &mut Output<T>,
    ) -> Result<bool> {
        self.as_bytes(|key| out.register_timer_for(domain, key, self.key_hash(), time))
    }

    /// Takes such a timer back. Returns false if it was not pending.
    pub fn delete_timer<T: ?Sized + Data>(
        &self,
        domain: TimeDomain,
        time: i64,
        out: &mut Output<T>,
    ) -> Result<bool> {
        self.as_bytes(|key| out.delete_timer_for(domain, key, self.key_hash(), time))
    }

    #[inline(always)]
    fn as_bytes(&self, body: impl FnOnce(&[u8]) -> Result<bool>) -> Result<bool> {
        let bytes = &mut *self.keying.scratch.borrow_mut();
        bytes.clear();
        self.key.encode(bytes).and_then(|()| body(bytes))
    }
}

/// A [`ValueState`](super::ValueState), [`ListState`](super::ListState) or
/// [`MapState`](super::MapState). It is sealed.
pub trait KeyedState<K> {
    #[doc(hidden)]
    fn managed(&mut self) -> &mut dyn Managed<K>;
}

/// A keyed state of any type.
pub trait Managed<K> {
    fn name(&self) -> &str;

    fn expires(&self) -> bool;

    /// How many keys it has.
    fn keys(&self) -> Arc<Level>;

    /// Adds a copy of each key that has anything which is alive at `now`.
    fn add_live_keys(&self, now: i64, keys: &mut hashbrown::HashSet<K>) -> Result<()>;

    fn open(
        &mut self,
        subtask: Subtask,
        key_format: &str,
        now: i64,
        saved: &mut Tables,
    ) -> Result<()>;

    fn save(&mut self, writer: &mut SnapshotWriter);

    /// Removes a little of what has expired, if it is time to, and says when to call again.
    fn sweep(&mut self, now: i64) -> Result<Option<Duration>>;
}

/// The part of a keyed operator that is the same for Rust's and for C's.
#[derive(Default)]
pub struct Keying {
    expires: Cell<bool>,
    scratch: RefCell<Vec<u8>>,
}

impl Keying {
    /// Restores the states, and checks the keys of the timers.
    pub fn open<K, T: ?Sized + Data>(
        &self,
        states: Vec<&mut dyn KeyedState<K>>,
        key_format: &str,
        out: &mut Output<T>,
    ) -> Result<()> {
        let states = Vec::from_iter(states.into_iter().map(|state| state.managed()));
        check_unique(states.iter().map(|it| it.name()).chain([TIMERS]).map(Into::into).collect())?;
        self.expires.set(states.iter().any(|state| state.expires()));
        states.iter().for_each(|state| out.report_keys(state.keys()));
        let (subtask, now) = (out.subtask(), out.processing_time());
        states
            .into_iter()
            .try_for_each(|state| state.open(subtask, key_format, now, out.saved_tables()))?;
        timers::open(key_format, out)
    }

    /// One for states that may or may not expire.
    pub(crate) fn timed() -> Self {
        Self { expires: true.into(), ..Self::default() }
    }

    /// `now` gives the processing time.
    #[inline(always)]
    pub fn current<'a, K>(&'a self, key: &'a K, now: impl FnOnce() -> i64) -> CurrentKey<'a, K> {
        let now = if self.expires.get() { now() } else { i64::MIN };
        CurrentKey { key, now, keying: self, refusal: OnceCell::new() }
    }

    /// Fails if a read with this key has found nothing only because it was refused.
    #[inline(always)]
    pub fn check_reads<K>(key: CurrentKey<K>) -> Result<()> {
        key.refusal.into_inner().map_or(Ok(()), Err)
    }

    /// Lends the states to a checkpoint.
    pub fn save<K>(states: Vec<&mut dyn KeyedState<K>>, writer: &mut SnapshotWriter) {
        states.into_iter().for_each(|state| state.managed().save(writer));
    }

    /// Removes a little of what has expired, and says when to call again, if ever.
    pub fn sweep<K>(states: Vec<&mut dyn KeyedState<K>>, now: i64) -> Result<Option<Duration>> {
        states.into_iter().try_fold(None, |soonest, state| {
            Ok(state.managed().sweep(now)?.into_iter().chain(soonest).min())
        })
    }
}
