//! The default action of a stream task: one bounded piece of whatever it has to do next.

use std::collections::BTreeMap;
use std::time::Duration;

use super::checkpoint::{CheckpointProgress, Coordinator};
use super::last_call::LastCall;
use super::quota::Quota;
use super::settling::Settling;
use super::source::PollSource;
use crate::mailbox::{Admission, Catching, Deferral, Excluded, Reach, Timer};
use crate::stream::chain::operator_ref::Call;
use crate::stream::chain::{Cx, Polled, Scope};
use crate::stream::channel::InputGate;
use crate::stream::checkpoint::{BarrierLog, Snapshot};
use crate::stream::control::Request;
use crate::stream::record::Mark;
use crate::stream::time::attention::InputTurn;
use crate::stream::time::calendar::Calendar;
use crate::{Error, Result};

/// How often a task that is held up looks whether its readers stand still.
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum TaskPhase {
    Reading,
    /// The input has ended. The mail that has been accepted runs, and no more is.
    LastMail,
    /// The last watermark is out. The operator at this floor is the next to finish, and may have heard
    /// of the end.
    Finishing {
        floor: u16,
        has_heard: bool,
    },
    /// All have finished. The task stays until its outputs are sent and it is released.
    Finished,
    /// The checkpoint that suspends the job is confirmed. The task goes, and nothing more finishes.
    Suspended,
}

impl TaskPhase {
    /// Whether the task ends well if it ends now.
    pub fn is_last(self) -> bool {
        matches!(self, Self::Finished | Self::Suspended)
    }
}

/// A task's part in a job.
pub struct JobLink {
    pub name: String,
    pub coordinator: Box<dyn Coordinator>,
    pub barriers: std::sync::Arc<BarrierLog>,
    pub flush_delay: Duration,
}

pub struct Driver {
    /// The input is the source if there is one, and otherwise the gate.
    source: Option<PollSource>,
    pub gate: InputGate,
    pub job: Option<JobLink>,
    pub phase: TaskPhase,
    pub checkpoints: CheckpointProgress,
    /// Whether the task may go once it has finished.
    pub released: bool,
    pub settling: Settling,
    pub last_call: LastCall,
    /// What the present action has done about the input.
    turn: InputTurn,
    quota: Quota,
    last_flush: Duration,
    next_look_at_readers: Duration,
}

impl Driver {
    pub fn new(source: Option<PollSource>, gate: InputGate) -> Self {
        Self {
            source,
            gate,
            job: None,
            phase: TaskPhase::Reading,
            released: true,
            checkpoints: CheckpointProgress::default(),
            settling: Settling::default(),
            last_call: LastCall::new(),
            turn: InputTurn::Missed,
            quota: Quota::new(),
            last_flush: Duration::ZERO,
            next_look_at_readers: Duration::ZERO,
        }
    }

