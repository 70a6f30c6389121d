//! What all the operators of one task share, and the flags that say whether it may read.
//!
//! A loop over records tests one flag only, `interrupted`. Every transition here that stops the
//! input sets that flag, and [`ChainState::begin_reading`] alone clears it.

use std::any::Any;
use std::sync::Arc;

use super::meters::ChainMeter;
use super::outside::{FirstClock, GoodEnd};
use super::stage::Stage;
use super::tracer::Tracer;
use crate::stream::control::TaskHandle;
use crate::stream::lendable::Loans;
use crate::stream::memory::{HEADROOM, try_with_capacity};
use crate::stream::record::{Meta, Subtask};
use crate::stream::time::attention::Attention;
use crate::stream::time::calendar::Calendar;
use crate::{Error, ErrorKind, Result};

/// Each has the name of its side output.
pub type SideSinks = Vec<(String, Box<dyn Any + Send>)>;

pub struct ChainState {
    /// What travels beside the record being processed.
    pub meta: Meta,
    /// The position of the last record from an inlet.
    pub position: Option<u64>,
    pub records_in: u64,
    /// The pulls of the present run for which the source emitted nothing.
    pub empty_pulls: u64,
    pub records_out: u64,
    pub(crate) meter: Arc<ChainMeter>,
    pub(super) tracer: Tracer,
    pub subtask: Subtask,
    pub handle: TaskHandle,
    pub side_sinks: SideSinks,
    /// Whether the chain ends in outputs.
    pub(super) has_outputs: bool,
    pub loans: Arc<Loans>,
    pub attention: Attention,
    pub(super) first_clock: FirstClock,
    pub good_end: Option<GoodEnd>,
    /// How often an output has filled or an operator has paused the input.
    pub(super) holds: u64,
    /// How many of those came from mail or timers, since the input last had a turn.
    pub cut_ins: u32,
    /// Until the next default action, an emit may pass the overdraft: it follows timers that could not wait.
    pub may_overdraw: bool,
    /// The task has saved its state for a suspension, so no keyed timer may fire.
    pub is_halted: bool,
    /// The task must look at the other flags before it takes another record.
    interrupted: bool,
    /// An output has a buffer that is due, and no room for it.
    output_full: bool,
    /// How many operators pause the input, not counting a source.
    pauses: usize,
    /// No operator after this floor is behind with its timers. With 0, none is.
    behind: u16,
    source: Source,
    /// A later operator has ended the input, so a source cannot take that back.
    pub(super) is_cut_off: bool,
    /// The source has said that it is idle, and has sent nothing since.
    source_idle: bool,
    /// Some operator may be waiting to emit until the rest of the chain can take more.
    has_waiting_emitters: bool,
    pub calendar: Calendar,
    failure: Option<Error>,
    /// Set aside so that the task can still report and clean up once memory has run out.
    spare_memory: Vec<u8>,
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum Source {
    /// The chain starts with an inlet or with channels.
    Absent,
    Running,
    Paused,
    Ended,
}

/// Questions.
impl ChainState {
    #[inline(always)]
    pub fn is_interrupted(&self) -> bool {
        self.interrupted
    }

    /// Where that is kept.
    #[inline(always)]
    pub(super) fn interruption(&self) -> *const bool {
        &raw const self.interrupted
    }

    pub fn is_output_full(&self) -> bool {
        self.output_full
    }

    /// Whether an operator other than a source pauses the input.
    pub fn is_paused(&self) -> bool {
        self.pauses > 0
    }

    /// Whether a full output or an operator holds the input back.
    pub fn is_held(&self) -> bool {
        self.output_full || self.is_paused()
    }

    /// Whether the chain can take another record.
    pub fn may_read(&self) -> bool {
        let source_stopped = matches!(self.source, Source::Paused | Source::Ended);
        !(self.is_held() || self.is_behind_after(0) || source_stopped)
    }

    /// Whether an operator after `floor` may have timers that are due.
    #[inline(always)]
    pub fn is_behind_after(&self, floor: u16) -> bool {
        self.behind > floor
    }

    #[inline]
    pub fn has_source(&self) -> bool {
        self.source != Source::Absent
    }

    #[inline]
    pub fn is_source_idle(&self) -> bool {
        self.source_idle
    }

    pub fn is_on_loan(&self) -> bool {
        Arc::strong_count(&self.loans) > 1
    }

