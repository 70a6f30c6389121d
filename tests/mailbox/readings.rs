//! Finding a measurement by its name and labels. The tests of tasks and streams use this too.

#![allow(dead_code, reason = "each test program uses its own part")]

use corepost::metrics::{Metric, Metrics, Value};

/// Those whose name is `corepost_` and `name`, and that have these labels.
pub fn select<'a>(metrics: &'a Metrics, name: &str, labels: &[(&str, &str)]) -> Vec<&'a Metric> {
    let named = metrics.iter().filter(|it| it.name.strip_prefix("corepost_") == Some(name));
    named.filter(|it| labels.iter().all(|(name, value)| it.label(name) == Some(value))).collect()
}

/// The total or level, or a histogram's sum.
pub fn number(metric: &Metric) -> f64 {
    match metric.value {
        Value::Counter(number) | Value::Gauge(number) | Value::Histogram { sum: number, .. } => {
            number
        }
        _ => unreachable!(),
    }
}

#[track_caller]
fn only<'a>(metrics: &'a Metrics, name: &str, labels: &[(&str, &str)]) -> &'a Metric {
    let found = select(metrics, name, labels);
    assert_eq!(found.len(), 1, "{name} {labels:?}");
    found[0]
}

#[track_caller]
pub fn value(metrics: &Metrics, name: &str, labels: &[(&str, &str)]) -> f64 {
    number(only(metrics, name, labels))
}

/// How many times a histogram has.
#[track_caller]
pub fn samples(metrics: &Metrics, name: &str, labels: &[(&str, &str)]) -> u64 {
    match only(metrics, name, labels).value {
        Value::Histogram { count, .. } => count,
        _ => panic!("{name} is no histogram"),
    }
}

/// Keeps the thread busy for at least this many milliseconds.
pub fn work_for(millis: u128) {
    let start = std::time::Instant::now();
    while start.elapsed().as_millis() < millis {}
}
