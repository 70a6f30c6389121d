//! How each part of the library hands in its measurements.

use std::fmt::Display;
use std::time::Duration;

use super::{Histogram, Metric, Metrics, Value};

/// The instruments of one part of a task. It holds none of that part's memory, and may outlive it.
pub(crate) trait Meter: Send + Sync {
    fn report(&self, report: &mut Report<'_>);

    /// Whether the part is gone, and has nothing more to report.
    fn is_over(&self) -> bool {
        false
    }
}

/// Adds measurements that have the same labels.
pub(crate) struct Report<'a> {
    metrics: &'a mut Metrics,
    labels: Vec<(String, String)>,
}

impl Report<'_> {
    pub fn gather(fill: impl FnOnce(&mut Report<'_>)) -> Metrics {
        let mut metrics = Metrics::default();
        fill(&mut Report { metrics: &mut metrics, labels: Vec::new() });
        metrics
    }

    /// The same report with more labels.
    pub fn with(&mut self, more: &[(&str, &dyn Display)]) -> Report<'_> {
        let more = more.iter().map(|(name, value)| (name.to_string(), value.to_string()));
        Report { metrics: self.metrics, labels: self.labels.iter().cloned().chain(more).collect() }
    }

    pub fn counter(&mut self, name: &'static str, total: u64, help: &'static str) {
        self.add(name, Value::Counter(total as f64), help);
    }

    pub fn time(&mut self, name: &'static str, total: Duration, help: &'static str) {
        self.add(name, Value::Counter(total.as_secs_f64()), help);
    }

    pub fn last_time(&mut self, name: &'static str, time: Duration, help: &'static str) {
        self.add(name, Value::Gauge(time.as_secs_f64()), help);
    }

    pub fn gauge(&mut self, name: &'static str, level: u64, help: &'static str) {
        self.add(name, Value::Gauge(level as f64), help);
    }

    pub fn histogram(&mut self, name: &'static str, times: &Histogram, help: &'static str) {
        self.add(name, times.read(), help);
    }

    pub fn add(&mut self, name: &'static str, value: Value, help: &'static str) {
        self.metrics.0.push(Metric { name, help, labels: self.labels.clone(), value });
    }
}
