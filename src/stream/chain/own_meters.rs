//! The counters and gauges that an operator adds to its task's metrics.

use std::sync::Arc;

use super::Output;
use crate::error::abridged;
use crate::metrics::{Level, Meter, Report, Value};
use crate::stream::record::Data;
use crate::{Error, ErrorKind, Result};

/// The most that one operator can have, so that names from its records cannot fill the memory.
const MOST_METERS: usize = 1024;

/// A total of an operator's own, in the metric `corepost_operator_own_total`. Checkpoints do not keep it.
///
/// It joins the metrics of the operator that first adds to it. A clone has joined none.
///
/// ```
/// use corepost::stream::{Chain, CounterMetric};
///
/// let mut odd = CounterMetric::new("odd");
/// let mut task = Chain::iter(0..10_u64).process::<(), _>(move |n, out| odd.add(n % 2, out)).build()?;
/// let handle = task.handle();
/// task.run()?;
///
/// let metrics = handle.control().metrics();
/// let odd = metrics.iter().find(|it| it.label("metric") == Some("odd")).unwrap();
/// assert_eq!(odd.value, corepost::metrics::Value::Counter(5.0));
/// # Ok::<(), corepost::Error>(())
/// ```
#[derive(Clone)]
pub struct CounterMetric(Named);

/// A level of an operator's own, in the metric `corepost_operator_own_value`. It is used as a
/// [`CounterMetric`] is.
#[derive(Clone)]
pub struct GaugeMetric(Named);

impl CounterMetric {
    /// `name` becomes its label `metric`. Counters of one name in one operator share their total.
    pub fn new(name: &str) -> Self {
        Self(Named { name: name.into(), meter: None })
    }

    /// Adds to it. Only the first call can fail: with `InvalidArgument` unless the name has 1 to 256
    /// characters, or `TooLarge` if the operator has 1,024 counters and gauges.
    #[inline(always)]
    pub fn add<T: ?Sized + Data>(&mut self, count: u64, out: &mut Output<T>) -> Result<()> {
        self.0.change(Kind::Counter, out, |meter| meter.add(count))
    }
}

impl GaugeMetric {
    /// As [`CounterMetric::new`].
    pub fn new(name: &str) -> Self {
        Self(Named { name: name.into(), meter: None })
    }

    /// Sets it. The errors are those of [`CounterMetric::add`].
    #[inline(always)]
    pub fn set<T: ?Sized + Data>(&mut self, value: f64, out: &mut Output<T>) -> Result<()> {
        self.0.change(Kind::Gauge, out, |meter| meter.set(value))
    }
}

struct Named {
    name: String,
    meter: Option<Arc<OwnMeter>>,
}

impl Clone for Named {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), meter: None }
    }
}

impl Named {
    #[inline(always)]
    fn change<T: ?Sized + Data>(
        &mut self,
        kind: Kind,
        out: &mut Output<T>,
        change: impl FnOnce(&OwnMeter),
    ) -> Result<()> {
        match &self.meter {
            Some(meter) => change(meter),
            None => change(
                self.meter.insert(out.apart(|out| out.own_meter(&self.name, kind).cloned())?),
            ),
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum Kind {
    Counter,
    Gauge,
}

/// One counter or gauge, which its operator's thread writes.
pub struct OwnMeter {
    /// A total, or the bits of an `f64`.
    level: Level,
    kind: Kind,
    name: String,
    operator: String,
    floor: u16,
}

impl OwnMeter {
    /// For a counter.
    #[inline(always)]
    pub fn add(&self, count: u64) {
        self.level.set(self.level.get().saturating_add(count));
    }

    /// For a gauge.
    #[inline(always)]
    pub fn set(&self, value: f64) {
        self.level.set(value.to_bits());
    }
}

impl Meter for OwnMeter {
    fn report(&self, report: &mut Report<'_>) {
        let Self { level, kind, name, operator, floor } = self;
        let mut report = report.with(&[("operator", operator), ("floor", floor), ("metric", name)]);
        match kind {
            Kind::Counter => {
                let help = "A counter of the operator's own.";
                report.counter("corepost_operator_own_total", level.get(), help);
            }
            Kind::Gauge => {
                let value = Value::Gauge(f64::from_bits(level.get()));
                report.add("corepost_operator_own_value", value, "A gauge of the operator's own.");
            }
        }
    }
}

impl<T: ?Sized + Data> Output<'_, T> {
    /// This operator's counter of that name.
    pub(crate) fn own_counter(&mut self, name: &str) -> Result<&Arc<OwnMeter>> {
        self.own_meter(name, Kind::Counter)
    }

    /// The same for a gauge.
    pub(crate) fn own_gauge(&mut self, name: &str) -> Result<&Arc<OwnMeter>> {
        self.own_meter(name, Kind::Gauge)
    }

    #[cold]
    fn own_meter(&mut self, name: &str, kind: Kind) -> Result<&Arc<OwnMeter>> {
        let (own, floor) = (&mut self.state.tally.own, self.state.floor);
        if let Some(known) = own.iter().position(|it| it.kind == kind && it.name == name) {
            return Ok(&own[known]);
        } else if name.is_empty() || abridged(name) != name {
            return Err(Error::invalid("the name of a counter or gauge has 1 to 256 characters"));
        } else if own.len() == MOST_METERS {
            let text = format!("an operator has at most {MOST_METERS} counters and gauges");
            return Err(Error::new(ErrorKind::TooLarge, text));
        }
        let operator = abridged(self.state.name.as_deref().unwrap_or_default()).into();
        let meter = OwnMeter { level: Level::default(), kind, name: name.into(), operator, floor };
        own.push(meter.into());
        let meter = &own[own.len() - 1];
        self.chain.handle.control().meters().add(meter.clone());
        Ok(meter)
    }
}
