//! Timestamps and watermarks from the records themselves.

use std::marker::PhantomData;
use std::time::Duration;

use super::{Chain, Prefix};
use crate::mailbox::{Signal, Timer, TimerId};
use crate::stream::chain::{Operator, Output};
use crate::stream::record::{Data, Item};
use crate::stream::time::progress::EventClock;
use crate::{Error, Result};

/// How watermarks follow the timestamps: Flink's `forBoundedOutOfOrderness`.
#[derive(Clone, Copy, Debug)]
pub struct Watermarks {
    disorder: Duration,
    pub(crate) records: u64,
    pub(crate) period: Duration,
    idle_timeout: Duration,
    pub(crate) max_leap: Duration,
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
            max_leap: Duration::from_secs(36_525 * 24 * 60 * 60),
        }
    }

    /// Emits a watermark after so many records, and also once a period. The defaults are 1,000 and
    /// 200 ms. With a period of `Duration::MAX`, the watermarks depend on the records alone.
    pub const fn every(self, records: u64, period: Duration) -> Self {
        Self { records, period, ..self }
    }

    /// Marks the stream idle when no record has come for this long, so that it holds back no
    /// watermark until the next. Time in which the input had no turn does not count.
    pub const fn idle_after(self, timeout: Duration) -> Self {
        Self { idle_timeout: timeout, ..self }
    }

    /// Fails the task at a timestamp that is further than this beyond all before it, as one in
    /// microseconds is, since it would make every later record late. The default is 100 years.
    pub const fn max_leap(self, max_leap: Duration) -> Self {
        Self { max_leap, ..self }
    }

    /// The error is `InvalidArgument` for a count or a time of zero.
    pub(crate) fn check(&self) -> Result<()> {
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
#[repr(C)]
pub struct Watermarker {
    /// What a checkpoint keeps of it. The C++ header counts most records here by itself.
    pub clock: EventClock,
    rule: Watermarks,
    /// In milliseconds.
    max_leap: u64,
    /// The clock's tally, and the task's attention, as of the last look for idleness.
    seen: (u64, u64),
    attended: Duration,
    /// How long no record has come for.
    quiet: Duration,
    has_ended: bool,
    period_timer: Option<TimerId>,
    look: Option<Signal>,
}

impl Watermarker {
    /// One that has seen no record.
    pub fn new(rule: Watermarks) -> Self {
        let clock = EventClock::new((i64::MIN, i64::MIN, rule.records, false));
        Self {
            rule,
            clock,
            max_leap: rule.max_leap.as_millis().try_into().unwrap_or(u64::MAX),
            seen: clock.tally(),
            attended: Duration::ZERO,
            quiet: Duration::ZERO,
            has_ended: false,
            period_timer: None,
            look: None,
        }
    }

    /// If it is, a record must first end that with [`on_idle`](Self::on_idle).
    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.clock.is_idle
    }

    /// Takes in the timestamp of a record that is about to be emitted, unless it leaps too far.
    #[inline(always)]
    pub fn observe(&mut self, time: i64) -> Result<()> {
        let newest = self.clock.newest;
        if time > newest {
            if time.abs_diff(newest) > self.max_leap {
                check_leap(newest.max(self.clock.highest), time, self.max_leap)?;
            }
            self.clock.newest = time;
        }
        Ok(())
    }

    /// The same for the rows of a batch. Returns the highest of their timestamps.
    pub(crate) fn observe_all(&mut self, times: &[[u8; 8]]) -> Result<i64> {
        let (mut highest, (groups, rest)) = (i64::MIN, times.as_chunks::<8>());
        let mut look = |&time: &[u8; 8]| match i64::from_ne_bytes(time) {
            time if time > highest => self.observe(time).map(|()| highest = time),
            _ => Ok(()),
        };
        // The compiler unrolls a group, which leaves a row one comparison.
        groups.iter().try_for_each(|group| group.iter().try_for_each(&mut look))?;
        rest.iter().try_for_each(look)?;
        Ok(highest)
    }

    /// As [`count`](Self::count), for one or more.
    pub(crate) fn count_many(&mut self, records: u64) -> bool {
        self.clock.countdown -= records.min(self.clock.countdown) - 1;
        self.count()
    }

    /// Counts a record that has been emitted, and says whether a watermark is due.
    #[inline(always)]
    pub fn count(&mut self) -> bool {
        self.clock.countdown -= 1;
        if self.clock.countdown > 0 {
            return false;
        }
        (self.clock.countdown, self.clock.rounds) = (self.rule.records, self.clock.rounds + 1);
        true
    }

    /// Emits the watermark, if it has advanced.
    pub fn emit_watermark<T: ?Sized + Data>(&mut self, out: &mut Output<T>) -> Result<()> {
        let disorder = self.rule.disorder.as_millis().try_into().unwrap_or(i64::MAX);
        let newest = self.clock.newest.min(out.ceiling().unwrap_or(i64::MAX));
        let time = newest.saturating_sub(disorder).saturating_sub(1);
        if time <= self.clock.emitted || self.is_idle() || self.has_ended {
            return Ok(());
        }
        self.clock.emitted = time;
        out.emit_watermark(time)
    }

    /// Goes on from a restored clock, and starts the timers, which `find` this in its operator.
    pub fn open<O: Operator>(
        &mut self,
        out: &mut Output<O::Out>,
        find: fn(&mut O) -> &mut Self,
    ) -> Result<()> {
        self.rule.check()?;
        let Watermarks { records, period, idle_timeout, .. } = self.rule;
        self.clock.countdown = self.clock.countdown.clamp(1, records);
        self.seen.0 = self.clock.countdown;
        out.offer_clock(idle_timeout);
        if self.clock.emitted > i64::MIN {
            out.emit_watermark(self.clock.emitted)?;
        }
        if self.is_idle() {
            out.emit_idle(true)?;
        }
        if period != Duration::MAX {
            let emit = move |it: &mut O, out: &mut Output<O::Out>| find(it).emit_watermark(out);
            self.period_timer = Some(out.schedule(Timer::after(period).every(period), emit)?);
        }
        if idle_timeout != Duration::MAX {
            let look =
                move |it: &mut O, out: &mut Output<O::Out>| find(it).look_for_idleness(out, find);
            self.look = Some(out.try_signal(look)?);
            out.attention().is_needed = true;
            self.look_later(out, find)?;
        }
        Ok(())
    }

    fn between_looks(&self) -> Duration {
        (self.rule.idle_timeout / LOOKS_PER_TIMEOUT).max(Duration::from_nanos(1))
    }

    /// The look follows the task's next action, so that it knows whether any input is waiting.
    fn look_later<O: Operator>(
        &mut self,
        out: &mut Output<O::Out>,
        find: fn(&mut O) -> &mut Self,
    ) -> Result<()> {
        let ask = move |it: &mut O, out: &mut Output<O::Out>| {
            out.attention().listeners.extend(find(it).look.clone());
        };
        out.schedule(Timer::after(self.between_looks()), ask).map(drop)
    }

    fn look_for_idleness<O: Operator>(
        &mut self,
        out: &mut Output<O::Out>,
        find: fn(&mut O) -> &mut Self,
    ) -> Result<()> {
        if self.has_ended || out.ceiling().is_some() {
            return Ok(());
        }
        let (now, seen) = (out.now(), self.clock.tally());
        if std::mem::replace(&mut self.seen, seen) != seen {
            (self.quiet, self.attended) = (Duration::ZERO, out.attention().passed(now));
        } else if let Some(more) = out.attention().certain().checked_sub(self.attended) {
            // What a look has come late by is time in which the task was busy.
            self.quiet = self.quiet.saturating_add(more.min(self.between_looks()));
            self.attended += more;
        }
        if self.quiet >= self.between_looks().saturating_mul(LOOKS_PER_TIMEOUT) {
            self.on_idle(true, out)?;
        }
        self.look_later(out, find)
    }

    /// As in Flink, the watermarks from before give way to these, except the one that ends the input.
    pub fn on_watermark<T: ?Sized + Data>(&mut self, time: i64, out: &mut Output<T>) -> Result<()> {
        if time < i64::MAX {
            return Ok(());
        }
        self.period_timer.take().map(|timer| out.cancel_timer(timer));
        self.has_ended = true;
        out.emit_watermark(time)
    }

    /// No record will bring the next watermark while the stream is idle, so that goes out first.
    pub fn on_idle<T: ?Sized + Data>(&mut self, idle: bool, out: &mut Output<T>) -> Result<()> {
        self.quiet = Duration::ZERO;
        if idle == self.is_idle() {
            return Ok(());
        }
        self.emit_watermark(out)?;
        self.clock.is_idle = idle;
        out.emit_idle(idle)
    }
}

