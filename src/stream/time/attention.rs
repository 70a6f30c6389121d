//! The clock of idleness, which runs only while a task would have read its input had there been any.

use std::time::Duration;

use crate::mailbox::Signal;

/// What one default action did about the input.
#[derive(Clone, Copy)]
pub enum InputTurn {
    /// The chain could not read, or had something else to do.
    Missed,
    /// It read for this long, and there may be more.
    Busy(Duration),
    /// It read all that there was.
    Dry,
}

#[derive(Default)]
pub struct Attention {
    /// Whether any operator goes by it.
    pub is_needed: bool,
    /// Up to this reading, nothing was waiting that has not been read since.
    certain: Duration,
    /// The reading as of the last action.
    passed: Duration,
    /// When the last action ended, if it left the input dry.
    dry_since: Option<Duration>,
    /// Raised after the next action.
    pub listeners: Vec<Signal>,
}

impl Attention {
    /// Its reading when the mailbox's clock reads `now`.
    pub fn passed(&self, now: Duration) -> Duration {
        self.passed + self.dry_since.map_or(Duration::ZERO, |since| now.saturating_sub(since))
    }

    pub fn certain(&self) -> Duration {
        self.certain
    }

    pub fn note(&mut self, turn: InputTurn, now: Duration) {
        let was_dry = self.dry_since.is_some();
        (self.passed, self.dry_since) = (self.passed(now), None);
        match turn {
            InputTurn::Missed => {}
            InputTurn::Busy(took) => {
                self.certain += took;
                self.passed += if was_dry { Duration::ZERO } else { took };
            }
            InputTurn::Dry => (self.certain, self.dry_since) = (self.passed, Some(now)),
        }
        self.listeners.drain(..).for_each(|listener| listener.raise());
    }
}
