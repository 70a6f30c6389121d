//! A job's measurements.

use std::time::Duration;

use super::Job;
use crate::metrics::{Level, Metrics, Report, task_label};
use crate::stream::checkpoint::Collector;

impl Job {
    /// The measurements of all its tasks and of its checkpoints, which stay after its end.
    pub fn metrics(&self) -> Metrics {
        let tasks = self.tasks().iter().zip(self.handles.iter().flatten());
        // From the mailboxes, which are there before the threads have started on them.
        let tasks =
            tasks.map(|(task, handle)| handle.control().metrics_as(&task_label(task.name())));
        tasks.chain([Report::gather(|report| self.checkpoints.meter().report(report))]).collect()
    }
}

/// The coordinator writes it under its lock.
#[derive(Default)]
pub(super) struct CheckpointMeter {
    pub confirmed: Level,
    pub failed: Level,
    /// Of the last one that was taken.
    nanoseconds: Level,
    bytes: Level,
}

impl CheckpointMeter {
    pub fn note_taken(&self, checkpoint: &Collector) {
        self.nanoseconds.set(checkpoint.begun.elapsed().as_nanos() as u64);
        self.bytes.set(checkpoint.size.get());
    }

    fn report(&self, report: &mut Report<'_>) {
        let help = "The checkpoints that have been confirmed.";
        report.counter("corepost_checkpoints_confirmed_total", self.confirmed.get(), help);
        let help = "Those that timed out, were declined, could not be stored or were aborted.";
        report.counter("corepost_checkpoints_failed_total", self.failed.get(), help);
        let time = Duration::from_nanos(self.nanoseconds.get());
        let help = "How long the last checkpoint took, until it was stored or handed to the host.";
        report.last_time("corepost_checkpoint_duration_seconds", time, help);
        let help = "The size of the last checkpoint.";
        report.gauge("corepost_checkpoint_size_bytes", self.bytes.get(), help);
    }
}
