//! The instruments of one feed.

use std::ops::Range;

use super::meters::QueueMeter;
use crate::Result;
use crate::metrics::{Meter, Report, Sampler};
use crate::ring::feed::{FeedGauge, FeedWriter, RECORDS, Slice};

/// For sampling, so many bytes of a byte feed count as one value.
const BYTES_PER_VALUE: usize = 64;

pub(crate) struct FeedMeter {
    pub queue: QueueMeter,
    gauge: FeedGauge,
    class: usize,
    number: usize,
    /// The bytes in one unit of its depth, and in one value for the sampler.
    depth_unit: u64,
    sample_unit: u64,
}

impl FeedMeter {
    pub fn new(writer: &FeedWriter, class: usize, number: usize, every: u32) -> Result<Self> {
        let (depth_unit, sample_unit) = match writer.value_size() {
            RECORDS => (1, BYTES_PER_VALUE as u64),
            size => (size, size as u64),
        };
        let sampler = Sampler::new(every, writer.size() as u64 / sample_unit)?;
        let queue = QueueMeter::new(writer.size() / depth_unit, sampler);
        let (gauge, depth_unit) = (writer.gauge(), depth_unit as u64);
        Ok(Self { queue, gauge, class, number, depth_unit, sample_unit })
    }

    /// The writer is about to push `bytes`, and must come here again before the next sampled value.
    #[inline]
    pub fn before_push(&self, writer: &mut FeedWriter, bytes: usize) {
        if let Some(sampler) = &self.queue.sampler {
            let values = self.values(writer.position()..writer.position() + bytes as u64);
            writer.end_plain_room_at(sampler.next_from(values.end) * self.sample_unit);
            sampler.stamp(values);
        }
    }

    /// The owner is about to handle the `slice` that `waiting` starts with. Returns the time, if it is sampled.
    #[inline]
    pub fn before_slice(&self, waiting: Range<u64>, slice: &Slice) -> Option<u64> {
        if waiting.end - waiting.start > self.queue.high_water.get() * self.depth_unit {
            self.queue.high_water.raise_to((waiting.end - waiting.start) / self.depth_unit);
        }
        let (sampler, bytes) = (self.queue.sampler.as_ref()?, slice.extent().bytes);
        sampler.start(self.values(waiting.start..waiting.start + bytes as u64))
    }

    #[inline]
    pub fn after_slice(&self, start: Option<u64>) {
        if let Some((sampler, start)) = self.queue.sampler.as_ref().zip(start) {
            sampler.finish(start);
        }
    }

    /// The numbers of the values that start among these bytes.
    fn values(&self, bytes: Range<u64>) -> Range<u64> {
        bytes.start.div_ceil(self.sample_unit)..bytes.end.div_ceil(self.sample_unit)
    }
}

impl Meter for FeedMeter {
    fn report(&self, report: &mut Report<'_>) {
        if let Some(bytes) = self.gauge.waiting() {
            let name = format!("feed {}", self.number);
            self.queue.report(report, (self.class, &name), bytes / self.depth_unit);
        }
    }

    fn is_over(&self) -> bool {
        self.gauge.is_over()
    }
}
