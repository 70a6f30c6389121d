//! How long an urgent mail takes from post to run, with the normal class full or empty.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use corepost::mailbox::URGENT;
use hdrhistogram::Histogram;

use super::throughput::{Tally, last, payload};
use super::{latencies, nanos_since, spin_until};
use crate::queue::{CAPACITY, Consumer, Corepost, Payload, Queue, Wait, mail};
use crate::rounds::Round;

/// The least time from one urgent mail to the next.
const GAP: Duration = Duration::from_micros(10);

/// Dependent multiplications in a normal mail, about 50 ns of them. Without some work the
/// consumer keeps up with the producer, and the class never fills.
const WORK: u32 = 20;

struct Busy {
    tally: Tally,
    scratch: u64,
    delays: Histogram<u64>,
}

impl Consumer for Busy {
    fn accept(&mut self, payload: Payload) -> bool {
        self.scratch = (0..WORK).fold(self.scratch, |x, _| black_box(x.wrapping_mul(x) ^ 3));
        self.tally.accept(payload)
    }
}

/// The median delay in nanoseconds. If `flooded`, each urgent mail is posted straight after the
/// normal class has refused a mail, and the flood goes on behind it.
pub fn delay(round: &Round, flooded: bool) -> Result<f64> {
    let (mut normal, mailbox) = Corepost::open::<Busy>(CAPACITY, Wait::Spin);
    let urgent = normal.with_class(URGENT)?;
    let mut busy = Busy { tally: Tally::new(1), scratch: 1, delays: latencies() };
    let produce = || {
        let (deadline, mut sent, mut urgent_sent) = (Instant::now() + round.length, 0, 0);
        let mut full = || {
            let refused = normal.try_post(mail(payload(sent))).is_err();
            sent += u64::from(!refused);
            refused
        };
        while Instant::now() < deadline {
            let due = Instant::now() + GAP;
            if flooded {
                while !(full() && Instant::now() >= due) {}
            } else {
                spin_until(due);
            }
            let posted = Instant::now();
            let record = move |busy: &mut Busy, _: &mut _| {
                busy.delays.saturating_record(nanos_since(posted));
            };
            assert!(urgent.post(record).is_ok(), "the consumer has gone");
            urgent_sent += 1;
        }
        urgent.flush(Duration::MAX).expect("the mailbox is open");
        Corepost::send(&mut normal, last(sent));
        (sent, urgent_sent)
    };
    let serve = || Corepost::serve(mailbox, Wait::Spin, &mut busy);
    let ((), (sent, urgent_sent)) = round.cores.pair(serve, produce);
    busy.tally.check([sent])?;
    ensure!(busy.delays.len() == urgent_sent, "an urgent mail did not run");
    Ok(busy.delays.value_at_percentile(50.0) as f64)
}
