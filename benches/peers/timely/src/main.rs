//! The work of src/work/exchange.rs in Timely Dataflow, on the requests of src/external.rs.
//!
//! Two workers in one process hand over typed buffers, without serialising them. Both are
//! receivers and the first is also the source, so half of the records never leave its thread.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, bail};
use core_affinity::CoreId;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::InputHandle;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::{Input, Operator, Probe};

#[path = "../../src/work/numbers.rs"]
mod numbers;

use numbers::{key, mapped, numbers};

/// Records in an epoch, and epochs in flight: Timely's only back-pressure is the probe.
const EPOCH: usize = 16_384;
const IN_FLIGHT: u64 = 4;

/// What the sum emits, so that a probe can follow it.
type Nothing = CapacityContainerBuilder<Vec<()>>;

fn main() -> Result<()> {
    let cores = std::env::args().skip(2).map(|id| id.parse().map(|id| CoreId { id }));
    let [consumer, producer, ..] = cores.collect::<Result<Vec<_>, _>>()?[..] else {
        bail!("the arguments are VARIANT CONSUMER_CORE PRODUCER_CORE...");
    };
    for request in std::io::stdin().lines() {
        let records = request?.split(' ').nth(1).context("the request has no amount")?.parse()?;
        let (time, sum) = exchange([producer, consumer], records)?;
        println!("{} {sum}", time.as_nanos());
    }
    Ok(())
}

fn exchange(cores: [CoreId; 2], records: u64) -> Result<(Duration, u64)> {
    let ready = Barrier::new(2);
    let workers = timely::execute(timely::Config::process(2), move |worker| {
        assert!(core_affinity::set_for_current(cores[worker.index()]), "cannot pin a worker");
        let (mut input, sum) = (InputHandle::new(), Rc::new(Cell::new(0_u64)));
        let total = sum.clone();
        let add = move |batch: &[u64]| {
            total.set(batch.iter().fold(total.get(), |sum, &x| sum.wrapping_add(x)));
        };
        let probe = worker.dataflow::<u64, _, _>(|scope| {
            let records = scope.input_from(&mut input).container::<Vec<u64>>();
            let by_key = Exchange::new(|&x: &u64| key(x));
            let nothing = records.unary::<Nothing, _, _, _>(by_key, "sum", |_, _| {
                move |input, _| input.for_each(|_, batch| add(batch))
            });
            nothing.probe().0
        });

        ready.wait();
        let start = Instant::now();
        let mut numbers = numbers(if worker.index() == 0 { records } else { 0 });
        for epoch in 1..=numbers.size_hint().0.div_ceil(EPOCH) as u64 {
            numbers.by_ref().take(EPOCH).for_each(|x| input.send(mapped(x)));
            input.advance_to(epoch);
            worker.step();
            worker.step_while(|| probe.less_than(&epoch.saturating_sub(IN_FLIGHT)));
        }
        input.close();
        worker.step_while(|| !probe.done());
        (start.elapsed(), sum.get())
    });
    let results = workers.map_err(Error::msg)?.join();
    results.into_iter().try_fold((Duration::ZERO, 0_u64), |(longest, total), result| {
        let (time, sum) = result.map_err(Error::msg)?;
        Ok((longest.max(time), total.wrapping_add(sum)))
    })
}
