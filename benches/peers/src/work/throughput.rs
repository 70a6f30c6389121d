//! Mails a second, from the first post until the last mail has run.

use std::sync::{Barrier, OnceLock};
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::cores::on;
use crate::queue::{BatchQueue, Consumer, Payload, Queue, Wait};
use crate::rounds::Round;

/// Mails in one claim of the batch case.
const BATCH: usize = 64;

/// Mails that a producer sends between two looks at the clock.
const STRETCH: usize = 256;

/// Starts a producer's last mail, whose second word counts the mails before it.
const LAST: u64 = u64::MAX;

/// Adds up payloads until it has every mail of every producer, in whatever order they come.
pub struct Tally {
    sum: u64,
    mails: u64,
    announced: u64,
    producing: usize,
}

impl Tally {
    pub fn new(producers: usize) -> Self {
        Self { sum: 0, mails: 0, announced: 0, producing: producers }
    }

    /// Checks the sum against what the producers sent, and returns the number of mails.
    pub fn check(&self, sent: impl IntoIterator<Item = u64>) -> Result<u64> {
        let expected = sent.into_iter().map(sum_of_first).fold(0, u64::wrapping_add);
        ensure!(self.sum == expected, "the payloads add up to {}, not {expected}", self.sum);
        Ok(self.mails)
    }
}

impl Consumer for Tally {
    #[inline]
    fn accept(&mut self, [a, b, c]: Payload) -> bool {
        if a == LAST {
            self.producing -= 1;
            self.announced += b;
        } else {
            self.sum = self.sum.wrapping_add(a + b + c);
            self.mails += 1;
        }
        self.producing == 0 && self.mails == self.announced
    }
}

/// A producer's mail number `n`.
#[inline]
pub fn payload(n: u64) -> Payload {
    [n, 2 * n, 4 * n + 1]
}

/// The mail that ends a producer's run of `sent` mails.
pub fn last(sent: u64) -> Payload {
    [LAST, sent, 0]
}

fn sum_of_first(mails: u64) -> u64 {
    (mails * mails.saturating_sub(1) / 2).wrapping_mul(7).wrapping_add(mails)
}

/// Each mail is a post of its own.
pub fn single<Q: Queue>(round: &Round, producers: usize, capacity: usize) -> Result<f64> {
    measure::<Q>(round, producers, capacity, |sender, first| {
        (first..first + STRETCH as u64).for_each(|n| Q::send(sender, payload(n)));
    })
}

/// One producer posts [`BATCH`] mails at a time.
pub fn batched<Q: BatchQueue>(round: &Round, capacity: usize) -> Result<f64> {
    measure::<Q>(round, 1, capacity, |sender, first| {
        for first in (first..first + STRETCH as u64).step_by(BATCH) {
            Q::send_batch(sender, (0..BATCH).map(|n| payload(first + n as u64)));
        }
    })
}

fn measure<Q: Queue>(
    round: &Round,
    producers: usize,
    capacity: usize,
    send_stretch: impl Fn(&mut Q::Sender<Tally>, u64) + Sync,
) -> Result<f64> {
    let (sender, receiver) = Q::open::<Tally>(capacity, Wait::Default);
    let (ready, start) = (Barrier::new(producers + 1), OnceLock::new());
    let begin = || {
        ready.wait();
        *start.get_or_init(Instant::now)
    };
    let produce = &|mut sender| {
        let (deadline, mut sent) = (begin() + round.length, 0);
        while Instant::now() < deadline {
            send_stretch(&mut sender, sent);
            sent += STRETCH as u64;
        }
        Q::send(&mut sender, last(sent));
        sent
    };
    let consume = || {
        let (start, mut tally) = (begin(), Tally::new(producers));
        Q::serve(receiver, Wait::Default, &mut tally);
        (tally, start.elapsed())
    };
    thread::scope(|scope| {
        let spawn = |index| {
            let sender = sender.clone();
            scope.spawn(move || on(round.cores.producer(index), || produce(sender)))
        };
        let threads: Vec<_> = (0..producers).map(spawn).collect();
        let (tally, time) = crate::cores::run_on(round.cores.consumer, consume);
        let sent = threads.into_iter().map(|thread| thread.join().expect("a producer panicked"));
        Ok(tally.check(sent)? as f64 / time.as_secs_f64())
    })
}
