//! A source on one core maps numbers and sends them by key to two receivers on another, which sum
//! them.

use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Result, ensure};
use corepost::stream::key_groups::KeyHash;
use corepost::stream::{Chain, Edge, JobBuilder, JobOptions};
use corepost::task::Executor;

use super::numbers::{key, mapped, numbers};
use super::records::{Sum, Timed};
use crate::rounds::Round;

pub const CHECKPOINT_EVERY: Duration = Duration::from_millis(100);

pub fn expected(records: u64) -> u64 {
    3 * (records * (records - 1) / 2) + records
}

pub fn job(round: &Round, records: u64, checkpointed: bool) -> Result<Timed> {
    let executor = Executor::new(
        [round.cores.producer(0), round.cores.consumer, round.cores.consumer].map(Some),
    )?;
    let [(first, first_result), (second, second_result)] = [Sum::new(), Sum::new()];
    let source = Chain::iter(numbers(records)).map(mapped).key_by(|&x| (key(x) as i64).key_hash());
    let sink = |sum| Chain::input::<u64>().operator("sum", sum).build();

    let mut options = JobOptions::default();
    options.checkpoint_every = CHECKPOINT_EVERY;
    let mut job = JobBuilder::new(&options)?;
    let from = job.chain("source", vec![source.build_with_outputs()?])?;
    let to = job.chain("sink", vec![sink(first)?, sink(second)?])?;
    job.connect(from, to, Edge::ByKey)?;
    let (store, stored) = mpsc::channel();
    if checkpointed {
        job.on_checkpoint(move |checkpoints, taken| {
            let checkpoint = taken?;
            store.send(checkpoint.to_bytes()).expect("the harness is waiting");
            checkpoints.confirm(checkpoint.id())
        });
    }
    job.submit(&executor)?.join(Duration::MAX)?;

    let (first, second) = (first_result.recv()?, second_result.recv()?);
    let (time, sum) = (first.0.max(second.0), first.1.wrapping_add(second.1));
    // The final checkpoint is always taken.
    let were_due = checkpointed && time > 3 * CHECKPOINT_EVERY;
    ensure!(!were_due || stored.try_iter().count() > 1, "no periodic checkpoint was taken");
    Ok((time, sum))
}
