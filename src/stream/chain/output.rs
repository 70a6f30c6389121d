//! All that an operator can do: emit, steer the input, set timers, and yield.

use super::operator_ref::OperatorState;
use super::stage::{Push, Stage, push_traced};
use super::{ChainState, Cx, Operator, OperatorSender, Outputs, Scope, TimeDomain, WorkSlice};
use crate::mailbox::{Readiness, Signal, Timer, TimerId};
use crate::metrics::Level;
use crate::os::handles::{Watchable, watched};
use crate::stream::checkpoint::Tables;
use crate::stream::control::TaskHandle;
use crate::stream::record::{Data, Item, Meta, Run, Subtask};
use crate::stream::time::attention::Attention;
use crate::{Error, ErrorKind, Outcome, Result};

/// The most bytes in the key of a timer.
pub const MAX_TIMER_KEY: usize = 1 << 16;

/// An operator's way to the rest of its chain, and to its task.
pub struct Output<'a, T: ?Sized + Data> {
    pub(super) next: &'a mut dyn Push<T>,
    pub(super) state: &'a mut OperatorState,
    pub(super) chain: &'a mut ChainState,
    pub(super) cx: &'a mut Cx,
    pub(super) mode: Mode,
    pub(super) is_source: bool,
    /// The next operator must tell the chain's tracer of its calls.
    pub(super) is_traced: bool,
    /// The record being processed already counts as one emit, which has yet to be made.
    pub(super) has_counted_emit: bool,
}

/// What an emit must do first. It is a constant on the path of a record, and so costs nothing there.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Mode {
    Open,
    /// This is an idle source's output, which must say that it is active again.
    Idle,
    /// Emitting and yielding are refused.
    Sealed,
}

impl Mode {
    #[inline(always)]
    pub(super) fn unsealed(is_source: bool, chain: &ChainState) -> Self {
        if is_source && chain.is_source_idle() { Self::Idle } else { Self::Open }
    }
}

