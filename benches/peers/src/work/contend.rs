//! Two producers on different cores fill an empty queue while nobody takes from it, so that they
//! contend for its tail even on a machine with two cores.

use std::hint::spin_loop;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::locked::Tail;
use super::throughput::{Tally, last, payload};
use crate::queue::{Queue, Wait};
use crate::rounds::Round;

/// As in cpp/contend.hpp.
const ROOM: usize = 1 << 16;
const MAILS_EACH: u64 = 32_000;

/// Mails a second. Each fill has a new queue, which is emptied afterwards to check it.
pub fn fill<Q: Queue>(round: &Round) -> Result<f64>
where
    Q::Sender<Tally>: Clone,
{
    repeat(round, || {
        let (mut sender, receiver) = Q::open::<Tally>(ROOM, Wait::Default);
        let time = at_once(round, [sender.clone(), sender.clone()], |sender| {
            (0..MAILS_EACH).for_each(|n| Q::send(sender, payload(n)));
        });
        (0..2).for_each(|_| Q::send(&mut sender, last(MAILS_EACH)));
        let mut tally = Tally::new(2);
        Q::serve(receiver, Wait::Default, &mut tally);
        tally.check([MAILS_EACH; 2])?;
        Ok(time)
    })
}

/// The same with only a tail to claim from.
pub fn locked(round: &Round) -> Result<f64> {
    repeat(round, || {
        let tail = Tail::default();
        let time = at_once(round, [&tail; 2], |tail| tail.claim_each(MAILS_EACH));
        ensure!(tail.claimed() == 2 * MAILS_EACH, "a claim was lost");
        Ok(time)
    })
}

fn repeat(round: &Round, fill: impl Fn() -> Result<Duration>) -> Result<f64> {
    let (deadline, mut mails, mut time) = (Instant::now() + round.length, 0, Duration::ZERO);
    while mails == 0 || Instant::now() < deadline {
        time += fill()?;
        mails += 2 * MAILS_EACH;
    }
    Ok(mails as f64 / time.as_secs_f64())
}

/// The time from when the first producer starts until both have finished.
fn at_once<S: Send>(round: &Round, [a, b]: [S; 2], produce: impl Fn(&mut S) + Sync) -> Duration {
    let ready = AtomicU8::new(0);
    let timed = |mut sender| {
        // A barrier that sleeps would give one of them a long start.
        // Ordering: the count carries nothing but its own value.
        ready.fetch_add(1, Ordering::Relaxed);
        while ready.load(Ordering::Relaxed) < 2 {
            spin_loop();
        }
        let start = Instant::now();
        produce(&mut sender);
        start..Instant::now()
    };
    let (a, b) = round.cores.pair(|| timed(a), || timed(b));
    a.end.max(b.end) - a.start.min(b.start)
}
