//! Numbers that any thread can read. They order nothing, so every access is relaxed.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::Value;
use crate::error::on_drop;

/// A number that is seldom written, or by one thread only.
#[derive(Default)]
pub struct Level(AtomicU64);

impl Level {
    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline(always)]
    pub fn set(&self, level: u64) {
        self.0.store(level, Relaxed);
    }

    /// For its one writer.
    #[inline(always)]
    pub fn add(&self, change: i64) {
        self.set(self.get().wrapping_add_signed(change));
    }

    /// For any number of writers.
    #[inline]
    pub fn raise_to(&self, level: u64) {
        if level > self.get() {
            self.0.fetch_max(level, Relaxed);
        }
    }
}

/// The limits of a histogram's buckets, in nanoseconds: from 250 ns to 64 s, each about four times
/// the last.
const LIMITS: [u64; 15] = {
    let (mut limits, mut index) = ([0; 15], 0);
    while index < limits.len() {
        limits[index] =
            [250, 1000, 4000, 16_000, 64_000][index % 5] * 1000_u64.pow(index as u32 / 5);
        index += 1;
    }
    limits
};

/// Times that one thread measures.
#[derive(Default)]
pub(crate) struct Histogram {
    counts: [Level; LIMITS.len() + 1],
    nanoseconds: Level,
}

impl Histogram {
    pub fn observe(&self, time: Duration) {
        let time = time.as_nanos() as u64;
        self.counts[LIMITS.partition_point(|&limit| limit < time)].add(1);
        self.nanoseconds.add(time as i64);
    }

    pub(super) fn read(&self) -> Value {
        let (mut count, mut buckets) = (0, Vec::new());
        for (index, in_bucket) in self.counts.iter().enumerate() {
            count += in_bucket.get();
            buckets.extend(LIMITS.get(index).map(|&limit| (limit as f64 / 1e9, count)));
        }
        Value::Histogram { sum: self.nanoseconds.get() as f64 / 1e9, count, buckets }
    }
}

/// The bits of [`WaitClock::state`] that count the waits in progress.
const COUNT_BITS: u32 = 20;

/// Sums the time that any number of threads spend waiting, the waits in progress included.
pub(crate) struct WaitClock {
    zero: Instant,
    /// Above the count: the sum of the waits' ends less that of their starts, in microseconds. It
    /// wraps, and is one word so that a reader sees both parts of the same moment.
    state: AtomicU64,
    /// The highest total that a reader has been given, which does not wrap.
    reported: AtomicU64,
}

impl Default for WaitClock {
    fn default() -> Self {
        Self { zero: Instant::now(), state: 0.into(), reported: 0.into() }
    }
}

impl WaitClock {
    /// Counts a wait until the result is dropped.
    pub fn start(&self) -> impl Drop + Send {
        self.state.fetch_sub(self.now().wrapping_sub(1), Relaxed);
        on_drop(move || _ = self.state.fetch_add(self.now().wrapping_sub(1), Relaxed))
    }

    /// The total, which never falls.
    pub fn read(&self) -> Duration {
        // The time comes first, so that a reader who is delayed here counts too little.
        let (now, state) = (self.now(), self.state.load(Relaxed));
        let waiting = state % (1 << COUNT_BITS);
        let total = (state - waiting).wrapping_add(now.wrapping_mul(waiting));
        let catch_up = |reported: u64| {
            let gain = total.wrapping_sub(reported << COUNT_BITS) as i64 >> COUNT_BITS;
            Some(reported + u64::try_from(gain).ok()?)
        };
        let _ = self.reported.fetch_update(Relaxed, Relaxed, catch_up);
        Duration::from_micros(self.reported.load(Relaxed))
    }

    fn now(&self) -> u64 {
        (self.zero.elapsed().as_micros() as u64) << COUNT_BITS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_counts_in_the_first_bucket_whose_limit_it_does_not_pass() {
        let histogram = Histogram::default();
        for time in [250, 251, 65_000_000_000] {
            histogram.observe(Duration::from_nanos(time));
        }
        let Value::Histogram { sum, count, buckets } = histogram.read() else { unreachable!() };
        assert_eq!((sum, count), (65.000_000_501, 3));
        assert_eq!([buckets[0], buckets[1], buckets[14]], [(250e-9, 1), (1e-6, 2), (64.0, 2)]);
    }

    #[test]
    fn waits_add_up_while_they_last_and_past_the_wrap() {
        let before = (1 << (u64::BITS - COUNT_BITS)) - 1;
        let (state, reported) = ((before << COUNT_BITS).into(), before.into());
        let clock = WaitClock { state, reported, ..WaitClock::default() };
        let (waits, begun) = ([clock.start(), clock.start()], Instant::now());
        while begun.elapsed() < Duration::from_micros(101) {}
        assert!(clock.read() >= Duration::from_micros(before + 200));
        drop(waits);
        let (total, most) = (clock.read(), 2 * clock.zero.elapsed() + Duration::from_micros(2));
        assert!(total <= Duration::from_micros(before) + most && total == clock.read());
    }
}
