//! Moves watermarks down a chain, and fires keyed timers in slices that leave room for mail.

use super::operator_ref::{Call, OperatorRef, OperatorState};
use super::stage::{Front, Stage};
use super::{ChainState, Cx, Output, Scope, TimeDomain, WorkSlice};
use crate::mailbox::{Timer, TimerId};
use crate::stream::record::{Data, Meta};
use crate::stream::time::pending::PendingTimers;
use crate::stream::time::timer_queue::KeyedTimer;
use crate::{ErrorKind, Result};

/// The most timers that fire in one go.
const SLICE: usize = 256;

/// One operator's keyed timers.
pub struct KeyedTimers {
    pub event: PendingTimers,
    pub processing: PendingTimers,
    /// The format of their keys, in a keyed operator.
    pub key_format: Option<String>,
    /// The highest watermark that has come.
    pub watermark: i64,
    /// The highest other than the `i64::MAX` that ends the input.
    before_end: i64,
    /// The watermark comes from a checkpoint, and has yet to be passed on in this run.
    restored: bool,
    /// Whether the operator has yet to hear of that watermark, as timers are still due.
    deferred: bool,
    /// The mailbox timer that stands for the earliest processing-time timer, and that one's time.
    alarm: Option<(TimerId, i64)>,
    /// The next processing-time timer waits until the rest of the chain can take more.
    awaits_room: bool,
    /// The last watermark makes the processing-time timers due as well.
    pub all_fire_at_end: bool,
}

impl Default for KeyedTimers {
    fn default() -> Self {
        let (event, processing) = Default::default();
        Self {
            event,
            processing,
            key_format: None,
            watermark: i64::MIN,
            before_end: i64::MIN,
            restored: false,
            deferred: false,
            alarm: None,
            awaits_room: false,
            all_fire_at_end: false,
        }
    }
}

impl KeyedTimers {
    fn is_due(&mut self, domain: TimeDomain, now: i64) -> bool {
        self.queue(domain).next_time().is_some_and(|time| time <= now)
    }

    /// Whether the last watermark has ended processing time.
    pub fn has_time_ended(&self) -> bool {
        self.all_fire_at_end && self.watermark == i64::MAX
    }

    /// The kind of timer that must fire before the watermark is passed on, if any must.
    fn holding_watermark(&mut self) -> Option<TimeDomain> {
        if self.is_due(TimeDomain::Event, self.watermark) {
            return Some(TimeDomain::Event);
        }
        (self.has_time_ended() && !self.processing.is_empty()).then_some(TimeDomain::Processing)
    }

    pub fn queue(&mut self, domain: TimeDomain) -> &mut PendingTimers {
        match domain {
            TimeDomain::Event => &mut self.event,
            TimeDomain::Processing => &mut self.processing,
        }
    }

    /// A job that resumes from its final checkpoint has more input, so the end is not saved.
    pub fn watermark_to_save(&self) -> Option<i64> {
        (self.before_end > i64::MIN).then_some(self.before_end)
    }

    pub fn restore_watermark(&mut self, time: i64) {
        self.advance(time);
        self.restored = true;
    }

    fn advance(&mut self, time: i64) {
        (self.watermark, self.restored) = (self.watermark.max(time), false);
        if self.watermark < i64::MAX {
            self.before_end = self.watermark;
        }
    }

    /// A watermark counts if it rises or, as in Flink, repeats while a timer is overdue. So does the
    /// first after a restore, as later operators and tasks may have none yet.
    fn is_moved_by(&self, watermark: i64) -> bool {
        let overdue = || self.event.next_time().is_some_and(|time| time <= watermark);
        watermark > self.watermark || watermark == self.watermark && overdue() || self.restored
    }
}

impl<T: ?Sized + Data> Output<'_, T> {
    pub(crate) fn keyed_timers(&mut self) -> &mut KeyedTimers {
        &mut self.state.timers
    }

    /// A keyed operator has timers only for the keys of its own subtask.
    pub(super) fn check_timer_owner(&self, key_hash: i32) -> Result<()> {
        self.state
            .timers
            .key_format
            .as_ref()
            .map_or(Ok(()), |_| self.subtask().check_owns(key_hash))
    }
}

impl dyn Stage {
    pub fn watermark(&mut self, time: i64, chain: &mut ChainState, cx: &mut Cx) -> Result<()> {
        match self.front() {
            Front::Operator(mut operator) if operator.state.timers.is_moved_by(time) => {
                operator.state.timers.advance(time);
                return operator.catch_up(!chain.is_held(), chain, cx);
            }
            Front::Outputs(outputs) => return outputs.watermark(time, chain),
            _ => {}
        }
        Ok(())
    }

    pub fn idle(&mut self, idle: bool, chain: &mut ChainState, cx: &mut Cx) -> Result<()> {
        match self.front() {
            Front::Operator(mut operator) => return operator.call(Call::Idle(idle), chain, cx),
            Front::Outputs(outputs) => return outputs.idle(idle, chain),
            Front::Nothing => {}
        }
        Ok(())
    }

    /// Goes idle now or, so as not to overtake a watermark, once no timers are deferred.
    pub fn idle_after_timers(&mut self, chain: &mut ChainState, cx: &mut Cx) -> Result<()> {
        if chain.defer_idle() { Ok(()) } else { self.idle(true, chain, cx) }
    }

