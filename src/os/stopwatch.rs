//! Time in one of two states, which one thread switches and any thread reads.
//!
//! It orders nothing, so every access is relaxed.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Splits its life into the time for which it ran and the time for which it stood.
pub(crate) struct Stopwatch {
    start: Instant,
    /// The lowest bit says "running". The rest is the total of the other state, which stands still.
    state: AtomicU64,
    /// The age at which it ended, or `u64::MAX`.
    end: AtomicU64,
    /// The highest totals that readers have been given.
    reported: [AtomicU64; 2],
}

impl Default for Stopwatch {
    fn default() -> Self {
        let (state, reported) = Default::default();
        Self { start: Instant::now(), state, end: AtomicU64::new(u64::MAX), reported }
    }
}

impl Stopwatch {
    fn age(&self) -> u64 {
        (self.start.elapsed().as_nanos() as u64).min(self.end.load(Relaxed))
    }

    /// Starts or stops it, and returns whether it was running.
    pub(crate) fn set_running(&self, running: bool) -> bool {
        let state = self.state.load(Relaxed);
        let was_running = state & 1 == 1;
        if running != was_running {
            let other = self.age().saturating_sub(state >> 1);
            self.state.store(other << 1 | u64::from(running), Relaxed);
        }
        was_running
    }

    /// Fixes both totals for good.
    pub(crate) fn end(&self) {
        self.end.store(self.age(), Relaxed);
    }

    /// How long it has run, and how long it has stood. Neither ever falls.
    pub(crate) fn read(&self) -> (Duration, Duration) {
        // The age comes first, so that a reader who is delayed here counts too little.
        let (age, state) = (self.age(), self.state.load(Relaxed));
        let (standing, moving) = (state >> 1, age.saturating_sub(state >> 1));
        let (ran, stood) = if state & 1 == 1 { (moving, standing) } else { (standing, moving) };
        // The owner reads the clock a moment before it switches. A reader may have counted that
        // moment for the old state, and must not see it taken back.
        let report = |highest: &AtomicU64, time: u64| {
            Duration::from_nanos(highest.fetch_max(time, Relaxed).max(time))
        };
        (report(&self.reported[0], ran), report(&self.reported[1], stood))
    }
}
