//! Counters that any thread can read. They order nothing, so every access is relaxed.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::MAX_CLASSES;
use super::control::Shared;

/// The counters of one class.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub struct ClassStats {
    /// Mails waiting to run, open reservations included.
    pub depth: u64,
    /// Mails that have started to run.
    pub run: u64,
    /// Posts, batches and reservations that were refused.
    pub refused: u64,
}

/// The counters of a mailbox. Each is read on its own, so they may disagree while mail moves.
/// Only a depth ever falls.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Stats {
    /// Time in the loop with work to do, and in the first microseconds of each wait.
    pub busy: Duration,
    /// The rest of the time from creation to close.
    pub idle: Duration,
    classes: [ClassStats; MAX_CLASSES],
    class_count: usize,
}

impl Stats {
    pub(super) fn read(shared: &Shared) -> Self {
        let mut classes = [ClassStats::default(); MAX_CLASSES];
        for (stats, class) in classes.iter_mut().zip(&shared.classes) {
            stats.depth = if shared.is_emptied() { 0 } else { class.ring.depth() };
            stats.run = class.ring.taken();
            stats.refused = class.refused.load(Relaxed);
        }
        let (busy, idle) = shared.stopwatch.read();
        Self { busy, idle, classes, class_count: shared.classes.len() }
    }

    /// Each class, highest first.
    pub fn classes(&self) -> &[ClassStats] {
        &self.classes[..self.class_count]
    }
}

/// Splits the life of a mailbox into busy and idle time. Only the owner switches it.
pub(super) struct Stopwatch {
    start: Instant,
    /// The lowest bit says "busy". The rest is the total of the other state, which stands still.
    state: AtomicU64,
    /// The age at close, or `u64::MAX`.
    end: AtomicU64,
    /// The highest busy and idle times that readers have been given.
    reported: [AtomicU64; 2],
}

impl Stopwatch {
    pub(super) fn new() -> Self {
        let (state, reported) = Default::default();
        Self { start: Instant::now(), state, end: AtomicU64::new(u64::MAX), reported }
    }

    fn age(&self) -> u64 {
        (self.start.elapsed().as_nanos() as u64).min(self.end.load(Relaxed))
    }

    /// Switches to `busy` or idle, and returns whether it was busy.
    pub(super) fn set_busy(&self, busy: bool) -> bool {
        let state = self.state.load(Relaxed);
        let was_busy = state & 1 == 1;
        if busy != was_busy {
            self.state.store(self.age().saturating_sub(state >> 1) << 1 | u64::from(busy), Relaxed);
        }
        was_busy
    }

    pub(super) fn stop(&self) {
        self.end.store(self.age(), Relaxed);
    }

    /// Busy time and idle time.
    fn read(&self) -> (Duration, Duration) {
        // The age comes first, so that a reader who is delayed here counts too little.
        let (age, state) = (self.age(), self.state.load(Relaxed));
        let (standing, moving) = (state >> 1, age.saturating_sub(state >> 1));
        let (busy, idle) = if state & 1 == 1 { (moving, standing) } else { (standing, moving) };
        // The owner reads the clock a moment before it switches. A reader may have counted that
        // moment for the old state, and must not see it taken back.
        let report = |highest: &AtomicU64, time: u64| {
            Duration::from_nanos(highest.fetch_max(time, Relaxed).max(time))
        };
        (report(&self.reported[0], busy), report(&self.reported[1], idle))
    }
}
