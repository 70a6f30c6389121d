//! How far a task has come with checkpoints, for the message of one that times out.

use std::sync::atomic::{AtomicU64, Ordering};

/// The ids of checkpoints, or 0. The task writes them.
// Ordering: each is only ever shown to a person, and orders nothing.
pub struct BarrierLog {
    /// The last for which the task has saved its operators.
    saved: AtomicU64,
    /// The last whose barrier has come, for each channel.
    arrived: Box<[AtomicU64]>,
}

impl BarrierLog {
    pub fn new(channels: usize) -> Self {
        Self { saved: 0.into(), arrived: (0..channels).map(|_| 0.into()).collect() }
    }

    pub fn note_arrival(&self, channel: usize, checkpoint: u64) {
        self.arrived[channel].store(checkpoint, Ordering::Relaxed);
    }

    pub fn note_saved(&self, checkpoint: u64) {
        self.saved.store(checkpoint, Ordering::Relaxed);
    }

    pub fn has_arrived(&self, channel: usize, checkpoint: u64) -> bool {
        self.arrived[channel].load(Ordering::Relaxed) >= checkpoint
    }

    pub fn has_saved(&self, checkpoint: u64) -> bool {
        self.saved.load(Ordering::Relaxed) >= checkpoint
    }
}
