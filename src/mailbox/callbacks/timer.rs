//! One-shot and repeating timers on a replaceable clock.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::agenda::{Agenda, NodeId};
use super::context::{Callback, Context, callback};
use super::mail::State;
use crate::error::dispose;
use crate::mailbox::{Clock, Work};
use crate::{Error, ErrorKind, Outcome, Result};

/// When the last timer goes, the memory of more timers than this is given back.
const KEPT_TIMERS: usize = 1024;

/// When a timer fires.
#[derive(Clone, Copy, Debug)]
pub struct Timer {
    time: Duration,
    relative: bool,
    period: Option<Duration>,
    floor: u16,
}

impl Timer {
    /// Once, `delay` after it is scheduled.
    pub const fn after(delay: Duration) -> Self {
        Self { time: delay, relative: true, period: None, floor: 0 }
    }

    /// Once, when the clock reaches `time`.
    pub const fn at(time: Duration) -> Self {
        Self { relative: false, ..Self::after(time) }
    }

    /// And then every `period`. A timer that falls behind skips what it missed, and keeps its beat.
    pub const fn every(self, period: Duration) -> Self {
        Self { period: Some(period), ..self }
    }

    /// Lets it fire in a yield at `floor` or below. The default is 0.
    pub const fn floor(self, floor: u16) -> Self {
        Self { floor, ..self }
    }
}

/// Names a scheduled timer. A mailbox never reuses an id, and none is 0.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct TimerId(pub u64);

/// When it is due, and which it is.
type TimerKey = (Duration, TimerId);

struct PendingTimer<S: State + ?Sized> {
    period: Option<Duration>,
    /// `None` while a repeating timer runs.
    callback: Option<Callback<S>>,
}

/// Ids come from a counter, so one multiplication spreads them.
#[derive(Default)]
struct IdHasher(u64);

impl Hasher for IdHasher {
    #[inline]
    fn write_u64(&mut self, id: u64) {
        let product = u128::from(self.0 ^ id) * 0x9e37_79b9_7f4a_7c15;
        self.0 = product as u64 ^ (product >> 64) as u64;
    }

    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

pub(crate) struct Timers<S: State + ?Sized> {
    clock: Arc<dyn Clock>,
    /// Queued by when they are due. A repeating timer is set aside while it runs.
    agenda: Agenda<TimerKey, PendingTimer<S>>,
    indices: HashMap<TimerId, NodeId, BuildHasherDefault<IdHasher>>,
    last_id: u64,
}

impl<S: State + ?Sized> Timers<S> {
    pub(crate) fn new(clock: Option<Arc<dyn Clock>>) -> Self {
        let clock = clock.unwrap_or_else(|| Arc::new(Instant::now()));
        Self { clock, agenda: Agenda::default(), indices: HashMap::default(), last_id: 0 }
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.agenda.is_queue_empty()
    }

    /// How long until a timer at or above `floor` is due.
    #[inline]
    pub(crate) fn next_in(&self, floor: u16) -> Option<Duration> {
        if self.is_empty() {
            return None;
        }
        self.agenda.first(floor, None).map(|((due, _), _)| due.saturating_sub(self.clock.now()))
    }

    fn add(&mut self, timer: Timer, due: Duration, callback: Callback<S>) -> Result<TimerId> {
        self.indices.try_reserve(1).map_err(|_| ErrorKind::OutOfMemory)?;
        let entry = PendingTimer { period: timer.period, callback: Some(callback) };
        let index = self.agenda.add(timer.floor, entry)?;
        self.last_id += 1;
        let id = TimerId(self.last_id);
        self.indices.insert(id, index);
        self.agenda.enqueue(index, (due, id));
        Ok(id)
    }

    fn remove(&mut self, id: TimerId) -> Option<PendingTimer<S>> {
        let entry = self.agenda.remove(self.indices.remove(&id)?);
        if self.indices.is_empty() && self.indices.capacity() > KEPT_TIMERS {
            (self.agenda, self.indices) = Default::default();
        }
        entry
    }