/// Emitting.
impl<T: ?Sized + Data> Output<'_, T> {
    /// Hands a record to the next operator, by a direct call. Any timers that are due further down fire
    /// first, and the mail of later operators may run meanwhile.
    ///
    /// If the chain's outputs are overdrawn this waits for room, or under a host's `step` returns
    /// `WouldBlock`. After [`finish`](Operator::finish) it returns `Closed`. An error from further
    /// down fails the task even if it is ignored.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn emit(&mut self, record: Item<'_, T>) -> Result<()> {
        self.prepare_to_emit()?;
        // No timers were due when the current record came, so its first emit need not look.
        if !std::mem::take(&mut self.has_counted_emit) {
            self.let_timers_go_first()?;
            match self.is_source {
                true => self.chain.records_in += 1,
                false => self.state.tally.surplus += 1,
            }
        }
        let pushed = match self.is_traced {
            false => self.next.push_untraced(record, self.chain, self.cx),
            true => push_traced(self.next, record, self.chain, self.cx),
        };
        pushed.map_err(|error| self.chain.record_failure_at(error, self.state.floor))
    }

    /// Emits a record with another timestamp, key hash or destination than the current one.
    #[inline(always)]
    pub fn emit_with(&mut self, record: Item<'_, T>, meta: Meta) -> Result<()> {
        self.emit_changing(record, |whole| whole, meta)
    }

    /// Emits a record with one part of the current [`Meta`] changed. That is quicker than copying
    /// the whole, whose fields have just been written one by one.
    #[inline(always)]
    pub(crate) fn emit_changing<V>(
        &mut self,
        record: Item<'_, T>,
        part: impl Fn(&mut Meta) -> &mut V,
        value: V,
    ) -> Result<()> {
        let current = std::mem::replace(part(&mut self.chain.meta), value);
        let result = self.emit(record);
        *part(&mut self.chain.meta) = current;
        result
    }

    /// Promises that no later record has a timestamp up to `time`. One that falls is ignored, and
    /// one that repeats only fires overdue timers.
    pub fn emit_watermark(&mut self, time: i64) -> Result<()> {
        self.prepare_to_emit()?;
        self.forgo_counted_emit();
        if time < i64::MAX {
            self.state.timers.emitted = self.state.timers.emitted.max(time);
        }
        (self.next as &mut dyn Stage).watermark(time, self.chain, self.cx)
    }

    /// Says that this stream has nothing for now and should hold back no watermark, or undoes that.
    /// A source's next record or watermark undoes it too.
    pub fn emit_idle(&mut self, idle: bool) -> Result<()> {
        self.check_open()?;
        if self.is_source {
            self.chain.set_source_idle(idle);
            self.mode = Mode::unsealed(true, self.chain);
        }
        self.forgo_counted_emit();
        (self.next as &mut dyn Stage).idle(idle, self.chain, self.cx)
    }

    /// What travels beside the current record. In a keyed timer it holds the timer's key hash and,
    /// in event time, its time.
    #[inline(always)]
    pub fn meta(&self) -> Meta {
        self.chain.meta
    }

    #[inline(always)]
    fn let_timers_go_first(&mut self) -> Result<()> {
        match self.chain.is_behind_after(self.state.floor) {
            true => {
                (self.next as &mut dyn Stage).catch_up_now(self.state.floor, self.chain, self.cx)
            }
            false => Ok(()),
        }
    }

    /// Comes before anything that may leave a later operator behind, so that the next emit looks.
    #[inline(always)]
    pub(crate) fn forgo_counted_emit(&mut self) {
        match std::mem::take(&mut self.has_counted_emit) {
            true if self.is_source => self.chain.empty_pulls += 1,
            true => self.state.tally.surplus -= 1,
            false => {}
        }
    }

    #[inline(always)]
    fn prepare_to_emit(&mut self) -> Result<()> {
        if self.mode == Mode::Open { Ok(()) } else { self.emit_idle(false) }
    }

    #[inline(always)]
    fn check_open(&self) -> Result<()> {
        #[cold]
        fn sealed() -> Error {
            let text = "an operator cannot emit or yield in snapshot or close, or after finish";
            Error::new(ErrorKind::Closed, text)
        }
        if self.mode == Mode::Sealed { Err(sealed()) } else { Ok(()) }
    }
}

