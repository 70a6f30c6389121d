//! How a rival waits, and the pause that it is given because corepost has one.

use std::hint::spin_loop;

use crossbeam_utils::Backoff;

use super::Wait;

/// The length of the pause in spins, as in corepost's own loop and in cpp/harness.hpp.
const PAUSE: u32 = 64;

/// A consumer that takes everything at once has caught up if it finds fewer values than this.
const FEW: usize = 256;

/// Leaves the queue alone for about so many microseconds, so that the producer gets ahead.
#[inline]
fn pause(times: u32) {
    (0..times * PAUSE).for_each(|_| spin_loop());
}

/// Repeats an attempt on a queue that cannot block, as crossbeam advises unless told to spin.
#[inline]
pub fn retry<T>(wait: Wait, mut attempt: impl FnMut() -> Option<T>) -> T {
    let backoff = Backoff::new();
    loop {
        match attempt() {
            Some(value) => return value,
            None if wait == Wait::Spin => spin_loop(),
            None => backoff.snooze(),
        }
    }
}

/// Takes values one at a time until `run` returns true. `take` waits for one, as the queue would.
#[inline]
pub fn serve_each<T>(
    wait: Wait,
    try_take: impl Fn() -> Option<T>,
    take: impl Fn() -> T,
    mut run: impl FnMut(T) -> bool,
) {
    let take_pausing = |times| {
        try_take().unwrap_or_else(|| {
            pause(times);
            take()
        })
    };
    match wait {
        Wait::Spin => while !run(retry(wait, &try_take)) {},
        Wait::Pausing(times) => while !run(take_pausing(times)) {},
        Wait::Default | Wait::Sleep => while !run(take()) {},
    }
}

/// Repeats `run_all`, which runs all the values that are waiting, if any, and returns their number
/// and whether the last one was among them.
#[inline]
pub fn serve_batches(wait: Wait, mut run_all: impl FnMut() -> Option<(usize, bool)>) {
    while let (count, false) = retry(wait, &mut run_all) {
        if let (Wait::Pausing(times), ..FEW) = (wait, count) {
            pause(times);
        }
    }
}