    pub fn has_source_ended(&self) -> bool {
        self.source == Source::Ended
    }
}

/// Transitions.
impl ChainState {
    /// The task has seen whatever interrupted it, and is about to read again if it may.
    pub fn begin_reading(&mut self) -> Result<()> {
        self.check()?;
        self.interrupted = !self.may_read();
        Ok(())
    }

    pub fn set_output_full(&mut self, full: bool) {
        if full != self.output_full {
            self.output_full = full;
            self.interrupted |= full;
            self.holds += u64::from(full);
            self.handle.back_pressure().set_running(full);
        }
    }

    /// One more operator pauses the input.
    pub fn add_pause(&mut self) {
        (self.pauses, self.holds, self.interrupted) = (self.pauses + 1, self.holds + 1, true);
    }

    pub fn remove_pause(&mut self) {
        self.pauses -= 1;
    }

    pub fn pause_source(&mut self) {
        if self.source == Source::Running {
            self.source = Source::Paused;
            self.interrupted = true;
        }
    }

    pub fn resume_source(&mut self) {
        if self.source == Source::Paused {
            self.source = Source::Running;
        }
    }

    #[inline]
    pub fn end_source(&mut self) -> Result<()> {
        if !self.has_source() {
            return Err(Error::new(ErrorKind::WrongState, "the chain has no source to end"));
        }
        (self.source, self.interrupted) = (Source::Ended, true);
        Ok(())
    }

    /// Has the source run again, and says whether it had paused, and whether it had ended.
    pub fn restart_source(&mut self) -> (bool, bool) {
        if self.is_cut_off {
            return (false, false);
        }
        let was = std::mem::replace(&mut self.source, Source::Running);
        (was == Source::Paused, was == Source::Ended)
    }

    /// The loop that pulls an active source never looks at this, so going idle interrupts it.
    pub fn set_source_idle(&mut self, idle: bool) {
        self.source_idle = idle;
        self.interrupted |= idle;
    }

    pub fn add_waiting_emitter(&mut self) {
        self.has_waiting_emitters = true;
    }

    /// Returns whether there may be any. The caller adds those that go on waiting again.
    #[must_use]
    pub fn take_waiting_emitters(&mut self) -> bool {
        std::mem::take(&mut self.has_waiting_emitters)
    }

    /// The operator at `floor` has left timers that are due for later.
    pub fn fall_behind(&mut self, floor: u16) {
        (self.behind, self.interrupted) = (self.behind.max(floor), true);
    }

    /// No operator after `floor` is behind.
    pub fn catch_up_after(&mut self, floor: u16) {
        self.behind = self.behind.min(floor);
    }

    /// Keeps the first failure, so that an operator that ignores it cannot lose records unseen.
    /// "Would block" is no failure: the caller may try again.
    #[cold]
    pub fn record_failure(&mut self, error: Error) -> Error {
        if error.kind() == ErrorKind::WouldBlock {
            return error;
        }
        self.interrupted = true;
        self.release_spare_memory();
        self.failure.get_or_insert(error).clone()
    }
}

impl ChainState {
    pub fn new(handle: TaskHandle, has_source: bool, stages: &mut dyn Stage) -> Self {
        Self {
            loans: Loans::new(handle.control().clone()),
            attention: Attention::default(),
            first_clock: FirstClock::default(),
            good_end: None,
            holds: 0,
            cut_ins: 0,
            may_overdraw: false,
            is_halted: false,
            meta: Meta::NONE,
            position: None,
            records_in: 0,
            empty_pulls: 0,
            records_out: 0,
            meter: ChainMeter::new(stages, has_source, &handle),
            tracer: Tracer::default(),
            subtask: Subtask::default(),
            handle,
            side_sinks: Vec::new(),
            has_outputs: stages.outputs().is_some(),
            interrupted: false,
            output_full: false,
            pauses: 0,
            behind: 0,
            source: if has_source { Source::Running } else { Source::Absent },
            is_cut_off: false,
            source_idle: false,
            has_waiting_emitters: false,
            calendar: Calendar::default(),
            failure: None,
            spare_memory: Vec::new(),
        }
    }

    /// The first failure, if there has been one.
    pub fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Called on the task's thread, as an allocator may keep each thread's memory apart.
    pub fn set_memory_aside(&mut self) -> Result<()> {
        try_with_capacity(HEADROOM).map(|block| self.spare_memory = block)
    }

    pub fn release_spare_memory(&mut self) {
        self.spare_memory = Vec::new();
    }

    pub fn publish_counters(&self) {
        self.handle.set_records(self.records_in, self.records_out);
    }
}
