//! Following the calls from operator to operator: always for a watchdog or on a tight stack, and for
//! a sampled record.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{ChainState, Cx};
use crate::Result;
use crate::error::Error;
use crate::mailbox::{Doing, Meters, Work};
use crate::os::stack;

/// The time from one sampled record to the next.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(1);
/// The stack for each operator, with which a chain need not check it at every call.
const AMPLE_STACK: usize = 8 << 10;

#[derive(Default)]
pub struct Tracer {
    is_on: bool,
    /// Where a watchdog reads what is running.
    watched: Option<Arc<Meters>>,
    checks_stack: bool,
    /// While a record is sampled: when control last passed from one operator to another.
    switched: Option<Instant>,
    /// The time so far of each operator that the sampled record is in, the running one last.
    times: Vec<Duration>,
    /// On the mailbox's clock.
    next_sample: Duration,
    /// The floor of the operator that a panic came from.
    panicked_at: Option<u16>,
}

impl Tracer {
    #[inline(always)]
    fn is_always_on(&self) -> bool {
        self.watched.is_some() | self.checks_stack
    }

    /// Ends the running operator's turn.
    fn switch(&mut self) {
        let now = Instant::now();
        if let Some((since, time)) = self.switched.replace(now).zip(self.times.last_mut()) {
            *time += now - since;
        }
    }
}

impl ChainState {
    #[inline(always)]
    pub fn is_traced(&self) -> bool {
        self.tracer.is_on
    }

    /// Tells the mailbox's watchdog, if it has one, which operator is running from now on.
    pub fn follow_watchdog(&mut self, cx: &Cx) {
        self.tracer.watched = cx.is_watched().then(|| cx.control().meters().clone());
        self.tracer.is_on = self.tracer.is_always_on();
    }

    /// Operators call each other, so on a thread with little stack for so many, each call checks it.
    pub fn fit_to_stack(&mut self, operators: usize) {
        self.tracer.checks_stack = !stack::reserve(operators * AMPLE_STACK);
        self.tracer.is_on = self.tracer.is_always_on();
    }

    /// Tells the watchdog that the running operator goes on to the next of many windows or results.
    #[inline(always)]
    pub(super) fn begin_piece(&self) {
        self.tracer.watched.as_ref().inspect(|it| it.activity.begin_piece());
    }

    /// Has `read` take up to `records`, or just one if it is time to sample one.
    #[inline(always)]
    pub fn sampling<T>(
        &mut self,
        now: Duration,
        records: usize,
        read: impl FnOnce(&mut Self, usize) -> T,
    ) -> T {
        let is_sampled = now >= self.tracer.next_sample;
        if is_sampled {
            self.begin_sample(now);
        }
        let outcome = read(self, if is_sampled { 1 } else { records });
        (self.tracer.switched, self.tracer.is_on) = (None, self.tracer.is_always_on());
        outcome
    }

    #[cold]
    fn begin_sample(&mut self, now: Duration) {
        self.tracer.next_sample = Duration::MAX;
        if self.handle.control().meters().sample_every > 0 {
            self.tracer.next_sample = now.saturating_add(SAMPLE_INTERVAL);
            (self.tracer.switched, self.tracer.is_on) = (Some(Instant::now()), true);
        }
    }

    /// Runs `body`, which calls the operator at `floor`, so that a failure or a stall names it.
    /// `is_traced` is a constant on the usual path of a record, where this then costs nothing.
    #[inline(always)]
    pub(super) fn in_operator<T>(
        &mut self,
        (floor, work, is_traced): (u16, Work, bool),
        body: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        struct Unwinding<'a>(&'a mut ChainState, u16);
        impl Drop for Unwinding<'_> {
            #[inline(always)]
            fn drop(&mut self) {
                self.0.tracer.panicked_at.get_or_insert(self.1);
            }
        }
        let caller = if is_traced { Some(self.enter_operator(floor, work)?) } else { None };
        let unwinding = Unwinding(self, floor);
        let outcome = body(unwinding.0);
        std::mem::forget(unwinding);
        if let Some(caller) = caller {
            self.leave_operator(floor, caller);
        }
        outcome.map_err(|error| error.reworded(|error| self.blame(error, floor)))
    }

    /// Returns the caller's mark.
    #[inline(never)]
    fn enter_operator(&mut self, floor: u16, work: Work) -> Result<Doing> {
        if self.tracer.checks_stack {
            let room = stack::check_room("a call of the next operator");
            room.map_err(|error| self.blame(error, floor))?;
        }
        if self.tracer.switched.is_some() {
            self.start_timing();
        }
        let watched = self.tracer.watched.as_ref();
        Ok(watched.map(|it| it.activity.enter_operator(floor, work)).unwrap_or_default())
    }

    #[inline(never)]
    fn leave_operator(&mut self, floor: u16, caller: Doing) {
        self.tracer.watched.as_ref().inspect(|it| it.activity.leave_operator(caller));
        if self.tracer.switched.is_some() {
            self.end_timing(floor);
        }
    }

    #[cold]
    #[inline(never)]
    fn start_timing(&mut self) {
        self.tracer.switch();
        self.tracer.times.push(Duration::ZERO);
    }

    #[cold]
    #[inline(never)]
    fn end_timing(&mut self, floor: u16) {
        self.tracer.switch();
        if let Some((time, runs)) = self.tracer.times.pop().zip(self.meter.runs(floor)) {
            runs.observe(time);
        }
    }

    /// Says that `error` came from the operator at `floor`, unless it came from a later one.
    #[cold]
    #[inline(never)]
    pub(super) fn blame(&mut self, error: Error, floor: u16) -> Error {
        use crate::ErrorKind::{Cancelled, OutOfMemory, WouldBlock};
        match error.kind() {
            Cancelled | WouldBlock => return error,
            OutOfMemory => self.release_spare_memory(),
            _ => {}
        }
        error.in_operator(self.handle.control().meters().operator_name(floor), floor)
    }

    /// [`record_failure`](Self::record_failure), with that said.
    #[cold]
    #[inline(never)]
    pub(super) fn record_failure_at(&mut self, error: Error, floor: u16) -> Error {
        let error = self.blame(error, floor);
        self.record_failure(error)
    }

    /// As `blame`, for a panic that has unwound through the operators.
    pub fn blame_panic(&mut self, error: Error) -> Error {
        match self.tracer.panicked_at.take() {
            Some(floor) if error.kind() == crate::ErrorKind::Panicked => self.blame(error, floor),
            _ => error,
        }
    }
}
