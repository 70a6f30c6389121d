//! How much a channel or an inlet may hold: about what its reader gets through in the *drain time*.
//!
//! A barrier waits behind all that is in flight, so a slow reader must be given little. The allowance
//! starts small, as nothing can be taken back once it is sent. All that the reader gets through adds
//! to it, so that of a fast one doubles with each round trip. Time wears it down again.

use std::time::{Duration, Instant};

pub struct DrainAllowance {
    least: usize,
    most: usize,
    drain_time: f64,
    /// What the reader has got through of late, as of `since`.
    credit: f64,
    since: Instant,
    /// That, within the bounds.
    current: usize,
    /// The amount at which the writer was last held back, unless it has gone on since.
    used_up_at: Option<usize>,
}

impl DrainAllowance {
    /// With a `drain_time` of `Duration::MAX` it is always `most`.
    pub fn new(least: usize, most: usize, drain_time: Duration) -> Self {
        let least = if drain_time == Duration::MAX { most } else { least.min(most) };
        let (drain_time, since) = (drain_time.as_secs_f64(), Instant::now());
        Self {
            least,
            most,
            drain_time,
            credit: least as f64,
            since,
            current: least,
            used_up_at: None,
        }
    }

    pub fn current(&self) -> usize {
        self.current
    }

    #[inline]
    pub fn is_fixed(&self) -> bool {
        self.least == self.most
    }

    pub fn most(&self) -> usize {
        self.most
    }

    /// The reader has got through `amount` more.
    pub fn earn(&mut self, amount: usize) {
        if !self.is_fixed() {
            self.earn_at(amount, Instant::now());
        }
    }

    /// At a steady rate, the credit settles at that rate times the drain time.
    fn earn_at(&mut self, amount: usize, now: Instant) {
        let passed = (now - std::mem::replace(&mut self.since, now)).as_secs_f64();
        self.set((self.credit + amount as f64) * self.drain_time / (self.drain_time + passed));
    }

    /// The writer may send no more than the `amount` that it has.
    pub fn use_up(&mut self, amount: usize) {
        self.used_up_at = Some(amount);
    }

    /// The writer goes on. If the reader has run dry while it was held back, then the allowance set the
    /// rate that was measured, and must grow however long the round trip took.
    pub fn go_on(&mut self, reader_ran_dry: bool) {
        if let Some(too_little) = self.used_up_at.take().filter(|_| reader_ran_dry) {
            self.set(self.credit.max(2.0 * too_little as f64));
        }
    }

    /// Some credit above the most rides out a hiccup. Much would hide that a reader has turned slow.
    fn set(&mut self, credit: f64) {
        self.credit = credit.min(2.0 * self.most as f64);
        self.current = (self.credit.round() as usize).clamp(self.least, self.most);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: Duration = Duration::from_millis(1);

    fn allowance() -> DrainAllowance {
        DrainAllowance::new(10, 100_000, 100 * MILLISECOND)
    }

    /// The reader gets through all that it may, so many times, and takes `round_trip` for that.
    fn drain(allowance: &mut DrainAllowance, times: usize, round_trip: Duration) {
        for _ in 0..times {
            allowance.use_up(allowance.current);
            allowance.earn_at(allowance.current, allowance.since + round_trip);
            allowance.go_on(true);
        }
    }

    #[test]
    fn it_follows_the_rate_up_and_down_within_its_bounds() {
        let mut allowance = allowance();
        for (per_millisecond, expected) in [(1, 100), (5000, 100_000), (30, 3000), (0, 10)] {
            for _ in 0..1500 {
                allowance.earn_at(per_millisecond, allowance.since + MILLISECOND);
            }
            assert_eq!(allowance.current(), expected);
        }
    }

    #[test]
    fn it_doubles_while_it_starves_the_reader_however_slow_the_round_trip() {
        for round_trip in [Duration::ZERO, 1000 * MILLISECOND] {
            let mut allowance = allowance();
            drain(&mut allowance, 5, round_trip);
            assert_eq!(allowance.current(), 320);
        }
    }

    #[test]
    fn a_reader_that_runs_dry_by_itself_earns_nothing() {
        let mut allowance = allowance();
        allowance.use_up(10);
        allowance.go_on(false);
        allowance.go_on(true);
        assert_eq!(allowance.current(), 10);
    }
}