/// For the operators that come with the library.
impl<T: ?Sized + Data> Output<'_, T> {
    /// Runs `body` as if the current record had this meta.
    #[inline(always)]
    pub(crate) fn with_meta<R>(&mut self, meta: Meta, body: impl FnOnce(&mut Self) -> R) -> R {
        let current = std::mem::replace(&mut self.chain.meta, meta);
        let result = body(self);
        self.chain.meta = current;
        result
    }

    /// Lends a copy to a rare path that is not inlined. This output then stays in registers, and the
    /// compiler still knows which operator is next.
    #[inline(always)]
    pub(crate) fn apart<R>(&mut self, rare: impl FnOnce(&mut Output<T>) -> R) -> R {
        let Self { next, state, chain, cx, .. } = self;
        let (mode, has_counted_emit) = (self.mode, self.has_counted_emit);
        let (next, is_source, is_traced) = (&mut **next, self.is_source, self.is_traced);
        let copy =
            &mut Output { next, state, chain, cx, mode, is_source, is_traced, has_counted_emit };
        let result = rare(copy);
        (self.mode, self.has_counted_emit) = (copy.mode, copy.has_counted_emit);
        result
    }

    /// That of the current record, which must have one.
    #[inline(always)]
    pub(crate) fn timestamp(&self) -> Result<i64> {
        match self.chain.meta.timestamp {
            Meta::NO_TIMESTAMP => {
                Err(Error::invalid("a record has no timestamp: give it one with event_time"))
            }
            time => Ok(time),
        }
    }

    /// Passes on a whole run that this operator has been given, if the next one takes runs.
    #[inline(always)]
    pub(crate) fn emit_run(&mut self, run: &mut dyn Run<T>) -> Option<Result<()>> {
        self.next.push_run(run, self.chain, self.cx)
    }

    /// Has `emit` send a record past the later operators, as far as an emit is allowed.
    #[inline(always)]
    pub(crate) fn emit_aside(
        &mut self,
        emit: impl FnOnce(Option<&mut dyn Outputs>, &mut ChainState, &mut Cx) -> Result<()>,
    ) -> Result<()> {
        self.prepare_to_emit()?;
        self.let_timers_go_first()?;
        self.emit_aside_at(self.state.floor, emit)
    }

    /// The same for the operator at `floor`, which is this one or a later one whose output may be bypassed.
    #[inline(always)]
    pub(crate) fn emit_aside_at<R>(
        &mut self,
        floor: u16,
        emit: impl FnOnce(Option<&mut dyn Outputs>, &mut ChainState, &mut Cx) -> Result<R>,
    ) -> Result<R> {
        let next = self.chain.has_outputs.then_some(&mut *self.next as &mut dyn Stage);
        emit(next.and_then(|next| next.outputs()), self.chain, self.cx)
            .map_err(|error| self.chain.record_failure_at(error, floor))
    }

    /// Comes before each of many windows or results in one call, which a watchdog times apart.
    #[inline(always)]
    pub(crate) fn begin_piece(&self) {
        self.chain.begin_piece();
    }

    /// The current record came too late for a window or a join.
    pub(crate) fn count_late(&mut self) {
        self.state.tally.late += 1;
    }

    /// How many have.
    pub(crate) fn late_count(&self) -> u64 {
        self.state.tally.late
    }

    /// Adds a state's number of keys to this operator's metrics.
    pub(crate) fn report_keys(&mut self, keys: std::sync::Arc<Level>) {
        self.state.tally.keys.push(keys);
    }

    pub(crate) fn attention(&mut self) -> &mut Attention {
        &mut self.chain.attention
    }

    /// After the end of input: has the task fire all this operator's event-time timers before its `finish`.
    pub(crate) fn end_event_time(&mut self) {
        self.state.timers.advance(i64::MAX);
        self.chain.fall_behind(self.state.floor);
    }

    /// Fails the task, for this operator's own error.
    pub(crate) fn fail(&mut self, error: Error) {
        self.chain.record_failure_at(error, self.state.floor);
    }

    pub(crate) fn saved_tables(&mut self) -> &mut Tables {
        &mut self.state.saved_tables
    }
}

/// Steering the input.
impl<T: ?Sized + Data> Output<'_, T> {
    /// Gives the chain no more input until [`resume_input`](Self::resume_input), while mail and
    /// timers go on. A source's pause also ends with [`TaskHandle::resume`].
    pub fn pause_input(&mut self) {
        if self.is_source {
            self.chain.pause_source();
        } else if !std::mem::replace(&mut self.state.pauses_input, true) {
            self.chain.add_pause();
        }
    }

    /// Ends this operator's pause, if it has one.
    pub fn resume_input(&mut self) {
        if self.is_source {
            self.chain.resume_source();
        } else if std::mem::take(&mut self.state.pauses_input) {
            self.chain.remove_pause();
        }
    }

    /// Ends the input of a chain that starts with a source, which is not pulled again.
    #[inline]
    pub fn end_input(&mut self) -> Result<()> {
        self.chain.is_cut_off |= !self.is_source;
        self.chain.end_source()
    }
}