#[cold]
fn check_leap(highest: i64, time: i64, most: u64) -> Result<()> {
    if highest == i64::MIN || time <= highest.saturating_add_unsigned(most) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "the timestamp {time} is over {most} ms beyond {highest}, the highest before it: \
         timestamps are in milliseconds, and max_leap sets that limit"
    )))
}

struct EventTime<T: ?Sized, F> {
    timestamp_of: F,
    marks: Watermarker,
    records: PhantomData<fn(&T)>,
}

impl<T: ?Sized + Data, F: FnMut(&Item<'_, T>) -> i64> EventTime<T, F> {
    #[inline(always)]
    fn stamp(&mut self, record: Item<'_, T>, out: &mut Output<T>) -> Result<()> {
        let time = (self.timestamp_of)(&record);
        self.marks.observe(time)?;
        out.emit_changing(record, |meta| &mut meta.timestamp, time)?;
        if self.marks.count() { out.apart(|out| self.marks.emit_watermark(out)) } else { Ok(()) }
    }

    /// The record comes in an `Option` so that only this way copies it to memory.
    #[cold]
    #[inline(never)]
    fn wake(&mut self, record: Option<Item<'_, T>>, out: &mut Output<T>) -> Result<()> {
        self.marks.on_idle(false, out)?;
        record.map_or(Ok(()), |record| self.stamp(record, out))
    }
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
        match self.marks.is_idle() {
            true => out.apart(|out| self.wake(Some(record), out)),
            false => self.stamp(record, out),
        }
    }

    fn event_clock(&mut self) -> Option<&mut EventClock> {
        Some(&mut self.marks.clock)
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
    /// watermarks by `rule`. The task fails at its start if a count or time of the rule is zero, and at
    /// a timestamp that [leaps](Watermarks::max_leap) too far.
    pub fn event_time(
        self,
        rule: Watermarks,
        timestamp_of: impl FnMut(&Item<'_, P::Out>) -> i64 + Send + 'static,
    ) -> Chain<impl Prefix<Out = P::Out>> {
        let marks = Watermarker::new(rule);
        self.then(EventTime::<P::Out, _> { timestamp_of, marks, records: PhantomData })
    }
}
