//! The calls by which a host stands in for a task's channels.

use std::any::type_name;

use super::HostedTask;
use super::driver::{Driver, TaskPhase};
use crate::stream::chain::{Cx, Scope};
use crate::stream::record::{Data, Item, Meta};
use crate::{Error, ErrorKind, Result};

/// Direct calls, for a task that is in no job. Those that give input need a chain that starts with
/// [`Chain::input`](crate::stream::Chain::input).
impl HostedTask {
    /// Passes a record down the chain. `WouldBlock` while an operator pauses the input.
    ///
    /// It reads no clock, so its time is not counted as [busy](crate::mailbox::Stats::busy).
    #[inline]
    pub fn push<T: ?Sized + Data>(&mut self, record: Item<'_, T>, meta: Meta) -> Result<()> {
        self.push_all::<T>(false, &mut std::iter::once((record, meta)))
    }

    /// Passes records down the chain, for the price of one call. No mail runs in between.
    ///
    /// The error is `WouldBlock` if an operator pauses the input before the last record. Those
    /// that have not been passed on are still in `records`.
    pub fn push_many<'a, T: ?Sized + Data>(
        &mut self,
        records: &mut impl ExactSizeIterator<Item = (Item<'a, T>, Meta)>,
    ) -> Result<()> {
        self.push_all::<T>(true, records)
    }

    #[inline(always)]
    fn push_all<'a, T: ?Sized + Data>(
        &mut self,
        is_timed: bool,
        records: &mut impl ExactSizeIterator<Item = (Item<'a, T>, Meta)>,
    ) -> Result<()> {
        self.feed(is_timed, |scope, cx| {
            loop {
                let Some(stages) = scope.rest.typed::<T>() else {
                    let cause = format!("the chain takes no {}", type_name::<T>());
                    return Ok(Err(Error::invalid(cause)));
                };
                scope.chain.begin_reading()?;
                while !scope.chain.is_interrupted() {
                    let Some((record, meta)) = records.next() else { break };
                    scope.chain.records_in += 1;
                    scope.chain.meta = meta;
                    stages.push_as(scope.chain.is_traced(), record, scope.chain, cx)?;
                }
                scope.chain.meta = Meta::NONE;
                if records.len() == 0 {
                    return Ok(Ok(()));
                }
                Driver::fire_all_timers(scope, cx)?;
                if !scope.chain.may_read() {
                    return scope.chain.check().map(|()| Err(ErrorKind::WouldBlock.into()));
                }
            }
        })
    }

    /// Raises the watermark, and fires the timers that this makes due.
    pub fn watermark(&mut self, time: i64) -> Result<()> {
        self.feed(true, |scope, cx| scope.rest.watermark(time, scope.chain, cx).map(Ok))
    }

    /// Says that the input has gone idle, or is active again.
    pub fn set_idle(&mut self, idle: bool) -> Result<()> {
        self.feed(true, |scope, cx| {
            Driver::fire_all_timers(scope, cx)?;
            match scope.chain.is_behind_after(0) {
                true => Ok(Err(ErrorKind::WouldBlock.into())),
                false => scope.rest.idle(idle, scope.chain, cx).map(Ok),
            }
        })
    }

    /// Runs the mail that has been accepted, sends the last watermark and finishes the operators, which then stay for a final checkpoint
    /// until [`close`](Self::close). `WouldBlock` while one has work in flight.
    pub fn end_input(&mut self) -> Result<()> {
        self.call(|scope, driver, cx| {
            if !driver.gate.reads_channels() || driver.job.is_some() {
                return Ok(Err(has_own_input()));
            }
            driver.released = false;
            driver.end_input();
            while driver.phase != TaskPhase::Finished {
                cx.check_open()?;
                if !driver.advance(scope, cx)? {
                    return Ok(Err(ErrorKind::WouldBlock.into()));
                }
            }
            driver.take_last_mail(scope, cx).map(|_| Ok(()))
        })
    }

    /// A direct call that hands the chain input, after which no timer is left deferred.
    #[inline(always)]
    fn feed(
        &mut self,
        is_timed: bool,
        body: impl FnOnce(&mut Scope<'_>, &mut Cx) -> CallOutcome<()>,
    ) -> Result<()> {
        self.call_as(is_timed, |scope, driver, cx| {
            if !driver.gate.reads_channels() || driver.job.is_some() {
                return Ok(Err(has_own_input()));
            } else if driver.phase != TaskPhase::Reading {
                return Ok(Err(Error::new(ErrorKind::Closed, "the input has ended")));
            }
            let answer = body(scope, cx)?;
            Driver::fire_all_timers(scope, cx).map(|()| answer)
        })
    }

    pub(super) fn call<R>(
        &mut self,
        call: impl FnOnce(&mut Scope<'_>, &mut Driver, &mut Cx) -> CallOutcome<R>,
    ) -> Result<R> {
        self.call_as(true, call)
    }

    #[inline(always)]
    fn call_as<R>(
        &mut self,
        is_timed: bool,
        call: impl FnOnce(&mut Scope<'_>, &mut Driver, &mut Cx) -> CallOutcome<R>,
    ) -> Result<R> {
        let (mailbox, parts) = self.parts();
        if let Some(outcome) = &parts.outcome {
            return outcome.clone().and(Err(Error::new(ErrorKind::Closed, "the task has ended")));
        }
        let (mut scope, driver) = parts.split();
        let body = |cx: &mut Cx| {
            let answer = call(&mut scope, driver, cx)?;
            scope.chain.publish_counters();
            if is_timed {
                scope.rest.publish_meters(scope.chain);
            }
            cx.resume();
            scope.chain.check().map(|()| answer)
        };
        let answer = if is_timed { mailbox.enter(body) } else { mailbox.enter_untimed(true, body) };
        answer.unwrap_or_else(|error| Err(self.clean_up(Err(error)).expect_err("it has failed")))
    }
}

/// The outer error fails the task, and the inner one only refuses the call.
type CallOutcome<R> = Result<Result<R>>;

fn has_own_input() -> Error {
    Error::new(ErrorKind::WrongState, "the chain has a source, an inlet or channels")
}
