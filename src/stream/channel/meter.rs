//! The instruments of a channel or an inlet, which its reading task reports.

use std::sync::Arc;

use crate::metrics::{Level, Meter, Report, Value};

/// How much waits, and how much may.
#[derive(Clone, Copy)]
pub struct Usage {
    pub used: u64,
    pub limit: u64,
}

impl Usage {
    fn ratio(self) -> f64 {
        (self.used as f64 / self.limit.max(1) as f64).min(1.0)
    }
}

/// Tells any thread how full a channel is. It holds none of the channel's buffers.
pub trait Gauge: Send + Sync {
    /// In buffers, which for an inlet are pushes, and in bytes. It is full at either limit.
    fn read(&self) -> [Usage; 2];
}

pub struct ChannelMeter {
    pub gauge: Arc<dyn Gauge>,
    pub records: Arc<Level>,
    pub input: u32,
    /// The task that writes to it, or empty for an inlet.
    pub from: Arc<str>,
}

impl Meter for ChannelMeter {
    fn report(&self, report: &mut Report<'_>) {
        let mut report = report.with(&[("input", &self.input), ("from", &self.from)]);
        let help = "The records that have been read from the channel or inlet.";
        report.counter("corepost_channel_records_total", self.records.get(), help);
        let [buffers, bytes] = self.gauge.read();
        let fill = Value::Gauge(buffers.ratio().max(bytes.ratio()));
        report.add("corepost_channel_fill_ratio", fill, "How full the channel or inlet is.");
        let help = "The bytes that wait in the channel.";
        report.gauge("corepost_channel_depth_bytes", bytes.used, help);
        let help = "The bytes that the channel may hold for now.";
        report.gauge("corepost_channel_capacity_bytes", bytes.limit, help);
    }
}
