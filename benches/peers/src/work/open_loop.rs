//! Latency at a fixed rate, timed from when each mail was due, so that a stall counts against
//! every mail that it delays.

use std::sync::{Barrier, OnceLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use hdrhistogram::Histogram;

use super::throughput::{Tally, last, payload};
use super::{latencies, nanos_since, spin_until};
use crate::queue::{CAPACITY, Consumer, Payload, Queue, Wait};
use crate::rounds::Round;

/// Nanoseconds from one mail's due time to the next: a million mails a second.
const GAP: u64 = 1000;

/// Lets the consumer start before the first mail is due.
const LEAD: Duration = Duration::from_millis(2);

struct Delays {
    tally: Tally,
    first_due: Instant,
    mails: u64,
    delays: Histogram<u64>,
}

impl Consumer for Delays {
    #[inline]
    fn accept(&mut self, payload: Payload) -> bool {
        let [n, ..] = payload;
        if n < self.mails {
            self.delays.saturating_record(nanos_since(self.first_due) - n * GAP);
        }
        self.tally.accept(payload)
    }
}

/// One round's delays in nanoseconds, with a spinning consumer.
pub fn delays<Q: Queue>(round: &Round) -> Result<Histogram<u64>> {
    let (mut sender, receiver) = Q::open::<Delays>(CAPACITY, Wait::Spin);
    let mails = round.length.as_nanos() as u64 / GAP;
    let (ready, first_due) = (Barrier::new(2), OnceLock::new());
    let begin = || {
        ready.wait();
        *first_due.get_or_init(|| Instant::now() + LEAD)
    };
    let (consumer, ()) = round.cores.pair(
        || {
            let delays = latencies();
            let mut consumer = Delays { tally: Tally::new(1), first_due: begin(), mails, delays };
            Q::serve(receiver, Wait::Spin, &mut consumer);
            consumer
        },
        || {
            let first_due = begin();
            for n in 0..mails {
                spin_until(first_due + Duration::from_nanos(n * GAP));
                Q::send(&mut sender, payload(n));
            }
            Q::send(&mut sender, last(mails));
        },
    );
    consumer.tally.check([mails])?;
    Ok(consumer.delays)
}
