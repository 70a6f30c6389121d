//! What a mailbox, a task or a job has measured, by name.
//!
//! Any thread can read [`Metrics`] from a [`Control`](crate::mailbox::Control), a
//! [`Task`](crate::task::Task) or a [`Job`](crate::stream::Job), without waiting for their threads.
//! The manual's page on operating lists the names.
//!
//! ```
//! use corepost::mailbox::{Mailbox, MailboxOptions};
//! use corepost::metrics::Value;
//!
//! let mailbox = Mailbox::<()>::new(&MailboxOptions::default().capacities([8]))?;
//! mailbox.sender().post(|_, _| ())?;
//!
//! let metrics = mailbox.control().metrics();
//! let depth = metrics.iter().find(|metric| metric.name == "corepost_queue_depth").unwrap();
//! assert_eq!((depth.label("class"), &depth.value), (Some("0"), &Value::Gauge(1.0)));
//! # Ok::<(), corepost::Error>(())
//! ```

mod instruments;
#[cfg(feature = "prometheus")]
mod prometheus;
mod report;
mod sampler;
mod series;

pub(crate) use instruments::{Histogram, Level, WaitClock};
pub(crate) use report::{Meter, Report};
pub(crate) use sampler::Sampler;
pub(crate) use series::task_label;

use crate::error::abridged;
use crate::{Error, Result};

/// A copy of the measurements at one moment. Each is read on its own, so they may disagree while
/// work moves. Collect several into one to report them together.
#[derive(Clone, Debug, Default)]
pub struct Metrics(Vec<Metric>);

/// One measurement.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Metric {
    /// Its name in Prometheus, such as `corepost_queue_depth`.
    pub name: &'static str,
    /// What it means, in a sentence.
    pub help: &'static str,
    /// The names and values that say what was measured, such as the task and the operator.
    pub labels: Vec<(String, String)>,
    /// Times are in seconds.
    pub value: Value,
}

/// What a [`Metric`] has measured.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// A total, which never falls.
    Counter(f64),
    /// A level, which may.
    Gauge(f64),
    /// How some times were spread.
    Histogram {
        /// Their sum.
        sum: f64,
        /// How many there were.
        count: u64,
        /// Rising limits, each with how many of the times were no longer.
        buckets: Vec<(f64, u64)>,
    },
}

impl Metric {
    /// The value of its label `name`.
    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.iter().find(|label| label.0 == name).map(|label| label.1.as_str())
    }
}

impl Metrics {
    /// Each measurement.
    pub fn iter(&self) -> impl Iterator<Item = &Metric> {
        self.0.iter()
    }

    /// Gives each measurement one more label, for instance to tell two jobs apart.
    ///
    /// # Errors
    /// `InvalidArgument` if the name is in use, or is not one that Prometheus allows.
    pub fn with_label(mut self, name: &str, value: &str) -> Result<Self> {
        let is_word = name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        if !is_word {
            let rule = "a label's name is a letter, and then letters, digits or '_'";
            return Err(Error::invalid(format!("{rule}, but this is {:?}", abridged(name))));
        }
        let is_reserved = matches!(name, "le" | "quantile" | series::COPY);
        if is_reserved || self.iter().any(|metric| metric.label(name).is_some()) {
            return Err(Error::invalid(format!("the label {name:?} is in use")));
        }
        self.0.iter_mut().for_each(|metric| metric.labels.push((name.into(), value.into())));
        Ok(self)
    }
}
