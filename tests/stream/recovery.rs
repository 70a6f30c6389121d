//! Exactly once: a counting job is cancelled and restored again and again, at changing parallelism.

use std::collections::BTreeMap;
use std::time::Duration;

use corepost::Result;
use corepost::stream::checkpoint::{Checkpoint, Snapshot, SnapshotWriter};
use corepost::stream::*;

use crate::support::*;

const SOURCES: u32 = 2;
const RECORDS: u32 = 6000;
const KEYS: u32 = 50;

/// Emits the numbers below `RECORDS`, but goes no further than `limit` in this run.
struct Numbers {
    next: u32,
    limit: u32,
}

impl Operator for Numbers {
    type In = Pull;
    type Out = u32;

    fn initialize(&mut self, saved: Option<Snapshot>, _: &mut Output<u32>) -> Result<()> {
        self.next = saved.map_or(0, |saved| u32::from_le_bytes(saved.state.try_into().unwrap()));
        Ok(())
    }

    fn process(&mut self, _: Pull, out: &mut Output<u32>) -> Result<()> {
        if self.next == RECORDS {
            return out.end_input();
        } else if self.next >= self.limit {
            out.pause_input();
            return Ok(());
        }
        self.next += 1;
        out.emit(self.next - 1)
    }

    fn snapshot(&mut self, mut snapshot: SnapshotWriter, _: &mut Output<u32>) -> Result<()> {
        snapshot.state().extend(self.next.to_le_bytes());
        snapshot.finish();
        Ok(())
    }
}

/// Counts each key, by key group.
#[derive(Default)]
struct Count(BTreeMap<u32, u32>);

fn counts(saved: &Snapshot) -> impl Iterator<Item = (u32, u32)> {
    let word = |bytes: &[u8]| u32::from_le_bytes(bytes.try_into().unwrap());
    let entries = saved.key_groups.values().flat_map(|group| group.chunks(8));
    entries.map(move |entry| (word(&entry[..4]), word(&entry[4..])))
}

impl Operator for Count {
    type In = u32;
    type Out = ();

    fn initialize(&mut self, saved: Option<Snapshot>, _: &mut Output<()>) -> Result<()> {
        self.0.extend(saved.iter().flat_map(counts));
        Ok(())
    }

    fn process(&mut self, key: u32, _: &mut Output<()>) -> Result<()> {
        *self.0.entry(key).or_default() += 1;
        Ok(())
    }

    fn snapshot(&mut self, mut snapshot: SnapshotWriter, out: &mut Output<()>) -> Result<()> {
        for (&key, count) in &self.0 {
            let group = out.subtask().key_groups().group_of(key as i32);
            snapshot.key_group(group)?.extend([key.to_le_bytes(), count.to_le_bytes()].concat());
        }
        snapshot.finish();
        Ok(())
    }
}

/// Sources, then relays with an async operator, then counters.
fn counting_job(parallelism: usize, limit: u32, stored: &Log<Vec<u8>>) -> JobBuilder {
    let mut options = narrow();
    options.checkpoint_every = Duration::from_micros(200);
    let source =
        |_| Chain::source("numbers", Numbers { next: 0, limit }).build_with_outputs().unwrap();
    let relay = |_| {
        let keys =
            AsyncOperator::<u32, u32>::new(&AsyncOptions::default(), |n, it| it.complete(n % KEYS));
        let chain = Chain::input::<u32>().then(keys.unwrap()).key_by(|&key| key as i32);
        chain.build_with_outputs().unwrap()
    };
    let (sources, relays) = ((0..SOURCES).map(source).collect(), (0..2).map(relay).collect());
    let mut job = pair(&options, sources, Edge::Rebalance, relays);
    let counter = |_| Chain::input::<u32>().operator("count", Count::default()).build().unwrap();
    let counters = job.chain("count", (0..parallelism).map(counter).collect()).unwrap();
    job.connect(ChainId(1), counters, Edge::ByKey).unwrap();
    let mut store = stored.adder();
    job.on_checkpoint(move |job, checkpoint| {
        let checkpoint = checkpoint?;
        store(checkpoint.to_bytes());
        job.confirm(checkpoint.id())
    });
    job
}

/// Checks that the counts are exactly those of what the sources had emitted, and returns how many.
fn check_cut(checkpoint: &Checkpoint) -> u32 {
    let mut expected = BTreeMap::<u32, u32>::new();
    for source in checkpoint.snapshots("numbers").unwrap() {
        let emitted = u32::from_le_bytes(source.state[..].try_into().unwrap());
        (0..emitted).for_each(|n| *expected.entry(n % KEYS).or_default() += 1);
    }
    let counted = checkpoint.snapshots("count").unwrap().iter().flat_map(counts);
    assert_eq!(sorted(counted.collect()), Vec::from_iter(expected.clone()));
    expected.values().sum()
}

#[test]
fn every_checkpoint_is_a_consistent_cut_and_the_last_is_exact() {
    let (mut random, mut last) = (fastrand::Rng::with_seed(5), None);
    for limit in (1..=6).map(|run| run * RECORDS / 6) {
        let stored = Log::new();
        let mut job = counting_job(random.usize(1..=4), limit, &stored);
        job.restore(last.take());
        let job = submit(job);
        let enough =
            if limit == RECORDS { SOURCES * RECORDS } else { random.u32(..SOURCES * limit) };
        let mut checkpoints =
            std::iter::repeat_with(|| Checkpoint::from_bytes(&stored.next(1)[0]).unwrap());
        last = checkpoints.find(|checkpoint| check_cut(checkpoint) >= enough);
        if limit < RECORDS {
            job.cancel();
        }
        assert_eq!(job.join(PATIENCE).is_ok(), limit == RECORDS);
    }
    assert_eq!(check_cut(&last.unwrap()), SOURCES * RECORDS);
}