/// Keyed timers, which checkpoints include.
impl<T: ?Sized + Data> Output<'_, T> {
    /// Asks for [`Operator::on_timer`] at `time`, for a key whose hash is the current record's.
    /// Returns false if that timer is pending already. The errors are `TooLarge` past
    /// [`MAX_TIMER_KEY`], `OutOfMemory`, and in a keyed operator `InvalidArgument` for a key of
    /// another subtask.
    pub fn register_timer(&mut self, domain: TimeDomain, key: &[u8], time: i64) -> Result<bool> {
        self.register_timer_for(domain, key, self.chain.meta.key_hash, time)
    }

    /// The same for a key with any hash.
    #[inline(always)]
    pub fn register_timer_for(
        &mut self,
        domain: TimeDomain,
        key: &[u8],
        key_hash: i32,
        time: i64,
    ) -> Result<bool> {
        check_key(key).and_then(|()| self.check_timer_owner(key_hash))?;
        if domain == TimeDomain::Processing && self.state.timers.has_time_ended() {
            return Ok(false);
        }
        let registered = self.state.timers.queue(domain).try_register(key, key_hash, time);
        let is_new = registered.inspect_err(|_| self.chain.release_spare_memory())?;
        if domain == TimeDomain::Processing {
            self.state.set_alarm(self.chain, self.cx);
        }
        Ok(is_new)
    }

    /// Takes a timer back. Returns false if it was not pending.
    pub fn delete_timer(&mut self, domain: TimeDomain, key: &[u8], time: i64) -> Result<bool> {
        self.delete_timer_for(domain, key, self.chain.meta.key_hash, time)
    }

    /// The same for a key with any hash.
    pub fn delete_timer_for(
        &mut self,
        domain: TimeDomain,
        key: &[u8],
        key_hash: i32,
        time: i64,
    ) -> Result<bool> {
        check_key(key)
            .and_then(|()| self.check_timer_owner(key_hash))
            .and_then(|()| self.state.timers.queue(domain).try_delete(key, key_hash, time))
    }

    /// The highest watermark that has reached this operator, before a restore too if it has a name.
    pub fn watermark(&self) -> i64 {
        self.state.timers.watermark
    }

    /// Milliseconds since 1970. It follows the calendar, but never goes back.
    pub fn processing_time(&self) -> i64 {
        self.chain.calendar.now(self.cx.clock())
    }
}

