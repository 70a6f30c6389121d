//! The instruments of a chain's operators.
//!
//! Counting each record at each operator would cost more than a simple operator does. So an operator
//! is taken to emit one record for each that it gets, and only the difference is counted: its
//! *surplus*. For a map, the compiler finds that there is nothing to count.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use super::stage::Stage;
use super::{ChainState, OwnMeter};
use crate::error::abridged;
use crate::metrics::{Histogram, Level, Meter, Report, Value};
use crate::os::Stopwatch;
use crate::stream::control::TaskHandle;

/// What an operator's own thread counts.
#[derive(Default)]
pub struct OperatorTally {
    pub surplus: i64,
    /// It is taken to emit nothing, as what it emits is dropped.
    pub is_last: bool,
    pub late: u64,
    /// How many keys each of its keyed states has.
    pub keys: Vec<Arc<Level>>,
    pub own: Vec<Arc<OwnMeter>>,
}

pub struct ChainMeter {
    operators: Box<[OperatorMeter]>,
    /// The bytes of each one's last snapshot, which the thread that gathers it writes.
    state_sizes: Arc<[Level]>,
    has_source: bool,
    back_pressure: Arc<Stopwatch>,
    pub paused: Stopwatch,
}

#[derive(Default)]
struct OperatorMeter {
    name: String,
    floor: u16,
    records_in: Level,
    records_out: Level,
    late: Level,
    // Ordering: it orders nothing.
    watermark: AtomicI64,
    event_timers: Level,
    processing_timers: Level,
    keys: Level,
    runs: Option<Box<Histogram>>,
}

impl ChainMeter {
    /// Adds itself to those of the task's mailbox.
    pub fn new(stages: &mut dyn Stage, has_source: bool, task: &TaskHandle) -> Arc<Self> {
        let (meters, back_pressure) = (task.control().meters(), task.back_pressure().clone());
        let (mut operators, mut names) = (Vec::new(), Vec::new());
        for (_, state) in stages.operators() {
            let (floor, name) = (state.floor, state.name.as_deref().map(abridged));
            names.extend(name.map(|name| (floor, name.to_owned())));
            operators.push(OperatorMeter {
                name: name.unwrap_or_default().into(),
                floor,
                watermark: i64::MIN.into(),
                runs: (meters.sample_every > 0).then(Box::default),
                ..OperatorMeter::default()
            });
        }
        meters.operator_names.get_or_init(|| names);
        let state_sizes = operators.iter().map(|_| Level::default()).collect();
        let (operators, paused) = (operators.into(), Stopwatch::default());
        let meter = Arc::new(Self { operators, state_sizes, has_source, back_pressure, paused });
        meters.add(meter.clone());
        meter
    }

    /// The times of the operator at `floor`, if the chain samples them.
    pub fn runs(&self, floor: u16) -> Option<&Histogram> {
        self.operators[usize::from(floor) - 1].runs.as_deref()
    }

    /// The sizes of the operators' snapshots, and the index of that at `floor`.
    pub fn state_size(&self, floor: u16) -> (Arc<[Level]>, usize) {
        (self.state_sizes.clone(), usize::from(floor) - 1)
    }
}

impl dyn Stage {
    /// Brings the instruments up to date. This is the whole chain, between two runs of records.
    pub fn publish_meters(&mut self, chain: &ChainState) {
        let mut meters = chain.meter.operators.iter();
        let mut records = chain.records_in as i64;
        self.each_operator(|operator| {
            let (meter, state) = (meters.next().expect("each has one"), &*operator.state);
            // A failure leaves its run uncounted, so a total could fall.
            let publish = |total: &Level, now: i64| total.set(now.max(total.get() as i64) as u64);
            publish(&meter.records_in, records);
            if state.floor > 1 || !chain.has_source() {
                let implied = if state.tally.is_last { 0 } else { records } + state.tally.surplus;
                records = operator.instance.emitted().map_or(implied, |emitted| emitted as i64);
            }
            publish(&meter.records_out, records);
            meter.late.set(state.tally.late);
            meter.watermark.store(state.timers.watermark, Relaxed);
            meter.event_timers.set(state.timers.event.len() as u64);
            meter.processing_timers.set(state.timers.processing.len() as u64);
            meter.keys.set(state.tally.keys.iter().map(|keys| keys.get()).sum());
        });
    }
}

impl Meter for ChainMeter {
    fn report(&self, report: &mut Report<'_>) {
        let held = self.back_pressure.read().0;
        let help = "How long a full output has held the chain up.";
        report.time("corepost_task_back_pressured_seconds_total", held, help);
        let help = "How long an operator, such as an async one at its limit, or alignment has paused its input.";
        report.time("corepost_task_paused_seconds_total", self.paused.read().0, help);
        for (it, state_size) in self.operators.iter().zip(&*self.state_sizes) {
            let report = &mut report.with(&[("operator", &it.name), ("floor", &it.floor)]);
            if it.floor > 1 || !self.has_source {
                let help = "The records that the operator has been given.";
                report.counter("corepost_operator_records_in_total", it.records_in.get(), help);
            }
            let help = "The records that it has emitted, not counting side outputs.";
            report.counter("corepost_operator_records_out_total", it.records_out.get(), help);
            let help = "The records that came too late for a window or a join.";
            report.counter("corepost_operator_late_records_total", it.late.get(), help);
            let watermark = it.watermark.load(Relaxed);
            if watermark > i64::MIN {
                let help = "The highest watermark that has reached it.";
                report.add("corepost_operator_watermark", Value::Gauge(watermark as f64), help);
            }
            for (domain, timers) in
                [("event", &it.event_timers), ("processing", &it.processing_timers)]
            {
                let (mut report, help) =
                    (report.with(&[("domain", &domain)]), "Its pending keyed timers.");
                report.gauge("corepost_operator_timers", timers.get(), help);
            }
            let help = "The keys that have state, summed over its states.";
            report.gauge("corepost_operator_keys", it.keys.get(), help);
            let help = "The size of its state and timers in the last checkpoint.";
            report.gauge("corepost_operator_state_bytes", state_size.get(), help);
            if let Some(runs) = &it.runs {
                let help = "How long it took over sampled records and watermarks, without later operators.";
                report.histogram("corepost_operator_run_seconds", runs, help);
            }
        }
    }
}
