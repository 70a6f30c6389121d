//! One mail at a time goes from one thread's queue to another's, and an answer comes back.

use std::hint::spin_loop;
use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use crossbeam_utils::CachePadded;
use hdrhistogram::Histogram;

use super::{latencies, nanos_since, spin_until};
use crate::queue::{CAPACITY, Consumer, Corepost, Payload, Queue, Wait};
use crate::rounds::Round;

/// Ends the exchange, in place of a trip's number.
const STOP: u64 = u64::MAX;

/// How long each side keeps the mail under [`Wait::Sleep`], so that the other is truly asleep.
/// This time is not counted.
const HOLD: Duration = Duration::from_micros(200);

/// Times trips until the round is over.
struct Stopwatch {
    times: Histogram<u64>,
    left: Instant,
    deadline: Instant,
}

impl Stopwatch {
    fn start(length: Duration) -> Self {
        let (times, now) = (latencies(), Instant::now());
        Self { times, left: now, deadline: now + length }
    }

    /// Records a trip, less the time for which it was held, and says whether to make another.
    #[inline]
    fn arrive(&mut self, held: u64) -> bool {
        self.times.saturating_record(nanos_since(self.left) - held);
        self.left < self.deadline
    }

    /// Starts a trip and returns its number.
    #[inline]
    fn leave(&mut self) -> u64 {
        self.left = Instant::now();
        self.times.len() + 1
    }
}

/// Keeps the mail if the other side is to fall asleep, and returns the nanoseconds that took.
#[inline]
fn hold(wait: Wait) -> u64 {
    if wait != Wait::Sleep {
        return 0;
    }
    let start = Instant::now();
    spin_until(start + HOLD);
    nanos_since(start)
}

struct Near<Q: Queue> {
    far: Q::Sender<Far<Q>>,
    wait: Wait,
    watch: Stopwatch,
    sum: u64,
}

impl<Q: Queue> Near<Q> {
    #[inline]
    fn ping(&mut self) {
        hold(self.wait);
        let trip = self.watch.leave();
        Q::send(&mut self.far, [trip, 2 * trip, 0]);
    }
}

impl<Q: Queue> Consumer for Near<Q> {
    #[inline]
    fn accept(&mut self, [a, b, held]: Payload) -> bool {
        let again = self.watch.arrive(held);
        self.sum += a + b;
        if again {
            self.ping();
        } else {
            Q::send(&mut self.far, [STOP, 0, 0]);
        }
        !again
    }
}

struct Far<Q: Queue> {
    near: Q::Sender<Near<Q>>,
    wait: Wait,
}

impl<Q: Queue> Consumer for Far<Q> {
    #[inline]
    fn accept(&mut self, [a, b, _]: Payload) -> bool {
        if a != STOP {
            Q::send(&mut self.near, [a, b, hold(self.wait)]);
        }
        a == STOP
    }
}

/// That percentile of a round's trips, in nanoseconds.
pub fn through<Q: Queue>(round: &Round, wait: Wait, percentile: u8) -> Result<f64> {
    let (near, near_inbox) = Q::open::<Near<Q>>(CAPACITY, wait);
    let (far, far_inbox) = Q::open::<Far<Q>>(CAPACITY, wait);
    let ready = &Barrier::new(2);
    let ((), (times, sum)) = round.cores.pair(
        move || {
            ready.wait();
            Q::serve(far_inbox, wait, &mut Far { near, wait });
        },
        move || {
            ready.wait();
            let mut near = Near::<Q> { far, wait, watch: Stopwatch::start(round.length), sum: 0 };
            near.ping();
            Q::serve(near_inbox, wait, &mut near);
            (near.watch.times, near.sum)
        },
    );
    checked(&times, sum, percentile)
}

fn checked(times: &Histogram<u64>, sum: u64, percentile: u8) -> Result<f64> {
    let expected = 3 * times.len() * (times.len() + 1) / 2;
    ensure!(sum == expected, "the answers add up to {sum}, not {expected}");
    Ok(times.value_at_percentile(percentile.into()) as f64)
}

/// The state of a mailbox that only answers calls, until it gets a plain mail.
struct Answering;

impl Consumer for Answering {
    fn accept(&mut self, _: Payload) -> bool {
        true
    }
}

/// The median time of corepost's `call`, from a thread that has no mailbox.
pub fn call(round: &Round) -> Result<f64> {
    let (mut sender, mailbox) = Corepost::open::<Answering>(CAPACITY, Wait::Default);
    let ready = &Barrier::new(2);
    let ((), (times, sum)) = round.cores.pair(
        move || {
            ready.wait();
            Corepost::serve(mailbox, Wait::Default, &mut Answering);
        },
        move || {
            ready.wait();
            let (mut watch, mut sum) = (Stopwatch::start(round.length), 0);
            loop {
                let trip = watch.leave();
                let request: Payload = [trip, 2 * trip, 0];
                let reply = sender.call(move |_, _| request, Duration::MAX);
                let again = watch.arrive(0);
                sum += reply.expect("the mailbox is open").iter().sum::<u64>();
                if !again {
                    Corepost::send(&mut sender, [STOP, 0, 0]);
                    return (watch.times, sum);
                }
            }
        },
    );
    checked(&times, sum, 50)
}

/// The median trip with no queue at all: a store to one cache line, answered in another.
pub fn bare(round: &Round) -> Result<f64> {
    // Ordering: the words carry nothing but their own values.
    let [ping, pong] = [0, 0].map(|zero| CachePadded::new(AtomicU64::new(zero)));
    let changed = |word: &AtomicU64, old| loop {
        match word.load(Ordering::Relaxed) {
            same if same == old => spin_loop(),
            new => break new,
        }
    };
    let ready = Barrier::new(2);
    let ((), times) = round.cores.pair(
        || {
            ready.wait();
            let mut trip = 0;
            while trip != STOP {
                trip = changed(&ping, trip);
                pong.store(trip, Ordering::Relaxed);
            }
        },
        || {
            ready.wait();
            let mut watch = Stopwatch::start(round.length);
            loop {
                let trip = watch.leave();
                ping.store(trip, Ordering::Relaxed);
                changed(&pong, trip - 1);
                if !watch.arrive(0) {
                    ping.store(STOP, Ordering::Relaxed);
                    return watch.times;
                }
            }
        },
    );
    Ok(times.value_at_percentile(50.0) as f64)
}
