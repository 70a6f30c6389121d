//! What all the operators of one task share.

use std::time::{Duration, SystemTime};

use super::Cx;
use crate::stream::{Meta, Subtask, TaskHandle};
use crate::{Error, ErrorKind, Result};

pub struct ChainState {
    /// That of the record being processed.
    pub meta: Meta,
    /// The one flag that record loops test. Whoever gives [`may_read`](Self::may_read) a reason
    /// to say no sets it, and the default action clears it.
    pub interrupted: bool,
    /// An output has a buffer that is due and no room for it.
    pub blocked: bool,
    /// How many operators pause the input, a source aside.
    pub pauses: usize,
    pub source_paused: bool,
    /// Some operator has a watermark whose timers have not all fired.
    pub timers_deferred: bool,
    /// The input has gone idle, which the chain hears after that watermark.
    pub idle_deferred: bool,
    /// Whether a source may end the input, and whether it has.
    pub has_source: bool,
    pub source_ended: bool,
    /// The position of the last record from an inlet.
    pub position: Option<u64>,
    pub records_in: u64,
    pub records_out: u64,
    pub subtask: Subtask,
    pub handle: TaskHandle,
    /// The time since 1970 at which the mailbox's clock read zero.
    epoch: Duration,
    failure: Option<Error>,
}

impl ChainState {
    pub fn new(handle: TaskHandle, has_source: bool) -> Self {
        Self {
            meta: Meta::NONE,
            interrupted: false,
            blocked: false,
            pauses: 0,
            source_paused: false,
            timers_deferred: false,
            idle_deferred: false,
            has_source,
            source_ended: false,
            position: None,
            records_in: 0,
            records_out: 0,
            subtask: Subtask::default(),
            handle,
            epoch: Duration::ZERO,
            failure: None,
        }
    }

    /// Whether a full output or an operator holds the input back.
    pub fn is_held(&self) -> bool {
        self.blocked || self.pauses > 0
    }

    /// Whether the chain can take another record.
    pub fn may_read(&self) -> bool {
        let source_stopped = self.source_paused || self.source_ended;
        !(self.is_held() || self.timers_deferred || source_stopped)
    }

    pub fn set_blocked(&mut self, blocked: bool) {
        if blocked != self.blocked {
            self.blocked = blocked;
            self.interrupted |= blocked;
            self.handle.set_back_pressured(blocked);
        }
    }

    /// Keeps the first failure, so that an operator that ignores it cannot lose records unseen.
    /// "Would block" is an answer, after which the caller may try again.
    #[cold]
    pub fn record_failure(&mut self, error: Error) -> Error {
        if error.kind() == ErrorKind::WouldBlock {
            return error;
        }
        self.interrupted = true;
        self.failure.get_or_insert(error).clone()
    }

    pub fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    pub fn publish_counters(&self) {
        self.handle.set_records(self.records_in, self.records_out);
    }

    /// Ties processing time to the calendar, from which point it follows the mailbox's clock.
    pub fn start_clock(&mut self, cx: &Cx) {
        let calendar = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.epoch = calendar.saturating_sub(cx.now());
    }

    pub fn processing_time(&self, cx: &Cx) -> i64 {
        self.epoch.saturating_add(cx.now()).as_millis().try_into().unwrap_or(i64::MAX)
    }
}
