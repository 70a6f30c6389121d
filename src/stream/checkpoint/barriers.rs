//! How far a task has come with checkpoints, for the metrics and the message of one that times out.

use std::time::{Duration, Instant};

use super::Collector;
use crate::metrics::{Level, Meter, Report};

/// The ids of checkpoints, or 0, and times in nanoseconds. The task writes them.
// Ordering: each is only ever shown to a person, and orders nothing.
pub struct BarrierLog {
    /// The last for which the task has saved its operators.
    saved: Level,
    /// The last whose barrier has come, for each channel.
    arrived: Box<[Level]>,
    /// The last whose barrier has come on any, and when its first and its latest came, since `zero`.
    newest: Level,
    first_at: Level,
    latest_at: Level,
    zero: Instant,
    /// Of the last that was saved.
    alignment: Level,
    delay: Level,
}

impl BarrierLog {
    pub fn new(channels: usize) -> Self {
        let (arrived, zero) = ((0..channels).map(|_| Level::default()).collect(), Instant::now());
        let (saved, newest, first_at, latest_at, alignment, delay) = Default::default();
        Self { saved, arrived, newest, first_at, latest_at, zero, alignment, delay }
    }

    pub fn note_arrival(&self, channel: usize, checkpoint: u64) {
        self.arrived[channel].set(checkpoint);
        if checkpoint >= self.newest.get() {
            self.latest_at.set(self.zero.elapsed().as_nanos() as u64);
        }
        if checkpoint > self.newest.get() {
            self.newest.set(checkpoint);
            self.first_at.set(self.latest_at.get());
        }
    }

    /// The task is about to save its operators.
    pub(crate) fn note_saving(&self, checkpoint: &Collector) {
        self.alignment.set(self.latest_at.get() - self.first_at.get());
        self.delay.set(checkpoint.begun.elapsed().as_nanos() as u64);
    }

    pub fn note_saved(&self, checkpoint: u64) {
        self.saved.set(checkpoint);
    }

    pub fn has_arrived(&self, channel: usize, checkpoint: u64) -> bool {
        self.arrived[channel].get() >= checkpoint
    }

    pub fn has_saved(&self, checkpoint: u64) -> bool {
        self.saved.get() >= checkpoint
    }
}

impl Meter for BarrierLog {
    fn report(&self, report: &mut Report<'_>) {
        let [delay, alignment] =
            [&self.delay, &self.alignment].map(|it| Duration::from_nanos(it.get()));
        let help = "The time from the last checkpoint's start until the task began to save.";
        report.last_time("corepost_task_checkpoint_delay_seconds", delay, help);
        let help = "The time from the first of the last checkpoint's barriers to the last.";
        report.last_time("corepost_task_checkpoint_alignment_seconds", alignment, help);
    }
}
