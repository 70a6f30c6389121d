//! Reading a mailbox's instruments through its control.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::control::{Control, request};
use crate::mailbox::{ClassStats, MAX_CLASSES, Meters, Stats};
use crate::metrics::{Metrics, Sampler};

impl Control {
    /// The counters.
    pub fn stats(&self) -> Stats {
        let shared = &*self.0;
        let mut classes = [ClassStats::default(); MAX_CLASSES];
        for (stats, class) in classes.iter_mut().zip(&shared.classes) {
            stats.depth = if shared.is_emptied() { 0 } else { class.ring.depth() };
            stats.run = class.ring.taken();
            // Ordering: a statistic.
            stats.refused = class.refused.load(Relaxed);
        }
        let (busy, idle) = shared.stopwatch.read();
        Stats { busy, idle, classes, class_count: shared.classes.len() }
    }

    /// The measurements of the mailbox and its feeds, and of the chain that it serves, if any. Their
    /// label `task` is empty until a task runs it.
    pub fn metrics(&self) -> Metrics {
        self.metrics_as(self.0.party.name.get().map_or("", |name| name))
    }

    pub(crate) fn metrics_as(&self, task: &str) -> Metrics {
        self.meters().read(task, &self.stats())
    }

    pub(crate) fn sampler(&self, class: usize) -> Option<&Sampler> {
        self.meters().classes[class].sampler.as_deref()
    }

    #[inline(always)]
    pub(crate) fn meters(&self) -> &Arc<Meters> {
        &self.0.meters
    }

    /// Has the owner note what it runs from now on.
    pub(crate) fn note_activity(&self) {
        self.0.is_watched.set(1);
        self.0.request(request::WATCH);
    }
}
