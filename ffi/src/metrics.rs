//! A copy of the measurements of a mailbox, a task or a job.

use std::ffi::{CString, c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::OnceLock;

use corepost::metrics::{Metric, Metrics, Value};

use crate::arguments::{c_string, hand_out, name, optional_output, required};
use crate::status::{corepost_status, create, free, guard};
use crate::{corepost_control, corepost_job, corepost_task};

/// A copy of the measurements at one moment. docs/operating.md lists their names.
pub struct corepost_metrics {
    metrics: Metrics,
    text: OnceLock<CString>,
}

impl From<Metrics> for corepost_metrics {
    fn from(metrics: Metrics) -> Self {
        Self { metrics, text: OnceLock::new() }
    }
}

/// What a metric has measured.
pub type corepost_metric_kind = u64;
/// A total, which never falls.
pub const COREPOST_METRIC_COUNTER: corepost_metric_kind = 1;
/// A level, which may.
pub const COREPOST_METRIC_GAUGE: corepost_metric_kind = 2;
/// How some times were spread.
pub const COREPOST_METRIC_HISTOGRAM: corepost_metric_kind = 3;

/// Says what was measured, such as "operator" and its name.
#[repr(C)]
pub struct corepost_label {
    /// Its name.
    pub name: *const c_char,
    /// Its value, in UTF-8.
    pub value: *const c_char,
}

/// How many of a histogram's times were no longer than a limit.
#[repr(C)]
pub struct corepost_bucket {
    /// In seconds.
    pub limit: f64,
    /// It includes the earlier buckets.
    pub count: u64,
}

/// One measurement.
#[repr(C)]
pub struct corepost_metric {
    /// The size of this struct.
    pub size: usize,
    /// Its name in Prometheus, such as "corepost_queue_depth".
    pub name: *const c_char,
    /// What it means, in a sentence.
    pub help: *const c_char,
    /// What was measured.
    pub labels: *const corepost_label,
    /// How many `labels` there are.
    pub label_count: usize,
    /// A counter, a gauge or a histogram.
    pub kind: corepost_metric_kind,
    /// The total or level, or the sum of a histogram's times. Times are in seconds.
    pub value: f64,
    /// How many times a histogram has.
    pub count: u64,
    /// Its buckets, in rising order.
    pub buckets: *const corepost_bucket,
    /// How many `buckets` there are.
    pub bucket_count: usize,
}

fn lend(metric: &Metric, visit: impl FnOnce(&corepost_metric)) {
    let (kind, value, count, buckets) = match &metric.value {
        Value::Counter(total) => (COREPOST_METRIC_COUNTER, *total, 0, &[][..]),
        Value::Gauge(level) => (COREPOST_METRIC_GAUGE, *level, 0, &[][..]),
        Value::Histogram { sum, count, buckets } => {
            (COREPOST_METRIC_HISTOGRAM, *sum, *count, &buckets[..])
        }
        other => unreachable!("{other:?} has no kind in C"),
    };
    let (name, help) = (c_string(metric.name), c_string(metric.help));
    let texts = Vec::from_iter(metric.labels.iter().map(|it| (c_string(&it.0), c_string(&it.1))));
    let labels =
        texts.iter().map(|it| corepost_label { name: it.0.as_ptr(), value: it.1.as_ptr() });
    let buckets = buckets.iter().map(|&(limit, count)| corepost_bucket { limit, count });
    let (labels, buckets) = (Vec::from_iter(labels), Vec::from_iter(buckets));
    visit(&corepost_metric {
        size: size_of::<corepost_metric>(),
        name: name.as_ptr(),
        help: help.as_ptr(),
        labels: labels.as_ptr(),
        label_count: labels.len(),
        kind,
        value,
        count,
        buckets: buckets.as_ptr(),
        bucket_count: buckets.len(),
    });
}

/// Reads the measurements of a mailbox and its feeds, and of the chain that it serves, if any. Their
/// label "task" is empty until a task runs it. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_control_metrics(
    control: Option<&corepost_control>,
    metrics: Option<&mut MaybeUninit<*mut corepost_metrics>>,
) -> corepost_status {
    create(metrics, || Ok(required(control, "control")?.0.metrics().into()))
}

/// Reads those of a task's mailbox and chain, which stay after its end. There are none until its
/// thread has started on a mailbox. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_task_metrics(
    task: Option<&corepost_task>,
    metrics: Option<&mut MaybeUninit<*mut corepost_metrics>>,
) -> corepost_status {
    create(metrics, || Ok(required(task, "task")?.task.metrics().into()))
}

/// Reads those of all of a job's tasks, and of its checkpoints. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_job_metrics(
    job: Option<&corepost_job>,
    metrics: Option<&mut MaybeUninit<*mut corepost_metrics>>,
) -> corepost_status {
    create(metrics, || Ok(required(job, "job")?.0.metrics().into()))
}

/// Calls `visit` for each measurement, which is borrowed for that call. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_metrics_each(
    metrics: Option<&corepost_metrics>,
    visit: Option<extern "C" fn(user: *mut c_void, metric: &corepost_metric)>,
    user: *mut c_void,
) -> corepost_status {
    guard(|| {
        let (all, visit) = (&required(metrics, "metrics")?.metrics, required(visit, "visit")?);
        all.iter().for_each(|metric| lend(metric, |metric| visit(user, metric)));
        Ok(())
    })
}

/// Gives all of them in Prometheus's text format, version 0.0.4. The text ends in a NUL, and is valid as
/// long as the handle is. `size`, which leaves the NUL out, may be NULL. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_metrics_prometheus(
    metrics: Option<&corepost_metrics>,
    text: Option<&mut MaybeUninit<*const c_char>>,
    size: Option<&mut MaybeUninit<usize>>,
) -> corepost_status {
    guard(|| {
        let (all, text) = (required(metrics, "metrics")?, required(text, "text")?);
        let rendered = all.text.get_or_init(|| c_string(&all.metrics.to_prometheus()));
        text.write(rendered.as_ptr());
        optional_output(size, rendered.count_bytes());
        Ok(())
    })
}

/// Makes a copy in which each measurement has one more label, for instance to tell two jobs apart.
/// Any thread.
///
/// Errors: INVALID_ARGUMENT if the name is in use, or is not one that Prometheus allows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_metrics_with_label(
    metrics: Option<&corepost_metrics>,
    label_name: *const c_char,
    label_value: *const c_char,
    labelled: Option<&mut MaybeUninit<*mut corepost_metrics>>,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller lends two strings, or null.
        let (name, value) = unsafe { (name(label_name)?, name(label_value)?) };
        let (name, value) = (required(name, "the name")?, required(value, "the value")?);
        let all = &required(metrics, "metrics")?.metrics;
        hand_out(labelled, || all.clone().with_label(name, value).map(Into::into))
    })
}

/// Makes a copy that has the measurements of both, to report them together. A task or job of `second`
/// that would repeat a series gets the label "corepost_copy", with a number from 2. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_metrics_join(
    first: Option<&corepost_metrics>,
    second: Option<&corepost_metrics>,
    both: Option<&mut MaybeUninit<*mut corepost_metrics>>,
) -> corepost_status {
    guard(|| {
        let parts = [required(first, "first")?, required(second, "second")?];
        hand_out(both, || Ok(Metrics::from_iter(parts.map(|it| it.metrics.clone())).into()))
    })
}

/// Frees the copy. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_metrics_free(metrics: Option<Box<corepost_metrics>>) -> corepost_status {
    free(metrics)
}
