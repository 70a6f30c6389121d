//! An operator's keyed timers, which fire in slices that leave room for mail.

use std::mem::take;

use super::operator_ref::{OperatorRef, OperatorState, check_call};
use super::order::Arrears;
use super::stage::Stage;
use super::{ChainState, Cx, Output, Scope, TimeDomain, WorkSlice};
use crate::mailbox::{Timer, TimerId, Work};
use crate::stream::checkpoint::Snapshot;
use crate::stream::record::{Data, Meta};
use crate::stream::time::pending::PendingTimers;
use crate::stream::time::progress::Overdue;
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
    /// The highest that the operator has emitted, with the same exception.
    pub(super) emitted: i64,
    /// The timers that are overdue were set after a restored watermark, and wait for a higher one.
    spares_overdue: bool,
    pub(super) arrears: Arrears,
    /// The mailbox timer that stands for the earliest processing-time timer, and that one's time.
    alarm: Option<(TimerId, i64)>,
    /// The next processing-time timer waits until the rest of the chain can take more.
    awaits_room: bool,
    /// The last watermark makes the processing-time timers due as well.
    pub all_fire_at_end: bool,
    /// The memory of the timer that fired last, for the next.
    firing: KeyedTimer,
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
            emitted: i64::MIN,
            spares_overdue: false,
            arrears: Arrears::default(),
            alarm: None,
            awaits_room: false,
            all_fire_at_end: false,
            firing: KeyedTimer::default(),
        }
    }
}

impl KeyedTimers {
    pub(super) fn is_due(&mut self, domain: TimeDomain, now: i64) -> bool {
        self.queue(domain).next_time().is_some_and(|time| time <= now)
    }

    /// Whether the last watermark has ended processing time.
    pub fn has_time_ended(&self) -> bool {
        self.all_fire_at_end && self.watermark == i64::MAX
    }

    /// The kind of timer that must fire before the watermark is passed on, if any must.
    pub(super) fn holding_watermark(&mut self) -> Option<TimeDomain> {
        if !self.spares_overdue && self.is_due(TimeDomain::Event, self.watermark) {
            return Some(TimeDomain::Event);
        }
        (self.has_time_ended() && !self.processing.is_empty()).then_some(TimeDomain::Processing)
    }

    #[inline(always)]
    pub fn queue(&mut self, domain: TimeDomain) -> &mut PendingTimers {
        match domain {
            TimeDomain::Event => &mut self.event,
            TimeDomain::Processing => &mut self.processing,
        }
    }

    /// A job that resumes from its final checkpoint has more input, so the end is not saved.
    pub fn save_time(&mut self, into: &mut Snapshot) {
        into.watermark = (self.before_end > i64::MIN).then_some(self.before_end);
        into.progress.emitted = (self.emitted > self.before_end).then_some(self.emitted);
        into.progress.overdue = match self.is_due(TimeDomain::Event, self.before_end) {
            true if self.arrears.watermark && !self.spares_overdue => Overdue::Fire,
            true => Overdue::Wait,
            false => Overdue::None,
        };
    }

    /// The operator hears of its watermark again, and passes it on, as later tasks have none yet.
    pub fn restore_time(&mut self, saved: &Snapshot) {
        saved.watermark.inspect(|&time| self.advance(time));
        self.spares_overdue = saved.progress.overdue == Overdue::Wait;
    }

    pub(super) fn advance(&mut self, time: i64) {
        (self.watermark, self.spares_overdue, self.arrears.watermark) = (time, false, true);
        if time < i64::MAX {
            self.before_end = time;
        }
    }

    /// A watermark counts if it rises or, as in Flink, repeats while a timer is overdue.
    pub(super) fn is_moved_by(&mut self, watermark: i64) -> bool {
        watermark > self.watermark
            || watermark == self.watermark
                && !self.spares_overdue
                && self.is_due(TimeDomain::Event, watermark)
    }
}