/// Mail. `O` is the type of the operator that this output belongs to.
impl<T: ?Sized + Data> Output<'_, T> {
    /// A handle that posts mail to this operator.
    pub fn sender<O: Operator<Out = T>>(&self) -> OperatorSender<O> {
        OperatorSender::new(self.cx.sender().with_floor(self.floor()))
    }

    /// Registers a callback that any thread can raise, however full the mailbox is.
    pub fn signal<O: Operator<Out = T>, R: Outcome>(
        &mut self,
        callback: impl FnMut(&mut O, &mut Output<T>) -> R + Send + 'static,
    ) -> Signal {
        self.cx.signal(self.state.floor, addressed(self.state.floor, callback))
    }

    /// As [`signal`](Self::signal), but gives `Closed` or `OutOfMemory` if it could not.
    pub fn try_signal<O: Operator<Out = T>, R: Outcome>(
        &mut self,
        callback: impl FnMut(&mut O, &mut Output<T>) -> R + Send + 'static,
    ) -> Result<Signal> {
        self.cx.try_signal(self.state.floor, addressed(self.state.floor, callback))
    }

    /// As [`Context::when`](crate::mailbox::Context::when), for this operator. A checkpoint and the
    /// end of input wait for it only if [`Operator::is_settled`] says so.
    pub fn when<O: Operator<Out = T>, F: Future + Send + 'static, R: Outcome>(
        &mut self,
        future: F,
        then: impl FnOnce(&mut O, &mut Output<T>, F::Output) -> R + Send + 'static,
    ) -> Result<Signal> {
        let floor = self.state.floor;
        self.cx.when_at(floor, future, move |scope, cx, output| {
            scope.enter(cx, floor, |operator, out| then(operator, out, output))
        })
    }

    /// As [`Context::watch`](crate::mailbox::Context::watch), for this operator.
    ///
    /// A source that has read its descriptor dry watches it and pauses its input. The callback ends
    /// the watch and resumes the input, so the source reads only when the chain has room.
    pub fn watch<O: Operator<Out = T>, R: Outcome>(
        &mut self,
        descriptor: impl Watchable,
        readiness: Readiness,
        callback: impl FnMut(&mut O, &mut Output<T>) -> R + Send + 'static,
    ) -> Result<()> {
        let (floor, fd) = (self.state.floor, watched(descriptor));
        self.cx.watch_at(floor, fd, readiness, addressed(floor, callback))
    }

    /// Ends a watch, and says whether there was one.
    pub fn unwatch(&mut self, descriptor: impl Watchable, readiness: Readiness) -> bool {
        self.cx.unwatch(descriptor, readiness)
    }

    /// Sets a mailbox timer at this operator's floor. Checkpoints do not include it.
    pub fn schedule<O: Operator<Out = T>, R: Outcome>(
        &mut self,
        timer: Timer,
        callback: impl FnMut(&mut O, &mut Output<T>) -> R + Send + 'static,
    ) -> Result<TimerId> {
        self.cx.schedule(timer.floor(self.state.floor), addressed(self.state.floor, callback))
    }

    /// Cancels a timer from [`schedule`](Self::schedule). Returns false if it was not pending.
    pub fn cancel_timer(&mut self, timer: TimerId) -> bool {
        self.cx.cancel_timer(timer)
    }

    /// Runs one mail, signal or timer of this operator or a later one, if any is waiting.
    pub fn try_yield<O: Operator<Out = T>>(&mut self, operator: &mut O) -> Result<bool> {
        self.lend(operator, |scope, cx, floor| cx.try_yield(scope, floor))
    }

    /// The same, but waits for one. A cancel ends the wait with `Closed`, and under a host's `step`
    /// the answer is `WouldBlock`. Skipped mail can fill its class, so await a signal.
    pub fn yield_now<O: Operator<Out = T>>(&mut self, operator: &mut O) -> Result<()> {
        if self.chain.is_behind_after(self.state.floor) {
            // What it waits for may be waiting for those timers.
            return self.check_open().and_then(|()| self.let_timers_go_first());
        }
        self.lend(operator, |scope, cx, floor| match cx.try_yield(scope, floor)? {
            true => Ok(()),
            false => scope.wait_for_work(floor, cx),
        })
    }

    fn lend<O: Operator, R>(
        &mut self,
        operator: &mut O,
        body: impl FnOnce(&mut Scope<'_>, &mut Cx, u16) -> Result<R>,
    ) -> Result<R> {
        self.check_open()?;
        self.forgo_counted_emit();
        let floor = self.state.floor;
        let yielder = Some((operator as _, &mut *self.state));
        let scope = &mut Scope { chain: self.chain, yielder, rest: self.next, is_whole: false };
        let outcome = body(scope, self.cx, floor);
        self.mode = Mode::unsealed(self.is_source, self.chain);
        outcome
    }

    /// As [`WorkSlice::ends_here`].
    pub(crate) fn ends_slice(&mut self, slice: &mut WorkSlice) -> bool {
        slice.ends_here(self.cx)
    }

    /// Whether an emit would have to wait, or be the cause of a wait further down.
    #[inline(always)]
    pub(crate) fn is_backed_up(&mut self) -> bool {
        self.state.must_wait(self.next, self.chain)
    }

    /// As [`Context::can_wait`](crate::mailbox::Context::can_wait).
    pub(crate) fn can_wait(&self) -> bool {
        self.cx.can_wait()
    }

    /// Raises `signal` once that is over.
    pub(crate) fn await_room(&mut self, signal: Signal) {
        self.state.awaits_room = Some(signal);
        self.chain.add_waiting_emitter();
    }
}

