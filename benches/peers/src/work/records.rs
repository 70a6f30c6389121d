//! What the chain and the exchange share: a summing sink, and a round's size.

use std::cell::Cell;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use corepost::stream::checkpoint::SnapshotWriter;
use corepost::stream::{Operator, Output};

use crate::external::Request;
use crate::rounds::Round;

/// How long some records took, and the sum that reached the sink.
pub type Timed = (Duration, u64);

/// Sizes each of a contender's turns from the one before, and checks its sum.
pub struct Pacer {
    records: Cell<u64>,
    expected: fn(u64) -> u64,
}

impl Pacer {
    /// `expected` gives the sum for a number of records, which is a multiple of 4.
    pub fn new(expected: fn(u64) -> u64) -> Self {
        Self { records: Cell::new(1 << 20), expected }
    }

    /// Records a second.
    pub fn turn(&self, round: &Round, run: impl FnOnce(u64) -> Result<Timed>) -> Result<f64> {
        let records = self.records.get();
        let ((time, sum), expected) = (run(records)?, (self.expected)(records));
        ensure!(sum == expected, "the records add up to {sum}, not {expected}");
        let rate = records as f64 / time.as_secs_f64();
        let fitting = (rate * round.length.as_secs_f64()) as u64;
        self.records.set(fitting.clamp(4, 1 << 31).next_multiple_of(4));
        Ok(rate)
    }
}

/// Has a program do the work. It answers with nanoseconds and the sum.
pub fn ask(request: Request, round: &Round, records: u64) -> Result<Timed> {
    let answer = request.ask(round, records)?;
    let (nanos, sum) = answer.split_once(' ').context("the answer is not two numbers")?;
    Ok((Duration::from_nanos(nanos.parse()?), sum.parse()?))
}

/// corepost's sink. Its clock runs from when it is made, so starting the task counts.
pub struct Sum {
    sum: u64,
    start: Instant,
    report: mpsc::Sender<Timed>,
}

impl Sum {
    pub fn new() -> (Self, mpsc::Receiver<Timed>) {
        let (report, result) = mpsc::channel();
        (Self { sum: 0, start: Instant::now(), report }, result)
    }
}

impl Operator for Sum {
    type In = u64;
    type Out = ();

    #[inline]
    fn process(&mut self, record: u64, _: &mut Output<()>) -> corepost::Result<()> {
        self.sum = self.sum.wrapping_add(record);
        Ok(())
    }

    fn snapshot(
        &mut self,
        mut snapshot: SnapshotWriter,
        _: &mut Output<()>,
    ) -> corepost::Result<()> {
        snapshot.state().extend(self.sum.to_le_bytes());
        snapshot.finish();
        Ok(())
    }

    fn finish(&mut self, _: &mut Output<()>) -> corepost::Result<()> {
        self.report.send((self.start.elapsed(), self.sum)).expect("the harness is waiting");
        Ok(())
    }
}
