//! When the owner should let a producer get ahead.
//!
//! An owner that runs right behind a producer reads each slot while it is being written, so the
//! line crosses between their cores several times. A short pause puts a gap between them. It would
//! only delay a producer that is waiting for an answer, so a pause has to earn the next one.

/// The fewest mails that make a pause worth repeating.
const WORTH_A_PAUSE: u32 = 16;
/// The chances that are passed up after a pause that was not worth it.
const PASSES: u32 = 1024;

#[derive(Default)]
pub(crate) struct CatchUp {
    /// Mails run since the owner last caught up.
    mails: u32,
    paused: bool,
    passes: u32,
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
        if self.paused && mails < WORTH_A_PAUSE {
            self.passes = PASSES;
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
        assert_eq!(pauses(&mut CatchUp::default(), 2, 5000), 5);
    }

    #[test]
    fn a_steady_producer_is_trailed_across_batches() {
        let catch_up = &mut CatchUp::default();
        assert_eq!(pauses(catch_up, 40, 100), 100);
        assert!(!catch_up.pauses_after(256, false));
        assert!(catch_up.pauses_after(1, true));
    }
}