    /// Fires one more slice of deferred timers, those furthest down the chain first.
    pub fn fire_deferred(&mut self, chain: &mut ChainState, cx: &mut Cx) -> Result<()> {
        if let Some(mut operator) = self.last_deferred().and_then(|floor| self.operator_at(floor)) {
            operator.catch_up(true, chain, cx)?;
        }
        let goes_idle = self.last_deferred().is_none() && chain.end_deferral();
        if goes_idle { self.idle(true, chain, cx) } else { Ok(()) }
    }

    fn last_deferred(&mut self) -> Option<u16> {
        let mut last = None;
        self.each_operator(|operator| {
            last = operator.state.timers.deferred.then_some(operator.state.floor).or(last)
        });
        last
    }
}

impl OperatorRef<'_> {
    /// Fires the timers up to the watermark and passes that on, or defers what is left.
    fn catch_up(&mut self, may_start: bool, chain: &mut ChainState, cx: &mut Cx) -> Result<()> {
        let watermark = self.state.timers.watermark;
        if let Some(domain) = self.state.timers.holding_watermark().filter(|_| may_start) {
            self.fire(domain, watermark, chain, cx)?;
        }
        self.state.timers.deferred = self.state.timers.holding_watermark().is_some();
        if self.state.timers.deferred {
            chain.defer_timers();
            return Ok(());
        }
        self.call(Call::Watermark(watermark), chain, cx)
    }

    /// Fires the first timer that is due at `now`, and more until mail waits, the chain is held or
    /// the slice is over.
    fn fire(
        &mut self,
        domain: TimeDomain,
        now: i64,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<()> {
        let (mut slice, mut timer) = (WorkSlice::default(), KeyedTimer::new([], 0, 0));
        for _ in 0..SLICE {
            if !self.state.timers.queue(domain).try_pop_due(now, &mut timer)? {
                break;
            }
            self.fire_one(domain, &timer, chain, cx)?;
            if chain.is_held() || slice.ends_here(cx) {
                break;
            }
        }
        Ok(())
    }

    /// A full output stops only timers that emit. But an emit into an async operator whose own
    /// results are held up would block, so ahead of one of those, none fires.
    fn fire_processing_timers(&mut self, chain: &mut ChainState, cx: &mut Cx) -> Result<()> {
        if self.state.finished || self.state.timers.awaits_room {
            return Ok(());
        }
        let (would_block, emitted) =
            (chain.is_output_full() && self.next.has_operator_at_limit(chain), chain.records_out);
        if !would_block {
            self.fire(TimeDomain::Processing, chain.calendar.now(cx.clock()), chain, cx)?;
        }
        if would_block || chain.is_output_full() && chain.records_out != emitted {
            self.state.timers.awaits_room = true;
            chain.add_waiting_emitter();
        }
        self.state.set_alarm(chain, cx);
        Ok(())
    }

    fn fire_one(
        &mut self,
        domain: TimeDomain,
        timer: &KeyedTimer,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<()> {
        let timestamp = if domain == TimeDomain::Event { timer.time } else { Meta::NO_TIMESTAMP };
        let outer =
            std::mem::replace(&mut chain.meta, Meta::NONE.at(timestamp).keyed(timer.key_hash));
        let result = self.call(Call::Timer(domain, timer), chain, cx);
        chain.meta = outer;
        result
    }
}

impl OperatorState {
    /// Lets the operator and its timers emit again, if they were waiting for `next` to have room.
    pub fn end_wait_for_room(&mut self, next: &mut dyn Stage, chain: &mut ChainState, cx: &mut Cx) {
        if self.timers.awaits_room && !next.is_backed_up(chain) {
            self.timers.awaits_room = false;
            self.set_alarm(chain, cx);
        }
        if let Some(signal) = self.awaits_room.take_if(|_| !next.is_backed_up(chain)) {
            signal.raise();
        }
        if self.timers.awaits_room || self.awaits_room.is_some() {
            chain.add_waiting_emitter();
        }
    }

    /// Makes sure that the mailbox calls back in time for the earliest processing-time timer.
    pub fn set_alarm(&mut self, chain: &mut ChainState, cx: &mut Cx) {
        let Some(time) = self.timers.processing.next_time() else { return };
        match self.timers.alarm {
            _ if self.timers.awaits_room => return,
            Some((_, set_for)) if set_for <= time => return,
            Some((later, _)) => _ = cx.cancel_timer(later),
            None => {}
        }
        let floor = self.floor;
        let alarm = Timer::after(chain.calendar.sleep_before(time, cx.clock())).floor(floor);
        let id = cx.schedule(alarm, move |scope: &mut Scope<'_>, cx: &mut Cx| {
            scope.visit(cx, floor, |mut operator, chain, cx| {
                operator.state.timers.alarm = None;
                operator.fire_processing_timers(chain, cx)
            })
        });
        match id {
            Ok(id) => self.timers.alarm = Some((id, time)),
            // No timer will fire in any case.
            Err(error) if error.kind() == ErrorKind::Closed => self.timers.alarm = None,
            Err(error) => _ = chain.record_failure(error),
        }
    }
}
