//! Prometheus's text format.

use prometheus::TextEncoder;
use prometheus::proto::{self, MetricFamily, MetricType};

use super::{Metric, Metrics, Value};

impl Metrics {
    /// All of them in Prometheus's text format, version 0.0.4. It needs the feature `prometheus`.
    pub fn to_prometheus(&self) -> String {
        let mut sorted = Vec::from_iter(self.iter());
        sorted.sort_by_key(|metric| metric.name);
        let families = Vec::from_iter(sorted.chunk_by(|a, b| a.name == b.name).map(family));
        TextEncoder.encode_to_string(&families).expect("each family has a name and a metric")
    }
}

fn family(metrics: &[&Metric]) -> MetricFamily {
    let mut family = MetricFamily::default();
    family.set_name(metrics[0].name.into());
    family.set_help(metrics[0].help.into());
    family.set_field_type(match metrics[0].value {
        Value::Counter(_) => MetricType::COUNTER,
        Value::Gauge(_) => MetricType::GAUGE,
        Value::Histogram { .. } => MetricType::HISTOGRAM,
    });
    family.set_metric(metrics.iter().copied().map(series).collect());
    family
}

fn series(metric: &Metric) -> proto::Metric {
    let mut series = proto::Metric::from_label(metric.labels.iter().map(label).collect());
    match &metric.value {
        &Value::Counter(total) => {
            let mut counter = proto::Counter::default();
            counter.set_value(total);
            series.set_counter(counter);
        }
        &Value::Gauge(level) => {
            let mut gauge = proto::Gauge::default();
            gauge.set_value(level);
            series.set_gauge(gauge);
        }
        Value::Histogram { sum, count, buckets } => {
            let mut histogram = proto::Histogram::default();
            histogram.set_sample_sum(*sum);
            histogram.set_sample_count(*count);
            histogram.set_bucket(buckets.iter().map(bucket).collect());
            series.set_histogram(histogram);
        }
    }
    series
}

fn label((name, value): &(String, String)) -> proto::LabelPair {
    let mut label = proto::LabelPair::default();
    label.set_name(name.clone());
    label.set_value(value.clone());
    label
}

fn bucket(&(limit, count): &(f64, u64)) -> proto::Bucket {
    let mut bucket = proto::Bucket::default();
    bucket.set_upper_bound(limit);
    bucket.set_cumulative_count(count);
    bucket
}