    pub fn open(
        &mut self,
        saved: BTreeMap<String, Snapshot>,
        scope: &mut Scope<'_>,
        cx: &mut Cx,
    ) -> Result<()> {
        if self.job.is_none() && scope.rest.outputs().is_some() {
            return Err(Error::invalid("a chain that has outputs runs only in a job"));
        }
        self.gate.open(&scope.chain.handle);
        if let Some(outputs) = scope.rest.outputs() {
            // At the highest floor, it runs in every yield too.
            outputs.open(
                &cx.signal(u16::MAX, |scope: &mut Scope<'_>, cx: &mut Cx| scope.use_new_room(cx)),
            );
        }
        scope.chain.set_memory_aside()?;
        scope.chain.calendar = Calendar::new(cx.clock());
        scope.open(saved, &mut self.gate, cx)
    }

    /// Makes progress if it can, and otherwise flushes and suspends itself. Whatever could end that
    /// wait resumes it: mail, a request, or the other end of a channel.
    pub fn act(&mut self, scope: &mut Scope<'_>, cx: &mut Cx) -> Result<()> {
        self.serve_requests(scope, cx)?;
        (self.turn, scope.chain.may_overdraw) = (InputTurn::Missed, false);
        let was_full = scope.chain.is_output_full();
        let progressed = self.advance(scope, cx)?;
        scope.chain.check()?;
        if progressed {
            self.flush_if_late(scope, cx);
        } else {
            if was_full {
                self.look_at_readers(scope, cx);
            }
            scope.flush();
            if scope.chain.is_output_full() == was_full {
                cx.suspend();
            }
        }
        scope.rest.publish_meters(scope.chain);
        scope.chain.meter.paused.set_running(!progressed && scope.chain.is_paused());
        if scope.chain.attention.is_needed {
            scope.chain.attention.note(self.turn, cx.now());
        }
        scope.wake_emitters(cx);
        self.defer_work(scope, cx)
    }

    /// Keeps out, or leaves to wait, what would get in the way of the next action.
    fn defer_work(&mut self, scope: &mut Scope<'_>, cx: &mut Cx) -> Result<()> {
        if self.checkpoints.is_halted() {
            let floor = self.checkpoints.first_saving(scope).unwrap_or(u16::MAX);
            cx.defer(Deferral { floor, reach: Reach::Timers });
            return Ok(());
        } else if self.phase != TaskPhase::Reading {
            scope.chain.cut_ins = 0;
        }
        let is_waiting = self.is_checkpoint_due()
            || matches!(self.phase, TaskPhase::Finishing { .. })
            || scope.chain.is_behind_after(0) && scope.chain.is_paused();
        self.settling.defer_work(is_waiting, scope, cx)
    }

    /// Returns whether it did anything.
    pub fn advance(&mut self, scope: &mut Scope<'_>, cx: &mut Cx) -> Result<bool> {
        if self.phase == TaskPhase::Suspended {
            cx.finish();
            return Ok(true);
        } else if self.is_checkpoint_due() {
            return self.try_join_checkpoint(scope, cx);
        } else if self.checkpoints.is_halted() || self.checkpoints.is_short_of_memory(scope.chain) {
            return Ok(false);
        }
        let fired = scope.rest.catch_up_a_slice(0, false, scope.chain, cx)?;
        if self.phase != TaskPhase::Reading
            && let Some(has_moved) = self.take_last_mail(scope, cx)?
        {
            return Ok(fired || has_moved);
        }
        let moved = match self.phase {
            TaskPhase::Reading if self.checkpoints.backlog > 0 => self.read_backlog(scope, cx)?,
            TaskPhase::Reading => self.read(scope, cx)?,
            TaskPhase::LastMail => {
                self.phase = TaskPhase::Finishing { floor: 1, has_heard: false };
                scope.rest.watermark(i64::MAX, scope.chain, cx)?;
                true
            }
            TaskPhase::Finishing { floor, has_heard } => {
                self.finish(floor, has_heard, scope, cx)?
            }
            TaskPhase::Finished if self.released && !scope.chain.is_output_full() => {
                cx.finish();
                true
            }
            TaskPhase::Finished | TaskPhase::Suspended => {
                self.gate.reads_channels() && self.read(scope, cx)?
            }
        };
        Ok(fired || moved)
    }

    /// Runs some of the mail that must be in the result, and says whether it could. Gives `None` once
    /// there is no more.
    ///
    /// An operator that has work in flight may need mail to complete it, so its own is still accepted. So is
    /// that of one whose last timers are firing.
    pub(super) fn take_last_mail(
        &mut self,
        scope: &mut Scope<'_>,
        cx: &mut Cx,
    ) -> Result<Option<bool>> {
        let is_finishing = matches!(self.phase, TaskPhase::Finishing { .. });
        let firing = scope.rest.behind().filter(|_| is_finishing).map(|floors| floors.0);
        let floor = scope.first_unsettled().into_iter().chain(firing).min().unwrap_or(u16::MAX);
        let excluded =
            if self.phase == TaskPhase::Finished { Excluded::IsRefused } else { Excluded::Waits };
        let admission = Admission { floor, excluded };
        Ok(match self.last_call.advance(admission, scope, cx)? {
            Catching::Done => None,
            catching => Some(catching == Catching::Ran),
        })
    }

    /// For a direct call: fires the timers that are due, as far as their output has somewhere to go.
    #[inline]
    pub fn fire_all_timers(scope: &mut Scope<'_>, cx: &mut Cx) -> Result<()> {
        while scope.chain.is_behind_after(0)
            && scope.rest.catch_up_a_slice(0, false, scope.chain, cx)?
        {
            scope.wake_emitters(cx);
            cx.check_open()?;
        }
        Ok(())
    }

    fn read(&mut self, scope: &mut Scope<'_>, cx: &mut Cx) -> Result<bool> {
        scope.chain.begin_reading()?;
        let is_free = !scope.chain.is_held() && !scope.chain.is_behind_after(0);
        let (start, before, mut done) = (cx.now(), scope.chain.records_in, 0);
        let mut is_dry = false;
        while let run @ 1.. = self.quota.next_run(done, scope.chain.is_on_loan()) {
            let poll = |chain: &mut _, run| match self.source {
                Some(poll) => poll(run, scope.rest, chain, cx),
                None => self.gate.poll(run, scope.rest, chain, cx),
            };
            match scope.chain.sampling(start, run, poll)? {
                Polled::Read(count) => done += count,
                Polled::Nothing => {
                    is_dry = !self.gate.alignment.has_begun();
                    break;
                }
                Polled::Barrier(id) => {
                    self.checkpoints.barrier_aligned(id);
                    return Ok(true);
                }
                Polled::End => {
                    self.end_input();
                    return Ok(true);
                }
            }
            let is_short_of_memory = self.checkpoints.is_short_of_memory(scope.chain);
            if scope.chain.is_interrupted() || cx.has_mail() || is_short_of_memory {
                break;
            }
            // Records may turn slow at any time. The clock is left alone if nothing depends on it.
            let is_timed = self.job.is_some() || cx.is_pressed_for_time();
            if is_timed && Quota::is_overrun(cx.now().saturating_sub(start)) {
                break;
            }
        }
        let took = if done > 0 { cx.now().saturating_sub(start) } else { Duration::ZERO };
        if done > 0 {
            self.quota.observe(done, took);
        }
        if is_free {
            is_dry |= scope.chain.has_source() && scope.chain.records_in == before;
            (self.turn, scope.chain.cut_ins) =
                (if is_dry { InputTurn::Dry } else { InputTurn::Busy(took) }, 0);
        }
        Ok(done > 0)
    }

    /// Reads, and counts that against the inlet's backlog.
    #[cold]
    fn read_backlog(&mut self, scope: &mut Scope<'_>, cx: &mut Cx) -> Result<bool> {
        let before = scope.chain.records_in;
        // The other sources halt, so this one cannot wait for their watermarks.
        scope.waive_drift(true);
        let moved = self.read(scope, cx)?;
        let backlog = &mut self.checkpoints.backlog;
        if moved {
            *backlog = backlog.saturating_sub((scope.chain.records_in - before).max(1));
        } else if scope.chain.may_read() || self.gate.backlog() == 0 {
            *backlog = 0;
        }
        scope.waive_drift(false);
        Ok(moved || *backlog == 0)
    }

    pub fn end_input(&mut self) {
        if self.phase == TaskPhase::Reading {
            self.phase = TaskPhase::LastMail;
        }
    }

    /// `end_input` and then `finish` for each operator in turn, each when nothing else is left to do.
    fn finish(
        &mut self,
        floor: u16,
        has_heard: bool,
        scope: &mut Scope<'_>,
        cx: &mut Cx,
    ) -> Result<bool> {
        if scope.chain.is_behind_after(0) || scope.chain.is_output_full() || !scope.is_settled() {
            return Ok(false);
        }
        if scope.floors().contains(&floor) {
            let (mut operator, chain) = scope.at(floor);
            if !has_heard {
                operator.call(Call::EndInput, chain, cx)?;
            }
            self.phase = TaskPhase::Finishing { floor, has_heard: true };
            if !chain.is_behind_after(0) {
                operator.call(Call::Finish, chain, cx)?;
                operator.state.finished = true;
                self.phase = TaskPhase::Finishing { floor: floor + 1, has_heard: false };
            }
        } else {
            scope.announce(Mark::End)?;
            self.phase = TaskPhase::Finished;
            self.job.iter().for_each(|job| job.coordinator.task_finished());
        }
        Ok(true)
    }

    /// Sees to it that a reader which stands still gets its whole channel in the end.
    fn look_at_readers(&mut self, scope: &mut Scope<'_>, cx: &mut Cx) {
        let now = cx.now();
        if scope.rest.outputs().is_some_and(|outputs| outputs.look_at_readers(now, scope.chain))
            && now >= self.next_look_at_readers
        {
            let next = now.saturating_add(BETWEEN_LOOKS);
            if cx.resume_on(Timer::at(next)).is_ok() {
                self.next_look_at_readers = next;
            }
        }
    }

    fn flush_if_late(&mut self, scope: &mut Scope<'_>, cx: &Cx) {
        scope.chain.publish_counters();
        let Some(job) = &self.job else { return };
        let now = cx.now();
        if now.saturating_sub(self.last_flush) >= job.flush_delay {
            self.last_flush = now;
            scope.flush();
        }
    }

    pub fn serve_requests(&mut self, scope: &mut Scope<'_>, cx: &mut Cx) -> Result<()> {
        let requests = scope.chain.handle.take_requests();
        if Request::ResumeSource.is_in(requests) {
            scope.chain.resume_source();
        }
        if Request::Stop.is_in(requests) {
            match self.source {
                Some(_) => scope.chain.end_source()?,
                None => self.gate.stop(),
            }
        }
        if Request::Checkpoints.is_in(requests) { self.follow_status(scope, cx) } else { Ok(()) }
    }
}
