//! Timestamps and watermarks from the records themselves.

use std::marker::PhantomData;
use std::time::Duration;

use super::{Chain, Prefix};
use crate::mailbox::{Timer, TimerId};
use crate::stream::chain::{Operator, Output};
use crate::stream::record::{Data, Item};
use crate::{Error, Result};

/// How watermarks follow the timestamps: Flink's `forBoundedOutOfOrderness`.
#[derive(Clone, Copy, Debug)]
pub struct Watermarks {
    disorder: Duration,
    #[doc(hidden)]
    pub records: u64,
    #[doc(hidden)]
    pub period: Duration,
    idle_timeout: Duration,
}

impl Watermarks {
    /// For records that are at most `disorder` behind the newest before them. The watermark is the
    /// highest timestamp so far, less that, less 1 ms.
    pub const fn with_disorder(disorder: Duration) -> Self {
        Self {
            disorder,
            records: 1000,
            period: Duration::from_millis(200),
            idle_timeout: Duration::MAX,
        }
    }

    /// Emits a watermark after so many records, and also once a period. The defaults are 1,000 and
    /// 200 ms. With a period of `Duration::MAX`, the watermarks depend on the records alone.
    pub const fn every(self, records: u64, period: Duration) -> Self {
        Self { records, period, ..self }
    }

    /// Marks the stream idle when no record has come for this long, so that it holds back no
    /// watermark until the next. Time in which the input is held back does not count.
    pub const fn idle_after(self, timeout: Duration) -> Self {
        Self { idle_timeout: timeout, ..self }
    }

    /// The error is `InvalidArgument` for a count or a time of zero.
    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        if self.records == 0 || self.period.is_zero() || self.idle_timeout.is_zero() {
            return Err(Error::invalid(
                "the watermarks' count, period and idle timeout cannot be zero",
            ));
        }
        Ok(())
    }
}

/// How often the operator looks for idleness within its timeout.
const LOOKS_PER_TIMEOUT: u32 = 4;

struct EventTime<T: ?Sized, F> {
    timestamp_of: F,
    rule: Watermarks,
    newest: i64,
    emitted: i64,
    /// The records until the next watermark, and how often that has run out.
    countdown: u64,
    rounds: u64,
    /// Those two at the last look for idleness.
    seen: (u64, u64),
    quiet_looks: u32,
    is_idle: bool,
    timers: Vec<TimerId>,
    records: PhantomData<fn(&T)>,
}

impl<T, F> EventTime<T, F>
where
    T: ?Sized + Data,
    F: FnMut(&Item<'_, T>) -> Result<i64> + Send + 'static,
{
    fn emit_watermark(&mut self, out: &mut Output<T>) -> Result<()> {
        let disorder = self.rule.disorder.as_millis().try_into().unwrap_or(i64::MAX);
        let time = self.newest.saturating_sub(disorder).saturating_sub(1);
        if time <= self.emitted || self.is_idle {
            return Ok(());
        }
        self.emitted = time;
        out.emit_watermark(time)
    }

    fn look_for_idleness(&mut self, out: &mut Output<T>) -> Result<()> {
        let seen = std::mem::replace(&mut self.seen, (self.countdown, self.rounds));
        let could_read = !(out.is_held() || out.has_deferred_timers() || out.awaits_loans());
        self.quiet_looks =
            if seen == self.seen && could_read { self.quiet_looks.saturating_add(1) } else { 0 };
        if self.quiet_looks < LOOKS_PER_TIMEOUT || self.is_idle {
            return Ok(());
        }
        self.emit_watermark(out)?;
        // Idleness must not overtake that watermark, so it may have to wait for a later look.
        if out.has_deferred_timers() { Ok(()) } else { self.on_idle(true, out) }
    }
}

impl<T, F> Operator for EventTime<T, F>
where
    T: ?Sized + Data,
    F: FnMut(&Item<'_, T>) -> Result<i64> + Send + 'static,
{
    type In = T;
    type Out = T;

    #[inline(always)]
    fn process(&mut self, record: Item<'_, T>, out: &mut Output<T>) -> Result<()> {
        if self.is_idle {
            self.on_idle(false, out)?;
        }
        let time = (self.timestamp_of)(&record)?;
        self.newest = self.newest.max(time);
        out.emit_changing(record, |meta| &mut meta.timestamp, time)?;
        self.countdown -= 1;
        if self.countdown > 0 {
            return Ok(());
        }
        (self.countdown, self.rounds) = (self.rule.records, self.rounds + 1);
        self.emit_watermark(out)
    }

    fn open(&mut self, out: &mut Output<T>) -> Result<()> {
        self.rule.check()?;
        let Watermarks { period, idle_timeout, .. } = self.rule;
        let every = |period| Timer::after(period).every(period);
        if period != Duration::MAX {
            self.timers.push(out.schedule(every(period), Self::emit_watermark)?);
        }
        if idle_timeout != Duration::MAX {
            let pause = (idle_timeout / LOOKS_PER_TIMEOUT).max(Duration::from_nanos(1));
            self.timers.push(out.schedule(every(pause), Self::look_for_idleness)?);
        }
        Ok(())
    }

    /// As in Flink, the watermarks from before give way to these, except the one that ends the input.
    fn on_watermark(&mut self, time: i64, out: &mut Output<T>) -> Result<()> {
        if time < i64::MAX {
            return Ok(());
        }
        self.timers.drain(..).for_each(|timer| _ = out.cancel_timer(timer));
        self.emitted = time;
        out.emit_watermark(time)
    }

    fn on_idle(&mut self, idle: bool, out: &mut Output<T>) -> Result<()> {
        self.quiet_looks = 0;
        if std::mem::replace(&mut self.is_idle, idle) == idle {
            Ok(())
        } else {
            out.emit_idle(idle)
        }
    }
}

impl<P: Prefix> Chain<P> {
    /// Gives each record the timestamp that `timestamp_of` finds in it, in milliseconds, and emits
    /// watermarks by `rule`. The task fails at its start if a count or time of the rule is zero.
    pub fn event_time(
        self,
        rule: Watermarks,
        mut timestamp_of: impl FnMut(&Item<'_, P::Out>) -> i64 + Send + 'static,
    ) -> Chain<impl Prefix<Out = P::Out>> {
        self.try_event_time(
            rule,
            #[inline(always)]
            move |record| Ok(timestamp_of(record)),
        )
    }

    #[doc(hidden)]
    pub fn try_event_time(
        self,
        rule: Watermarks,
        timestamp_of: impl FnMut(&Item<'_, P::Out>) -> Result<i64> + Send + 'static,
    ) -> Chain<impl Prefix<Out = P::Out>> {
        self.then(EventTime::<P::Out, _> {
            timestamp_of,
            rule,
            newest: i64::MIN,
            emitted: i64::MIN,
            countdown: rule.records,
            rounds: 0,
            seen: (rule.records, 0),
            quiet_looks: 0,
            is_idle: false,
            timers: Vec::new(),
            records: PhantomData,
        })
    }
}
