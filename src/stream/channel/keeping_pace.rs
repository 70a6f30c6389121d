//! Pauses the input of a source task while its watermark is too far ahead of the other sources'.

use crate::mailbox::Signal;
use crate::stream::chain::ChainState;
use crate::stream::record::Mark;
use crate::stream::time::drift::Drift;

pub struct KeepingPace {
    drift: Drift,
    /// Known once the task has been opened.
    caught_up: Option<Signal>,
    watermark: i64,
    is_idle: bool,
    is_waived: bool,
    is_paused: bool,
}

impl KeepingPace {
    pub fn new(drift: Drift) -> Self {
        Self {
            drift,
            caught_up: None,
            watermark: i64::MIN,
            is_idle: false,
            is_waived: false,
            is_paused: false,
        }
    }

    /// Names a signal on which the task calls [`retry`](Self::retry).
    pub fn open(&mut self, caught_up: &Signal) {
        self.caught_up = Some(caught_up.clone());
    }

    /// The task sends this mark.
    pub fn follow(&mut self, mark: Mark, chain: &mut ChainState) {
        match mark {
            Mark::Watermark(time) => self.watermark = self.watermark.max(time),
            Mark::End => self.watermark = i64::MAX,
            Mark::Idle(idle) => self.is_idle = idle,
            Mark::Barrier(_) => return,
        }
        self.report(chain);
    }

    pub fn retry(&mut self, chain: &mut ChainState) {
        if self.is_paused {
            self.report(chain);
        }
    }

    pub fn waive(&mut self, is_waived: bool, chain: &mut ChainState) {
        self.is_waived = is_waived;
        self.report(chain);
    }

    fn report(&mut self, chain: &mut ChainState) {
        let watermark = (!self.is_idle && self.watermark < i64::MAX).then_some(self.watermark);
        let caught_up = self.caught_up.as_ref().expect("it has been opened");
        let is_ahead = self.drift.report(watermark, caught_up) && !self.is_waived;
        match (std::mem::replace(&mut self.is_paused, is_ahead), is_ahead) {
            (false, true) => chain.add_pause(),
            (true, false) => chain.remove_pause(),
            _ => {}
        }
    }
}