    /// Takes the callback of the earliest due timer at or above `floor`. If it repeats, it also gives
    /// the key that it had.
    #[inline(always)]
    fn start(&mut self, floor: u16) -> Option<(Callback<S>, Option<TimerKey>)> {
        let ((due, id), index) = self.agenda.first(floor, None)?;
        if due > self.clock.now() {
            return None;
        }
        let entry = self.agenda.get_mut(index)?;
        let (callback, repeats) = (entry.callback.take()?, entry.period.is_some());
        match repeats {
            true => self.agenda.set_aside(index),
            false => drop(self.remove(id)),
        }
        Some((callback, repeats.then_some((due, id))))
    }

    /// Queues a timer that has fired for its next beat, or drops its callback if it has been cancelled.
    fn finish(&mut self, due: Duration, id: TimerId, callback: Callback<S>) -> Result<()> {
        if let Some(&index) = self.indices.get(&id)
            && let Some(entry) = self.agenda.get_mut(index)
            && let Some(period) = entry.period
        {
            entry.callback = Some(callback);
            let now = Error::catch(|| Ok(self.clock.now()));
            let next = next_beat(due, period, *now.as_ref().unwrap_or(&due));
            self.agenda.enqueue(index, (next, id));
            return now.map(drop);
        }
        dispose(callback)
    }

    pub(crate) fn clear(&mut self) -> Result<()> {
        self.indices = HashMap::default();
        std::mem::take(&mut self.agenda).into_values().map(dispose).fold(Ok(()), Result::and)
    }
}

/// The first time after both `due` and `now` that is a whole number of periods from `due`.
fn next_beat(due: Duration, period: Duration, now: Duration) -> Duration {
    const SECOND: u128 = 1_000_000_000;
    let late = now.saturating_sub(due).as_nanos() % period.as_nanos();
    let late = Duration::new((late / SECOND) as u64, (late % SECOND) as u32);
    (now.max(due) - late).saturating_add(period)
}

impl<S: State + ?Sized> Drop for Timers<S> {
    fn drop(&mut self) {
        let _ = self.clear();
    }
}

impl<S: State + ?Sized> Context<S> {
    /// The time on the mailbox's clock.
    pub fn now(&self) -> Duration {
        self.timers.clock.now()
    }

    pub(crate) fn clock(&self) -> &dyn Clock {
        &*self.timers.clock
    }

    /// How long until the next timer is due, if there is one.
    pub fn next_timer(&self) -> Option<Duration> {
        self.timers.next_in(self.inbox.deferral().floor)
    }

    /// Whether a timer or a step's budget may be waiting for the running callback to return.
    #[inline]
    pub(crate) fn is_pressed_for_time(&self) -> bool {
        !self.timers.is_empty() || self.status.is_stepping()
    }

    /// Calls `body` on the owner thread when `timer` says, needing no room. Timers that are due
    /// together fire in the order in which they were scheduled.
    ///
    /// # Errors
    /// `InvalidArgument` for a period of zero; `Closed`; `OutOfMemory`.
    pub fn schedule<R: Outcome>(
        &mut self,
        timer: Timer,
        body: impl FnMut(&mut S::Target<'_>, &mut Context<S>) -> R + Send + 'static,
    ) -> Result<TimerId> {
        if timer.period == Some(Duration::ZERO) {
            return Err(Error::invalid("a repeating timer's period is 0"));
        }
        if self.status.is_closed() {
            return Err(ErrorKind::Closed.into());
        }
        let due = if timer.relative { self.now().saturating_add(timer.time) } else { timer.time };
        self.timers.add(timer, due, callback::<S, R>(body)?)
    }

    /// Cancels a timer, from its own callback too, and says whether it would have fired again.
    pub fn cancel_timer(&mut self, id: TimerId) -> bool {
        self.timers.remove(id).is_some()
    }

    /// Fires the earliest due timer at or above `floor`, and says whether there was one.
    pub(crate) fn fire_timer(&mut self, state: &mut S::Target<'_>, floor: u16) -> Result<bool> {
        let Some((mut callback, beat)) = self.timers.start(floor) else { return Ok(false) };
        self.note_work();
        let outcome = self.perform(Work::Timer, |cx| callback(state, cx));
        let finished = match beat {
            Some((due, id)) => self.timers.finish(due, id, callback),
            None => dispose(callback),
        };
        outcome?;
        finished.map(|()| true)
    }
}
