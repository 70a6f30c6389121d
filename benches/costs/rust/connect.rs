//! A partitioned source with event time, and the two exactly-once sinks, as in connect.cpp.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use corepost::Result;
use corepost::stream::*;

use crate::counted;
use crate::streams::{Sale, sale, sales, shops, summed};

const PARTITIONS: u64 = 64;

struct Sales {
    count: u64,
    shops: u64,
}

impl Partitions for Sales {
    type Out = Sale;
    type Reader = u64;

    fn list(&mut self) -> Result<Vec<String>> {
        Ok((0..PARTITIONS).map(|number| number.to_string()).collect())
    }

    fn open(&mut self, name: &str, _: &mut u64) -> Result<u64> {
        Ok(name.parse().unwrap())
    }

    #[inline(always)]
    fn read(&mut self, first: &mut u64, offset: &mut u64, out: &mut Output<Sale>) -> Result<()> {
        let number = *first + PARTITIONS * *offset;
        *offset += 1;
        if number < self.count { out.emit(sale(number, self.shops)) } else { out.end_input() }
    }
}

pub fn partitions(count: u64) -> Result<Duration> {
    let chain = Chain::partitions("sales", Sales { count, shops: shops() }, Duration::MAX);
    let timed = chain.event_time(Watermarks::with_disorder(Duration::ZERO), |it| it.time);
    summed(timed.map(|it| it.amount), count)
}

struct Ledger(i64, Sender<i64>);

impl TwoPhaseSink for Ledger {
    type In = i64;

    fn begin(&mut self, _: &str) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, amount: i64) -> Result<()> {
        self.0 += amount;
        Ok(())
    }

    fn prepare(&mut self, _: &str) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    fn commit(&mut self, _: &str, _: &[u8]) -> Result<()> {
        self.1.send(self.0).map_err(corepost::Error::failed)
    }

    fn abort(&mut self, _: &str) -> Result<()> {
        Ok(())
    }
}

fn committed(task: StreamTask, sums: Receiver<i64>, count: u64) -> Duration {
    let mut task = Some(task);
    let time = counted(&mut || task.take().unwrap().run().unwrap());
    assert_eq!(sums.try_iter().sum::<i64>(), count as i64);
    time
}

pub fn two_phase(count: u64) -> Result<Duration> {
    let (sent, sums) = channel();
    let chain = sales(count).map(|it| it.amount).two_phase_sink("out", Ledger(0, sent));
    Ok(committed(chain.build()?, sums, count))
}

pub fn write_ahead(count: u64) -> Result<Duration> {
    let (sent, sums) = channel();
    let send = move |_: Delivery, amounts: Vec<i64>| sent.send(amounts.iter().sum()).unwrap();
    let chain = sales(count).map(|it| it.amount).write_ahead_sink("out", usize::MAX, send);
    Ok(committed(chain.build()?, sums, count))
}
