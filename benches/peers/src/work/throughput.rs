//! Mails a second, from the first post until the last mail has run.

use std::sync::{Barrier, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::cores::{on, run_on};
use crate::queue::{BatchQueue, CAPACITY, Consumer, Payload, Queue, Wait};
use crate::rounds::Round;

/// Mails in one claim of the batch case.
const BATCH: usize = 64;

/// Mails that a producer sends between two looks at the clock.
pub const STRETCH: usize = 256;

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
pub fn single<Q: Queue>(round: &Round, producers: usize, capacity: usize) -> Result<f64>
where
    Q::Sender<Tally>: Clone,
{
    let (sender, receiver) = Q::open::<Tally>(capacity, Wait::Default);
    measure::<Q>(round, vec![sender; producers], receiver, send_singly::<Q>)
}

/// The same for a queue that allows only one producer.
pub fn alone<Q: Queue>(round: &Round) -> Result<f64> {
    let (sender, receiver) = Q::open::<Tally>(CAPACITY, Wait::Default);
    measure::<Q>(round, vec![sender], receiver, send_singly::<Q>)
}

#[inline]
fn send_singly<Q: Queue>(sender: &mut Q::Sender<Tally>, first: u64) {
    (first..first + STRETCH as u64).for_each(|n| Q::send(sender, payload(n)));
}

/// A busy producer, beside one that posts every millisecond. Returns the mails a second, and the 99th
/// percentile of the nanoseconds that those rare posts take.
pub fn mixed<Q: Queue>(round: &Round) -> Result<(f64, f64)>
where
    Q::Sender<Tally>: Clone,
{
    let (busy, receiver) = Q::open::<Tally>(CAPACITY, Wait::Default);
    let times = Mutex::new(Vec::new());
    let send = |(sender, rare): &mut (Q::Sender<Tally>, Option<u64>), first| match rare {
        None => send_singly::<Q>(sender, first),
        Some(sent) => {
            thread::sleep(Duration::from_millis(1));
            let start = Instant::now();
            Q::send(sender, payload(*sent));
            let time = start.elapsed();
            times.lock().expect("nothing panics").push(time);
            *sent += 1;
        }
    };
    let send_last = |(sender, rare): &mut (Q::Sender<Tally>, Option<u64>), sent| {
        Q::send(sender, last(rare.unwrap_or(sent)))
    };
    let senders = vec![(busy.clone(), None), (busy, Some(0))];
    let (sent, tally, time) = race(round, senders, send, send_last, || {
        let mut tally = Tally::new(2);
        Q::serve(receiver, Wait::Default, &mut tally);
        tally
    });
    let mut times = times.into_inner().expect("nothing panics");
    times.sort_unstable();
    let mails = tally.check([sent[0], times.len() as u64])?;
    let slow =
        times.get(times.len() * 99 / 100).context("the turn was too short for a rare post")?;
    Ok((mails as f64 / time.as_secs_f64(), slow.as_nanos() as f64))
}

/// One producer posts [`BATCH`] mails at a time.
pub fn batched<Q: BatchQueue>(round: &Round) -> Result<f64> {
    let (sender, receiver) = Q::open::<Tally>(CAPACITY, Wait::Default);
    measure::<Q>(round, vec![sender], receiver, |sender, first| {
        for first in (first..first + STRETCH as u64).step_by(BATCH) {
            Q::send_batch(sender, (0..BATCH).map(|n| payload(first + n as u64)));
        }
    })
}

fn measure<Q: Queue>(
    round: &Round,
    senders: Vec<Q::Sender<Tally>>,
    receiver: Q::Receiver<Tally>,
    send_stretch: impl Fn(&mut Q::Sender<Tally>, u64) + Sync,
) -> Result<f64> {
    let producers = senders.len();
    let send_last = |sender: &mut _, sent| Q::send(sender, last(sent));
    let (sent, tally, time) = race(round, senders, send_stretch, send_last, || {
        let mut tally = Tally::new(producers);
        Q::serve(receiver, Wait::in_traffic(round), &mut tally);
        tally
    });
    Ok(tally.check(sent)? as f64 / time.as_secs_f64())
}

/// Starts a consumer, and a producer for each sender, at once. A producer sends stretches until the
/// turn is over and then its last mail; both functions are told how many it has sent so far.
///
/// Returns how many each sent, what the consumer returned, and how long the consumer took.
pub fn race<S: Send, T: Send>(
    round: &Round,
    senders: Vec<S>,
    send_stretch: impl Fn(&mut S, u64) + Sync,
    send_last: impl Fn(&mut S, u64) + Sync,
    consume: impl FnOnce() -> T + Send,
) -> (Vec<u64>, T, Duration) {
    let (ready, start) = (Barrier::new(senders.len() + 1), OnceLock::new());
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
        send_last(&mut sender, sent);
        // The sender lives on until the consumer has finished, so no queue sees a disconnection.
        (sent, sender)
    };
    thread::scope(|scope| {
        let spawn = |(index, sender)| {
            scope.spawn(move || on(round.cores.producer(index), || produce(sender)))
        };
        let threads: Vec<_> = senders.into_iter().enumerate().map(spawn).collect();
        let (consumed, time) = run_on(round.cores.consumer, || {
            let start = begin();
            (consume(), start.elapsed())
        });
        let sent = threads.into_iter().map(|thread| thread.join().expect("a producer panicked").0);
        (sent.collect(), consumed, time)
    })
}
