//! What a producer does when another has beaten it to `tail`.
//!
//! Two that take turns there move its line between their cores for every post. So the loser lets the
//! winner have a run, and then tries in earnest, which ends that run. Its pause has a bound, so no
//! producer falls further behind with each loss.

use super::{Ring, TICKET};
use crate::sync::{Ordering, SPINS, spin_loop};

/// How long it pauses: about a microsecond.
const PAUSE: u32 = 48;
/// The quick tries that follow. The first only fetches the line, so the second should win.
const TRIES_AFTER_A_PAUSE: u32 = 4;
/// The fewest claims in that time which show that the winner is busy.
const RUN: u64 = 16;
/// Runs that are interrupted within so many tickets of each other show that several producers are.
const RECENT: u64 = 1 << 13;
/// The loser then pauses so much longer, as a change of producer may cost most of a short run.
const LONG_PAUSE: u32 = 7 * PAUSE;

impl Ring {
    /// Comes after each loss, with the number of those before it.
    #[cold]
    #[inline(never)]
    pub(super) fn back_off(&self, losses: u32) {
        if !SPINS || !losses.is_multiple_of(TRIES_AFTER_A_PAUSE) {
            return;
        }
        // Ordering: here and below, they only choose the length of the pause.
        let ticket = || self.producers.tail.load(Ordering::Relaxed) & TICKET;
        let before = ticket();
        (0..PAUSE).for_each(|_| spin_loop());
        let after = ticket();
        if after >= before + RUN && after < self.interrupted.swap(after, Ordering::Relaxed) + RECENT
        {
            (0..LONG_PAUSE).for_each(|_| spin_loop());
        }
    }
}
