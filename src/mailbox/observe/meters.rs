//! The instruments of a mailbox, which may outlive it.

use std::fmt::Display;
use std::sync::{Arc, Mutex, OnceLock};

use crossbeam_utils::CachePadded;

use super::activity::Activity;
use super::stats::Stats;
use crate::Result;
use crate::mailbox::MailboxOptions;
use crate::metrics::{Level, Meter, Metrics, Report, Sampler, WaitClock};
use crate::sync::lock_plain;

/// Those that a class and a feed both have.
pub(crate) struct QueueMeter {
    pub capacity: u64,
    pub high_water: Level,
    pub blocked: CachePadded<WaitClock>,
    pub sampler: Option<Box<Sampler>>,
}

impl QueueMeter {
    pub fn new(capacity: usize, sampler: Option<Box<Sampler>>) -> Self {
        let (high_water, blocked) = Default::default();
        Self { capacity: capacity as u64, high_water, blocked, sampler }
    }

    /// Returns the report with the queue's labels.
    pub fn report<'a>(
        &self,
        report: &'a mut Report<'_>,
        (class, queue): (usize, &dyn Display),
        depth: u64,
    ) -> Report<'a> {
        let mut report = report.with(&[("class", &class), ("queue", queue)]);
        self.high_water.raise_to(depth);
        let help = "The mails or values that the queue can hold, or for a byte feed its bytes.";
        report.gauge("corepost_queue_capacity", self.capacity, help);
        report.gauge("corepost_queue_depth", depth, "How much of that is waiting.");
        let help = "The greatest depth that has been seen.";
        report.gauge("corepost_queue_high_water", self.high_water.get(), help);
        let help = "How long producers have waited for room, summed over them all.";
        report.time("corepost_queue_blocked_seconds_total", self.blocked.read(), help);
        self.sampler.as_ref().inspect(|sampler| sampler.report(&mut report));
        report
    }
}

#[derive(Default)]
pub(crate) struct Meters {
    pub(crate) classes: Box<[QueueMeter]>,
    pub sample_every: u32,
    pub activity: CachePadded<Activity>,
    /// The floor and name of each operator that has one.
    pub operator_names: OnceLock<Vec<(u16, String)>>,
    /// Those of its feeds, and of the layers above. Neither a post nor the loop takes this lock.
    others: Mutex<Vec<Arc<dyn Meter>>>,
}

impl Meters {
    pub(crate) fn new(options: &MailboxOptions) -> Result<Self> {
        let sample_every = options.sample_every;
        let class = |capacity: usize| {
            // Void tickets at most double the span of those that are waiting.
            Ok(QueueMeter::new(capacity, Sampler::new(sample_every, 2 * capacity as u64)?))
        };
        let classes = options.classes.iter().map(|it| class(it.capacity)).collect::<Result<_>>()?;
        Ok(Self { classes, sample_every, ..Self::default() })
    }

    pub fn add(&self, meter: Arc<dyn Meter>) {
        let mut others = lock_plain(&self.others);
        if others.len() == others.capacity() {
            others.retain(|other| !other.is_over());
            // So that as many can be added again before the next such pass.
            let kept = others.len();
            others.reserve(kept);
        }
        others.push(meter);
    }

    pub fn operator_name(&self, floor: u16) -> Option<&str> {
        let mut names = self.operator_names.get()?.iter();
        names.find(|entry| entry.0 == floor).map(|entry| entry.1.as_str())
    }

    /// `task` is the label, and `stats` are the mailbox's, now or at its end.
    pub fn read(&self, task: &str, stats: &Stats) -> Metrics {
        let others = lock_plain(&self.others).clone();
        Report::gather(|report| {
            let report = &mut report.with(&[("task", &task)]);
            let help = "How long the loop has had work to do.";
            report.time("corepost_task_busy_seconds_total", stats.busy, help);
            report.time("corepost_task_idle_seconds_total", stats.idle, "How long it has not.");
            for (class, (meter, stats)) in self.classes.iter().zip(stats.classes()).enumerate() {
                let mut report = meter.report(report, (class, &"mail"), stats.depth);
                let help = "The mails that have started to run.";
                report.counter("corepost_queue_mails_total", stats.run, help);
                let help = "The posts, batches and reservations that were refused.";
                report.counter("corepost_queue_refused_total", stats.refused, help);
            }
            others.iter().for_each(|meter| meter.report(report));
        })
    }
}
