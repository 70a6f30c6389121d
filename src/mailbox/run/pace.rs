//! Noticing that time has passed, without reading a clock after every mail.
//!
//! The clock is read after each mail while mails are slow, and ever more seldom while they are fast.

use std::time::Duration;

use crate::sync::SPINS;

/// The most mails between two readings.
const LONGEST_STRIDE: u32 = 32;

pub(crate) struct Pace {
    interval: Duration,
    stride: u32,
    /// The mails that may still pass before the one that is followed by a reading.
    spare: u32,
    last_reading: Duration,
    /// When the interval began, if it has.
    start: Option<Duration>,
}

impl Pace {
    /// The first interval has run out already.
    #[inline]
    pub(crate) fn new(interval: Duration) -> Self {
        let zero = Duration::ZERO;
        // A model must not depend on the time, so there every interval has always run out.
        let interval = if SPINS { interval } else { zero };
        Self { interval, stride: 1, spare: 0, last_reading: zero, start: Some(zero) }
    }

    /// How many mails may follow the next without a call of `is_due`.
    #[inline(always)]
    pub(crate) fn spare(&self) -> u32 {
        self.spare
    }

    /// Begins a new interval at the next reading.
    #[inline(always)]
    pub(crate) fn restart(&mut self) {
        self.start = None;
    }

    /// Has the next call read the clock.
    pub(crate) fn read_soon(&mut self) {
        (self.stride, self.spare) = (1, 0);
    }

    /// Counts `mails`, and says whether the interval has run out. If so, the next one begins.
    #[inline(always)]
    pub(crate) fn is_due(&mut self, mails: u32, clock: impl FnOnce() -> Duration) -> bool {
        if let Some(spare) = self.spare.checked_sub(mails) {
            self.spare = spare;
            return false;
        }
        self.is_due_at(clock())
    }

    fn is_due_at(&mut self, now: Duration) -> bool {
        let fast = now.saturating_sub(self.last_reading) < self.interval / 4;
        self.stride = if fast { (2 * self.stride).min(LONGEST_STRIDE) } else { 1 };
        (self.spare, self.last_reading) = (self.stride - 1, now);
        let due = now.saturating_sub(*self.start.get_or_insert(now)) >= self.interval;
        if due {
            self.start = Some(now);
        }
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs mails that each take `each`, and returns the readings and the intervals that ran out.
    fn run(pace: &mut Pace, now: &mut Duration, mails: u32, each: Duration) -> (u32, usize) {
        let mut readings = 0;
        let due = (0..mails).filter(|_| {
            *now += each;
            pace.is_due(1, || {
                readings += 1;
                *now
            })
        });
        let due = due.count();
        (readings, due)
    }

    #[test]
    fn fast_mails_seldom_read_the_clock_and_slow_ones_always_do() {
        let millisecond = Duration::from_millis(1);
        let (pace, now) = (&mut Pace::new(millisecond), &mut Duration::default());
        assert_eq!(run(pace, now, 31 + 3200, Duration::from_nanos(10)), (105, 0));
        assert_eq!(run(pace, now, 32 + 10, millisecond), (11, 11));
    }
}
