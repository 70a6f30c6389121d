//! When the owner should let a producer get ahead.
//!
//! An owner that runs right behind a producer reads each slot while it is being written, so the
//! line crosses between their cores several times. A short pause puts a gap between them. It would
//! only delay a producer that is waiting for an answer, so a pause has to earn the next one.

use std::ops::Range;

/// The fewest mails that make a pause worth repeating.
const WORTH_A_PAUSE: u32 = 16;
/// The most chances that are passed up after a pause that was not worth it.
const MOST_PASSES: u32 = 1024;
/// The most pauses in a row. Between distant cores, catching up costs about as much as two.
const LONGEST_ROW: u32 = 4;

/// For each pause after the first of a row, how much mail must be waiting: enough to show that the
/// producer keeps its pace, and not so much that it could run out of room.
pub(crate) fn depths_to_pause_again(capacity: u64) -> impl Iterator<Item = Range<u64>> {
    (1..LONGEST_ROW).map(move |pauses| u64::from(pauses * WORTH_A_PAUSE)..capacity * 3 / 8)
}

#[derive(Default)]
pub(crate) struct CatchUp {
    /// Mails run since the owner last caught up.
    mails: u32,
    paused: bool,
    passes: u32,
    /// The passes after the last pause. They double while pauses fail, so one stall of a producer costs little.
    penalty: u32,
}

impl CatchUp {
    /// Counts a streak of mails, and says whether to pause after it.
    #[inline(always)]
    pub(crate) fn pauses_after(&mut self, streak: u32, caught_up: bool) -> bool {
        self.mails = self.mails.saturating_add(streak);
        if !caught_up {
            return false;
        }
        let mails = std::mem::take(&mut self.mails);
        if self.paused {
            let doubled = (2 * self.penalty).clamp(1, MOST_PASSES);
            self.penalty = if mails < WORTH_A_PAUSE { doubled } else { 0 };
            self.passes = self.penalty;
        }
        self.paused = mails > 1 && self.passes == 0;
        self.passes = self.passes.saturating_sub(u32::from(mails > 1));
        self.paused
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pauses(catch_up: &mut CatchUp, streak: u32, times: u32) -> usize {
        (0..times).filter(|_| catch_up.pauses_after(streak, true)).count()
    }

    #[test]
    fn single_mails_never_pause() {
        assert_eq!(pauses(&mut CatchUp::default(), 1, 5000), 0);
    }

    #[test]
    fn short_bursts_seldom_pause() {
        let catch_up = &mut CatchUp::default();
        assert_eq!([pauses(catch_up, 2, 1030), pauses(catch_up, 2, 5000)], [10, 5]);
    }

    #[test]
    fn one_stall_of_a_steady_producer_costs_one_pause() {
        let catch_up = &mut CatchUp::default();
        let counts = [(40, 10), (2, 1), (40, 10)].map(|it| pauses(catch_up, it.0, it.1));
        assert_eq!(counts, [10, 0, 10]);
    }

    #[test]
    fn a_steady_producer_is_trailed_across_batches() {
        let catch_up = &mut CatchUp::default();
        assert_eq!(pauses(catch_up, 40, 100), 100);
        assert!(!catch_up.pauses_after(256, false));
        assert!(catch_up.pauses_after(1, true));
    }
}