impl<T: ?Sized + Data> Output<'_, T> {
    pub(crate) fn keyed_timers(&mut self) -> &mut KeyedTimers {
        &mut self.state.timers
    }

    /// A keyed operator has timers only for the keys of its own subtask.
    #[inline(always)]
    pub(super) fn check_timer_owner(&self, key_hash: i32) -> Result<()> {
        let is_keyed = self.state.timers.key_format.is_some();
        if is_keyed { self.chain.subtask.check_owns(key_hash) } else { Ok(()) }
    }
}

impl OperatorRef<'_> {
    /// Fires the first timer that is due at `now`, and more until mail waits, the rest of the chain can
    /// take no more or the slice is over.
    pub(super) fn fire(
        &mut self,
        domain: TimeDomain,
        now: i64,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<()> {
        let (slice, timer) = (WorkSlice::begin(), take(&mut self.state.timers.firing));
        let mut due = DueTimers { domain, now, fired: 0, slice, timer };
        let outer = chain.meta;
        let result = chain
            .in_operator((self.state.floor, Work::Timer, chain.is_traced()), |chain| {
                self.instance.fire(&mut due, (self.state, self.next), chain, cx)
            });
        (chain.meta, self.state.timers.firing) = (outer, due.timer);
        check_call(result, chain)
    }

    /// A full output stops only timers that emit. But an emit into an async operator whose own
    /// results are held up would block, so ahead of one of those, none fires.
    fn fire_processing_timers(&mut self, chain: &mut ChainState, cx: &mut Cx) -> Result<()> {
        if self.state.finished || self.state.timers.awaits_room {
            return Ok(());
        }
        let would_block = chain.is_halted
            || chain.is_behind_after(self.state.floor)
            || chain.is_output_full() && self.next.has_operator_at_limit(chain);
        let (now, emitted) = (chain.calendar.now(cx.clock()), chain.records_out);
        if !would_block {
            self.fire(TimeDomain::Processing, now, chain, cx)?;
        }
        self.state.note_arrears(now, chain);
        if would_block || chain.is_output_full() && chain.records_out != emitted {
            self.state.timers.awaits_room = true;
            chain.add_waiting_emitter();
        }
        self.state.set_alarm(chain, cx);
        Ok(())
    }
}

/// The timers that an operator is to fire in one go.
pub struct DueTimers {
    domain: TimeDomain,
    now: i64,
    fired: usize,
    slice: WorkSlice,
    timer: KeyedTimer,
}

impl DueTimers {
    /// Takes the next one, if the run goes on, and gives `out` its meta.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn next<T: ?Sized + Data>(
        &mut self,
        out: &mut Output<T>,
    ) -> Result<Option<(TimeDomain, &KeyedTimer)>> {
        let Self { domain, now, fired, slice, timer } = self;
        if *fired > 0 {
            out.chain.check()?;
            if *fired == SLICE || out.is_backed_up() || slice.ends_here(out.cx) {
                return Ok(None);
            }
            out.begin_piece();
        }
        let timers = &mut out.state.timers;
        if !timers.queue(*domain).try_pop_due(*now, timer)? {
            return Ok(None);
        }
        *fired += 1;
        if let (TimeDomain::Processing, Some(late)) = (*domain, &mut timers.arrears.late) {
            late.most = late.most.saturating_sub(1);
        }
        let timestamp = if *domain == TimeDomain::Event { timer.time } else { Meta::NO_TIMESTAMP };
        out.chain.meta = Meta::NONE.at(timestamp).keyed(timer.key_hash);
        Ok(Some((*domain, timer)))
    }
}

impl OperatorState {
    /// Lets the operator and its timers emit again, if they were waiting for `next` to have room.
    pub fn end_wait_for_room(&mut self, next: &mut dyn Stage, chain: &mut ChainState, cx: &mut Cx) {
        if self.timers.awaits_room && !self.must_wait(next, chain) {
            self.timers.awaits_room = false;
            self.set_alarm(chain, cx);
        }
        if self.awaits_room.is_some() && !self.must_wait(next, chain) {
            self.awaits_room.take().inspect(|signal| signal.raise());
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
