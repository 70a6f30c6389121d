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

/// The part of the event-time operator that is the same for Rust's and for C's.
#[doc(hidden)]
pub struct Watermarker {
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
}

impl Watermarker {
    pub fn new(rule: Watermarks) -> Self {
        Self {
            rule,
            newest: i64::MIN,
            emitted: i64::MIN,
            countdown: rule.records,
            rounds: 0,
            seen: (rule.records, 0),
            quiet_looks: 0,
            is_idle: false,
            timers: Vec::new(),
        }
    }

    /// If it is, a record must first end that with [`on_idle`](Self::on_idle).
    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.is_idle
    }

    /// Counts a record that has been emitted, and says whether a watermark is due.
    #[inline(always)]
    pub fn count(&mut self, time: i64) -> bool {
        self.newest = self.newest.max(time);
        self.countdown -= 1;
        if self.countdown > 0 {
            return false;
        }
        (self.countdown, self.rounds) = (self.rule.records, self.rounds + 1);
        true
    }

    pub fn emit_watermark<T: ?Sized + Data>(&mut self, out: &mut Output<T>) -> Result<()> {
        let disorder = self.rule.disorder.as_millis().try_into().unwrap_or(i64::MAX);
        let time = self.newest.saturating_sub(disorder).saturating_sub(1);
        if time <= self.emitted || self.is_idle {
            return Ok(());
        }
        self.emitted = time;
        out.emit_watermark(time)
    }

    fn look_for_idleness<T: ?Sized + Data>(&mut self, out: &mut Output<T>) -> Result<()> {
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

    /// Starts the timers, which `find` this in its operator.
    pub fn open<O: Operator>(
        &mut self,
        out: &mut Output<O::Out>,
        find: fn(&mut O) -> &mut Self,
    ) -> Result<()> {
        self.rule.check()?;
        let Watermarks { period, idle_timeout, .. } = self.rule;
        let every = |period| Timer::after(period).every(period);
        if period != Duration::MAX {
            let emit = move |it: &mut O, out: &mut Output<O::Out>| find(it).emit_watermark(out);
            self.timers.push(out.schedule(every(period), emit)?);
        }
        if idle_timeout != Duration::MAX {
            let pause = (idle_timeout / LOOKS_PER_TIMEOUT).max(Duration::from_nanos(1));
            let look = move |it: &mut O, out: &mut Output<O::Out>| find(it).look_for_idleness(out);
            self.timers.push(out.schedule(every(pause), look)?);
        }
        Ok(())
    }

    /// As in Flink, the watermarks from before give way to these, except the one that ends the input.
    pub fn on_watermark<T: ?Sized + Data>(&mut self, time: i64, out: &mut Output<T>) -> Result<()> {
        if time < i64::MAX {
            return Ok(());
        }
        self.timers.drain(..).for_each(|timer| _ = out.cancel_timer(timer));
        self.emitted = time;
        out.emit_watermark(time)
    }

    pub fn on_idle<T: ?Sized + Data>(&mut self, idle: bool, out: &mut Output<T>) -> Result<()> {
        self.quiet_looks = 0;
        if std::mem::replace(&mut self.is_idle, idle) == idle {
            Ok(())
        } else {
            out.emit_idle(idle)
        }
    }
}

struct EventTime<T: ?Sized, F> {
    timestamp_of: F,
    marks: Watermarker,
    records: PhantomData<fn(&T)>,
}

impl<T, F> Operator for EventTime<T, F>
where
    T: ?Sized + Data,
    F: FnMut(&Item<'_, T>) -> i64 + Send + 'static,
{
    type In = T;
    type Out = T;

    #[inline(always)]
    fn process(&mut self, record: Item<'_, T>, out: &mut Output<T>) -> Result<()> {
        if self.marks.is_idle() {
            self.marks.on_idle(false, out)?;
        }
        let time = (self.timestamp_of)(&record);
        out.emit_changing(record, |meta| &mut meta.timestamp, time)?;
        if self.marks.count(time) { self.marks.emit_watermark(out) } else { Ok(()) }
    }

    fn open(&mut self, out: &mut Output<T>) -> Result<()> {
        self.marks.open::<Self>(out, |it| &mut it.marks)
    }

    fn on_watermark(&mut self, time: i64, out: &mut Output<T>) -> Result<()> {
        self.marks.on_watermark(time, out)
    }

    fn on_idle(&mut self, idle: bool, out: &mut Output<T>) -> Result<()> {
        self.marks.on_idle(idle, out)
    }
}

impl<P: Prefix> Chain<P> {
    /// Gives each record the timestamp that `timestamp_of` finds in it, in milliseconds, and emits
    /// watermarks by `rule`. The task fails at its start if a count or time of the rule is zero.
    pub fn event_time(
        self,
        rule: Watermarks,
        timestamp_of: impl FnMut(&Item<'_, P::Out>) -> i64 + Send + 'static,
    ) -> Chain<impl Prefix<Out = P::Out>> {
        let marks = Watermarker::new(rule);
        self.then(EventTime::<P::Out, _> { timestamp_of, marks, records: PhantomData })
    }
}
