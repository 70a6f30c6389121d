//! A job's measurements.

use super::Job;
use crate::metrics::Metrics;

impl Job {
    /// The measurements of all its tasks and of its checkpoints, which stay after its end.
    pub fn metrics(&self) -> Metrics {
        let tasks = self.tasks().iter().zip(self.handles.iter().flatten());
        // From the mailboxes, which are there before the threads have started on them.
        tasks.map(|(task, handle)| handle.control().metrics_as(task.name())).collect()
    }
}
