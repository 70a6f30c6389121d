//! A bare compare-and-swap loop: what a queue with a shared tail could do if it carried nothing.

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, ensure};
use crossbeam_utils::CachePadded;

use super::throughput::{STRETCH, race};
use crate::rounds::Round;

#[derive(Default)]
pub struct Tail(CachePadded<AtomicU64>);

// Ordering: that of a claim in corepost's ring, though the word carries only its own value.
impl Tail {
    /// Makes so many claims, one at a time.
    #[inline]
    pub fn claim_each(&self, claims: u64) {
        for _ in 0..claims {
            let mut seen = self.claimed();
            while let Err(now) =
                self.0.compare_exchange_weak(seen, seen + 1, Ordering::SeqCst, Ordering::Relaxed)
            {
                seen = now;
            }
        }
    }

    #[inline]
    pub fn claimed(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// Claims a second, by producers that are placed as in the cases that post.
pub fn claims(round: &Round, producers: usize) -> Result<f64> {
    let tail = Tail::default();
    let stretch = |tail: &mut &Tail, _| tail.claim_each(STRETCH as u64);
    let (made, (), _) = race(round, vec![&tail; producers], stretch, |_, _| (), || ());
    ensure!(tail.claimed() == made.iter().sum::<u64>(), "a claim was lost");
    Ok(tail.claimed() as f64 / round.length.as_secs_f64())
}
