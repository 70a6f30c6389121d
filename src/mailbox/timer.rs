//! One-shot and repeating timers on a replaceable clock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::context::{Callback, callback, dispose};
use super::{Context, State};
use crate::{Error, ErrorKind, Outcome, Result};

/// The time that timers go by.
///
/// The owner sleeps as if the clock ran at the real rate. After moving it by hand, call
/// [`Control::wake`](super::Control::wake).
pub trait Clock: Send + Sync {
    /// The time since any fixed moment.
    fn now(&self) -> Duration;
}

impl Clock for Instant {
    fn now(&self) -> Duration {
        self.elapsed()
    }
}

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

    /// And then every `period`. A timer that falls a whole period behind skips what it missed.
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

struct Entry<S: State + ?Sized> {
    timer: Timer,
    callback: Callback<S>,
}

pub(super) struct Timers<S: State + ?Sized> {
    clock: Arc<dyn Clock>,
    queue: BTreeMap<(Duration, TimerId), Entry<S>>,
    /// When each live timer is due. A repeating one stays here while it runs.
    live: BTreeMap<TimerId, Duration>,
    last_id: u64,
}

impl<S: State + ?Sized> Timers<S> {
    pub(super) fn new(clock: Option<Arc<dyn Clock>>) -> Self {
        let clock = clock.unwrap_or_else(|| Arc::new(Instant::now()));
        Self { clock, queue: BTreeMap::new(), live: BTreeMap::new(), last_id: 0 }
    }

    pub(super) fn now(&self) -> Duration {
        self.clock.now()
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    fn first(&self, floor: u16) -> Option<(Duration, TimerId)> {
        self.queue.iter().find(|(_, entry)| entry.timer.floor >= floor).map(|(&key, _)| key)
    }

    /// How long until a timer at or above `floor` is due.
    #[inline]
    pub(super) fn next_in(&self, floor: u16) -> Option<Duration> {
        if self.is_empty() {
            return None;
        }
        self.first(floor).map(|(due, _)| due.saturating_sub(self.clock.now()))
    }

    fn insert(&mut self, id: TimerId, due: Duration, entry: Entry<S>) {
        self.live.insert(id, due);
        self.queue.insert((due, id), entry);
    }

    pub(super) fn clear(&mut self) -> Result<()> {
        self.live.clear();
        std::mem::take(&mut self.queue).into_values().map(dispose).fold(Ok(()), Result::and)
    }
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

    /// How long until the next timer is due, if there is one.
    pub fn next_timer(&self) -> Option<Duration> {
        self.timers.next_in(0)
    }

    /// Calls `body` on the owner thread when `timer` says, needing no room. Timers that are due
    /// together fire in the order in which they were scheduled.
    ///
    /// # Errors
    /// `InvalidArgument` for a period of zero; `Closed`.
    pub fn schedule<R: Outcome>(
        &mut self,
        timer: Timer,
        body: impl FnMut(&mut S::Target<'_>, &mut Context<S>) -> R + Send + 'static,
    ) -> Result<TimerId> {
        if timer.period == Some(Duration::ZERO) {
            return Err(Error::invalid("a repeating timer's period is 0"));
        }
        if self.is_closed() {
            return Err(ErrorKind::Closed.into());
        }
        let due = if timer.relative { self.now().saturating_add(timer.time) } else { timer.time };
        self.timers.last_id += 1;
        let id = TimerId(self.timers.last_id);
        self.timers.insert(id, due, Entry { timer, callback: callback::<S, R>(body) });
        Ok(id)
    }

    /// Cancels a timer, from its own callback too, and says whether it would have fired again.
    pub fn cancel_timer(&mut self, id: TimerId) -> bool {
        let due = self.timers.live.remove(&id);
        due.map(|due| self.timers.queue.remove(&(due, id))).is_some()
    }

    /// Fires the earliest due timer at or above `floor`, and says whether there was one.
    pub(super) fn fire_timer(&mut self, state: &mut S::Target<'_>, floor: u16) -> Result<bool> {
        let due = self.timers.first(floor).filter(|&(due, _)| due <= self.now());
        let Some(((due, id), mut entry)) = due.and_then(|key| self.timers.queue.remove_entry(&key))
        else {
            return Ok(false);
        };
        if entry.timer.period.is_none() {
            self.timers.live.remove(&id);
        }
        let mut outcome = self.perform(|cx| (entry.callback)(state, cx));
        match entry.timer.period.filter(|_| self.timers.live.contains_key(&id)) {
            Some(period) => {
                let (next, now) = (due.saturating_add(period), Error::catch(|| Ok(self.now())));
                let next = match now {
                    Ok(now) if now >= next => now.saturating_add(period),
                    _ => next,
                };
                self.timers.insert(id, next, entry);
                outcome = outcome.and(now.map(drop));
            }
            None => outcome = outcome.and(dispose(entry)),
        }
        outcome.map(|()| true)
    }
}