/// For a host whose operators hand records to each other by themselves, as those written in C do.
impl<T: ?Sized + Data> Output<'_, T> {
    /// Whether an emit would do nothing but call the next operator.
    #[inline(always)]
    pub(crate) fn may_be_bypassed(&self) -> bool {
        self.mode == Mode::Open && !self.is_traced && !self.chain.is_behind_after(self.state.floor)
    }

    /// As [`ChainState::is_behind_after`].
    #[inline(always)]
    pub(crate) fn is_behind_after(&self, floor: u16) -> bool {
        self.chain.is_behind_after(floor)
    }

    pub(crate) fn next_stage(&mut self) -> &mut (dyn Push<T> + 'static) {
        self.next
    }

    /// Hands a record to a later stage, for an operator whose output may be bypassed.
    #[inline(always)]
    pub(crate) fn push_to(&mut self, stage: &mut dyn Push<T>, record: Item<'_, T>) -> Result<()> {
        stage.push_as(false, record, self.chain, self.cx)
    }

    /// Counts a record that the host has put in the chain's outputs.
    #[inline(always)]
    pub(crate) fn count_record_out(&mut self) {
        self.chain.records_out += 1;
    }

    /// The host puts the old one back before its operator returns.
    #[inline(always)]
    pub(crate) fn set_meta(&mut self, meta: Meta) {
        self.chain.meta = meta;
    }

    /// Fails the task with an error that the operator at `floor` has returned, as an emit would.
    pub(crate) fn record_failure_at(&mut self, error: Error, floor: u16) -> Error {
        self.chain.record_failure_at(error, floor)
    }

    pub(crate) fn operator_state(&mut self) -> &mut OperatorState {
        self.state
    }

    /// Runs `body` as a later operator, whose state and next stage the host has kept.
    #[inline(always)]
    pub(crate) fn as_later<R>(
        &mut self,
        state: &mut OperatorState,
        next: &mut dyn Push<T>,
        body: impl FnOnce(&mut Output<T>) -> R,
    ) -> R {
        // A record that this operator may emit passes later ones that have finished.
        let mode =
            if self.mode == Mode::Sealed && state.finished { Mode::Sealed } else { Mode::Open };
        let (is_source, is_traced, has_counted_emit) = (false, self.chain.is_traced(), false);
        let Self { chain, cx, .. } = self;
        body(&mut Output { next, state, chain, cx, mode, is_source, is_traced, has_counted_emit })
    }

    /// Whether something has happened that the task must see before the next record.
    #[inline(always)]
    pub fn is_interrupted(&self) -> bool {
        self.chain.is_interrupted()
    }

    /// Where that is kept, for a loop that calls C.
    #[inline(always)]
    pub(crate) fn interruption(&self) -> *const bool {
        self.chain.interruption()
    }

    /// Counts records that the host has handed on in this operator's name.
    #[inline(always)]
    pub(crate) fn count_emits(&mut self, records: u64) {
        match self.is_source {
            true => self.chain.records_in += records,
            false => self.state.tally.surplus += records as i64,
        }
    }
}

/// The task.
impl<T: ?Sized + Data> Output<'_, T> {
    /// This operator's position in the chain, counted from 1: the floor of its mail and yields.
    pub fn floor(&self) -> u16 {
        self.state.floor
    }

    /// Which of the chain's parallel copies this is.
    pub fn subtask(&self) -> Subtask {
        self.chain.subtask
    }

    /// The handle that other threads use.
    pub fn task(&self) -> &TaskHandle {
        &self.chain.handle
    }

    /// The time on the mailbox's clock.
    pub fn now(&self) -> std::time::Duration {
        self.cx.now()
    }
}

#[inline(always)]
fn check_key(key: &[u8]) -> Result<()> {
    #[cold]
    fn too_large(size: usize) -> Error {
        let text = format!("a timer's key has {size} bytes, but the most is {MAX_TIMER_KEY}");
        Error::new(ErrorKind::TooLarge, text)
    }
    if key.len() <= MAX_TIMER_KEY { Ok(()) } else { Err(too_large(key.len())) }
}

fn addressed<O: Operator, R: Outcome>(
    floor: u16,
    mut callback: impl FnMut(&mut O, &mut Output<O::Out>) -> R + Send + 'static,
) -> impl FnMut(&mut Scope<'_>, &mut Cx) -> Result<()> + Send + 'static {
    move |scope, cx| scope.enter(cx, floor, &mut callback)
}
