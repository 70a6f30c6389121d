//! Timing one in so many of the items that pass through a queue.
//!
//! Items are numbered in order, so both ends know which are sampled without telling each other. The
//! producer leaves the time in a table beside the queue. That orders nothing, and is relaxed.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::{Histogram, Report};
use crate::{ErrorKind, Result};

/// The low bits of a stamp say which lap of the table it is from. The rest is the time in
/// nanoseconds, which wraps after 26 days.
const LAP_BITS: u32 = 13;

pub(crate) struct Sampler {
    /// A power of two. Its multiples are sampled.
    every: u64,
    zero: Instant,
    stamps: Box<[AtomicU64]>,
    delays: Histogram,
    runs: Histogram,
}

impl Sampler {
    /// For a queue whose items' numbers span at most `span`. There is none if `every` is 0.
    pub fn new(every: u32, span: u64) -> Result<Option<Box<Self>>> {
        if every == 0 {
            return Ok(None);
        }
        let (every, mut stamps) = (u64::from(every), Vec::new());
        let len = (span / every) as usize + 2;
        stamps.try_reserve_exact(len).map_err(|_| ErrorKind::OutOfMemory)?;
        stamps.resize_with(len, AtomicU64::default);
        let (zero, (delays, runs)) = (Instant::now(), Default::default());
        Ok(Some(Box::new(Self { every, zero, stamps: stamps.into(), delays, runs })))
    }

    /// The first sampled item from `item` on.
    pub fn next_from(&self, item: u64) -> u64 {
        item.next_multiple_of(self.every)
    }

    /// These items are entering the queue.
    pub fn stamp(&self, items: Range<u64>) {
        for item in (self.next_from(items.start)..items.end).step_by(self.every as usize) {
            let (place, lap) = self.place(item);
            place.store(self.now() << LAP_BITS | lap, Relaxed);
        }
    }

    /// These items are about to be handled together. If one is sampled, it returns the time for
    /// [`finish`](Self::finish).
    pub fn start(&self, items: Range<u64>) -> Option<u64> {
        let item = Some(self.next_from(items.start)).filter(|item| items.contains(item))?;
        let (place, lap) = self.place(item);
        let (stamp, now) = (place.load(Relaxed), self.now());
        // The consumer can be there before the stamp, in which case the item has not waited.
        let is_stamped = stamp != 0 && stamp % (1 << LAP_BITS) == lap;
        let delay = (now << LAP_BITS).wrapping_sub(stamp.wrapping_sub(lap)) as i64 >> LAP_BITS;
        self.delays.observe(Duration::from_nanos(if is_stamped { delay.max(0) as u64 } else { 0 }));
        Some(now)
    }

    pub fn finish(&self, start: u64) {
        self.runs.observe(Duration::from_nanos(self.now().saturating_sub(start)));
    }

    pub fn report(&self, report: &mut Report<'_>) {
        let help = "How long sampled mails or values waited in the queue.";
        report.histogram("corepost_queue_delay_seconds", &self.delays, help);
        let help = "How long sampled mails, or slices of a feed, ran.";
        report.histogram("corepost_queue_run_seconds", &self.runs, help);
    }

    fn place(&self, item: u64) -> (&AtomicU64, u64) {
        let (sample, len) = (item / self.every, self.stamps.len() as u64);
        (&self.stamps[(sample % len) as usize], sample / len % (1 << LAP_BITS))
    }

    fn now(&self) -> u64 {
        self.zero.elapsed().as_nanos() as u64
    }
}
