//! The one order of a chain's events: nothing passes an operator before the timers that are due there.
//!
//! An operator that has left some of those for later is *behind*. The task reads no input until it has
//! caught up, a slice at a time. What reaches it from within the chain meanwhile keeps its place too:
//!
//! | What comes | What happens |
//! | --- | --- |
//! | A watermark | It joins the one that the operator has yet to pass on |
//! | Idleness | It waits behind that watermark |
//! | An async result, or an earlier operator's timer | It waits where it is |
//! | Any other record, or the end of idleness | Its emit first has the rest of the chain catch up |

use std::mem::{replace, take};

use super::operator_ref::{Call, OperatorRef, OperatorState};
use super::stage::{Front, Stage};
use super::{ChainState, Cx, Scope, TimeDomain};
use crate::Result;
use crate::stream::record::Meta;

/// What an operator has yet to do, in this order.
#[derive(Default)]
pub struct Arrears {
    pub(super) late: Option<LateTimers>,
    /// Fire the timers up to its watermark, and hear of that.
    pub(super) watermark: bool,
    /// Hear that the input is idle.
    idle: bool,
}

/// Timers in processing time that a slice has left.
pub(super) struct LateTimers {
    through: i64,
    /// A timer that renews itself at once must not keep the input waiting for ever.
    pub(super) most: usize,
}

impl OperatorState {
    fn is_behind(&self) -> bool {
        self.timers.arrears.watermark || self.timers.arrears.late.is_some()
    }

    /// Whether what this operator would emit of its own accord has to wait for `next`.
    #[inline]
    pub(super) fn must_wait(&self, next: &mut dyn Stage, chain: &ChainState) -> bool {
        chain.is_halted || chain.is_behind_after(self.floor) || next.is_backed_up(chain)
    }

    /// Has the task see to all that is due, when the processing time is `now`.
    pub fn note_arrears(&mut self, now: i64, chain: &mut ChainState) {
        let timers = &mut self.timers;
        if timers.arrears.late.is_none() && timers.is_due(TimeDomain::Processing, now) {
            timers.arrears.late = Some(LateTimers { through: now, most: timers.processing.len() });
        }
        if self.is_behind() {
            chain.fall_behind(self.floor);
        }
    }

    /// The timer of the arrears that fires next: its kind, and the time up to which those are due.
    fn next_due(&mut self) -> Option<(TimeDomain, i64)> {
        let timers = &mut self.timers;
        let late = timers.arrears.late.as_ref().filter(|it| it.most > 0).map(|it| it.through);
        match late.filter(|&time| !self.finished && timers.is_due(TimeDomain::Processing, time)) {
            Some(time) => Some((TimeDomain::Processing, time)),
            None if timers.arrears.watermark => {
                Some((timers.holding_watermark()?, timers.watermark))
            }
            None => None,
        }
    }
}

impl OperatorRef<'_> {
    /// After a restore, tells the rest of the chain what this operator had told it.
    pub fn say_again(
        &mut self,
        watermark: Option<i64>,
        is_idle: bool,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<()> {
        if let Some(time) = watermark {
            self.state.timers.emitted = time;
            self.next.watermark(time, chain, cx)?;
        }
        // An inlet's first operator has a watermark of its own, which goes out first.
        self.state.timers.arrears.idle = is_idle && self.state.is_behind();
        if is_idle && !self.state.is_behind() { self.next.idle(true, chain, cx) } else { Ok(()) }
    }

    /// Fires a slice of the arrears if it `may_fire`, and passes the marks on if that was the last.
    fn catch_up(&mut self, may_fire: bool, chain: &mut ChainState, cx: &mut Cx) -> Result<()> {
        if let Some((domain, time)) = self.state.next_due().filter(|_| may_fire) {
            self.fire(domain, time, chain, cx)?;
        }
        if self.state.next_due().is_some() {
            chain.fall_behind(self.state.floor);
            return Ok(());
        }
        let Arrears { watermark, idle, .. } = take(&mut self.state.timers.arrears);
        let marks =
            [(watermark, Call::Watermark(self.state.timers.watermark)), (idle, Call::Idle(true))];
        let mut due = marks.into_iter().filter(|mark| mark.0);
        due.try_for_each(|(_, call)| self.mark(call, chain, cx))
    }
}

impl dyn Stage {
    pub fn watermark(&mut self, time: i64, chain: &mut ChainState, cx: &mut Cx) -> Result<()> {
        match self.front() {
            Front::Operator(mut operator) => {
                if !operator.state.timers.is_moved_by(time) {
                    return Ok(());
                }
                operator.state.timers.advance(time);
                let must_wait = operator.state.must_wait(operator.next, chain);
                operator.catch_up(!must_wait, chain, cx)
            }
            Front::Outputs(outputs) => outputs.watermark(time, chain),
            Front::Nothing => Ok(()),
        }
    }

    pub fn idle(&mut self, idle: bool, chain: &mut ChainState, cx: &mut Cx) -> Result<()> {
        let Front::Operator(operator) = self.front() else {
            return self.outputs().map_or(Ok(()), |outputs| outputs.idle(idle, chain));
        };
        let floor = operator.state.floor;
        if operator.state.is_behind() {
            if idle {
                operator.state.timers.arrears.idle = true;
                return Ok(());
            }
            self.catch_up_now(floor - 1, chain, cx)?;
        }
        let mut operator = self.operator_at(floor).expect("it is the first");
        operator.mark(Call::Idle(idle), chain, cx)
    }

    /// The floors of the first and the last operator that are behind.
    pub fn behind(&mut self) -> Option<(u16, u16)> {
        let behind = self.operators().filter(|(_, state)| state.is_behind());
        let mut floors = behind.map(|(_, state)| state.floor);
        floors.next().map(|first| (first, floors.last().unwrap_or(first)))
    }

    /// Has the operators after `floor` catch up, the last first, until one has timers left after its
    /// slice or, unless it `is_forced`, nowhere to put their output. Returns whether any did anything.
    pub fn catch_up_a_slice(
        &mut self,
        floor: u16,
        is_forced: bool,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<bool> {
        let mut has_moved = false;
        while chain.is_behind_after(floor) {
            let last = self.behind().map_or(0, |floors| floors.1).max(floor);
            chain.catch_up_after(last);
            let Some(mut operator) = self.operator_at(last).filter(|_| last > floor) else { break };
            if !is_forced && operator.state.must_wait(operator.next, chain) {
                break;
            }
            operator.catch_up(true, chain, cx)?;
            has_moved = true;
            if operator.state.is_behind() {
                break;
            }
        }
        Ok(has_moved)
    }

    /// Has all these operators, which come after `floor`, catch up inside a call that cannot be put off.
    /// Their mail runs between the slices, and a cancel ends it.
    #[cold]
    #[inline(never)]
    pub(super) fn catch_up_now(
        &mut self,
        floor: u16,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<()> {
        let (meta, is_forced) =
            (replace(&mut chain.meta, Meta::NONE), chain.is_halted || !cx.can_wait());
        chain.may_overdraw |= !cx.can_wait();
        let scope = &mut Scope { chain, yielder: None, rest: self, is_whole: false };
        let mut catch_up = || loop {
            let has_moved = scope.rest.catch_up_a_slice(floor, is_forced, scope.chain, cx)?;
            scope.wake_emitters(cx);
            if !scope.chain.is_behind_after(floor) {
                return Ok(());
            } else if !cx.try_yield(scope, floor + 1)? && !has_moved {
                scope.wait_for_work(floor + 1, cx)?;
            }
        };
        let outcome = catch_up();
        chain.meta = meta;
        outcome
    }
}
