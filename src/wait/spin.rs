//! Spinning before a sleep, for as long as that pays.
//!
//! On a shared core a spin only delays the thread that is waited for. So a thread whose spins keep
//! failing gives its core up at once, and spins only now and then, to see whether that has changed.

use std::cell::Cell;

use crate::os::Deadline;
use crate::sync::{SPINS, spin_loop, thread};

/// The spins in a row that may fail, and how many waits then lie between two tries.
const FAILURES: u32 = 4;
const BETWEEN_TRIES: u32 = 16;
/// A spin has this many pauses, which double in length: two microseconds or so in all.
const PAUSES: u32 = 7;
/// How often the core is given up after that. With fewer, producers that share the owner's core fall asleep.
const YIELDS: u32 = 16;

/// Each thread keeps a score for each.
#[derive(Clone, Copy)]
pub(crate) enum Spin {
    ForWork,
    ForAnOwner,
}

thread_local!(static FAILED: [Cell<u32>; 2] = const { [Cell::new(0), Cell::new(0)] });

impl Spin {
    #[inline]
    pub(crate) fn has_paid(self) -> bool {
        FAILED.with(|failed| failed[self as usize].get() < FAILURES)
    }

    /// Calls `spin`, unless this wait should go without.
    #[inline(always)]
    pub(crate) fn attempt<T>(self, spin: impl FnOnce() -> Option<T>) -> Option<T> {
        let failed = FAILED.with(|failed| failed[self as usize].get());
        let found =
            (failed < FAILURES || failed.is_multiple_of(BETWEEN_TRIES)).then(spin).flatten();
        FAILED.with(|it| {
            it[self as usize].set(if found.is_some() { 0 } else { failed.wrapping_add(1) })
        });
        found
    }
}

/// Spins and then yields for a few microseconds, until `look` finds something.
pub(crate) fn spin_until<T>(deadline: Deadline, mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let mut repeat = |times, pause: fn(u32)| {
        let mut steps = (0..times).take_while(|_| SPINS && !deadline.passed());
        steps.find_map(|step| {
            look().or_else(|| {
                pause(step);
                None
            })
        })
    };
    Spin::ForAnOwner
        .attempt(|| repeat(PAUSES, |step| (0..1 << step).for_each(|_| spin_loop())))
        .or_else(|| repeat(YIELDS, |_| thread::yield_now()))
}
