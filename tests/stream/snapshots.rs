//! A snapshot of keyed state holds it as of its barrier, while the task goes on.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::thread::ThreadId;

use allocation_counter::measure;
use corepost::stream::checkpoint::Checkpoint;
use corepost::stream::key_groups::KeyHash;
use corepost::stream::*;
use corepost::{Error, ErrorKind, Result};

use crate::scripted::*;
use crate::support::*;

const EVENT: TimeDomain = TimeDomain::Event;
const KEYS: Range<u64> = 0..600;

/// What a task should hold.
#[derive(Clone, Default)]
struct Model {
    numbers: BTreeMap<u64, Vec<u64>>,
    /// By time and key.
    timers: BTreeSet<(i64, u64)>,
    watermark: i64,
}

impl Model {
    fn contents(&self, key: u64) -> Contents {
        Contents::of(self.numbers.get(&key).map_or(&[], Vec::as_slice))
    }

    fn fired_by(&mut self, watermark: i64) -> Vec<Fired<u64>> {
        let later = self.timers.split_off(&(watermark + 1, 0));
        let due = std::mem::replace(&mut self.timers, later);
        due.into_iter().map(|(time, key)| (time, key, self.contents(key))).collect()
    }

    /// Makes one change, both here and in the task.
    fn change(&mut self, task: &mut Driven<u64>, random: &mut fastrand::Rng) {
        let (key, number) = (random.u64(KEYS), random.u64(..5));
        let time = self.watermark + random.i64(1..10_000);
        match random.u8(..100) {
            0 => {
                self.watermark += random.i64(1..100);
                assert_eq!(sorted(task.fired_by(self.watermark)), self.fired_by(self.watermark));
            }
            1..5 => {
                self.numbers.remove(&key);
                task.with(key, |states, key, _| states.clear(key));
            }
            5..15 => {
                let Some(&(time, key)) = self.timers.range((time, 0)..).next() else { return };
                self.timers.remove(&(time, key));
                task.with(key, move |_, key, out| key.delete_timer(EVENT, time, out).map(drop));
            }
            15..40 => {
                self.numbers.entry(key).or_default().push(number);
                task.with(key, move |states, key, _| states.add(key, number));
            }
            _ => {
                self.timers.insert((time, key));
                task.with(key, move |_, key, out| key.register_timer(EVENT, time, out).map(drop));
            }
        }
    }

    /// Restores the checkpoint in so many subtasks, which between them must hold just this.
    fn check(mut self, checkpoint: Checkpoint, parallelism: usize) {
        let shares =
            checkpoint.fit(128, [("keyed", parallelism)]).unwrap().remove("keyed").unwrap();
        let mut fired = Vec::new();
        for (index, share) in shares.into_iter().enumerate() {
            let subtask = Subtask::new(index, parallelism, 128).unwrap();
            let mut own = Checkpoint::new(1, 128).unwrap();
            own.insert("keyed", vec![share]).unwrap();
            // Only a task that owns every key may look whether the share has those of others.
            let mut sole = Driven::restore(States::new(), own.clone()).unwrap();
            let mut task = Driven::restore_as(subtask, States::new(), own).unwrap();
            for key in KEYS {
                let is_own = subtask.key_groups().subtask_of(key.key_hash()) == index;
                let expected = if is_own { self.contents(key) } else { Contents::default() };
                let found = if is_own { task.contents(key) } else { sole.contents(key) };
                assert_eq!(found, expected, "key {key}");
            }
            fired.extend(task.fired_by(i64::MAX));
        }
        assert_eq!(sorted(fired), self.fired_by(i64::MAX - 1));
    }
}

/// Loans overlap, and are encoded before, during and after the changes, or never.
#[test]
fn a_snapshot_holds_the_state_and_timers_as_of_its_barrier() {
    let mut random = fastrand::Rng::with_seed(14);
    let (mut task, mut model) = (Driven::start(States::new()), Model::default());
    let (mut waiting, mut encoding) = (Vec::new(), Vec::new());
    for round in 0..12 {
        (0..random.usize(500..2000)).for_each(|_| model.change(&mut task, &mut random));
        let mut pending = task.barrier();
        match round % 4 {
            0 => waiting.push((model.clone(), pending)),
            1 => drop(pending),
            2 => model.clone().check(pending.wait(PATIENCE).unwrap(), 1),
            _ => encoding.push((model.clone(), std::thread::spawn(|| stored(pending)))),
        }
    }
    assert!(model.timers.len() > 4096, "there are too few timers for several runs");
    (0..2000).for_each(|_| model.change(&mut task, &mut random));
    let waited = waiting.into_iter().map(|(model, pending)| (model, stored(pending)));
    let encoded = encoding.into_iter().map(|(model, thread)| (model, thread.join().unwrap()));
    waited.chain(encoded).for_each(|(model, saved)| model.check(saved, random.usize(1..5)));
    model.check(task.checkpoint(), 3);
}

#[test]
fn a_checkpoint_that_is_split_by_key_group_and_merged_holds_the_same() {
    let mut random = fastrand::Rng::with_seed(15);
    let (mut task, mut model) = (Driven::start(States::new()), Model::default());
    (0..1000).for_each(|_| model.change(&mut task, &mut random));
    let (parts, mut merged) = task.checkpoint().try_split().unwrap();
    assert!(parts.len() > 100 && merged.operators().len() == 0);
    for part in parts.into_values().rev() {
        merged.merge(Checkpoint::from_bytes(&part.to_bytes()).unwrap()).unwrap();
    }
    model.check(merged, 2);
}

#[test]
fn a_barrier_and_the_next_change_copy_only_a_little() {
    let mut task = Driven::<u64>::start(States::new());
    let fill = |task: &mut Driven<u64>, key, times: Range<i64>| {
        task.with(key, move |states, key, out| {
            times.into_iter().try_for_each(|time| {
                states.list.push(key, 1)?;
                key.register_timer(EVENT, time + 100 * **key as i64, out).map(drop)
            })
        });
    };
    let whole = measure(|| (0..1000).for_each(|key| fill(&mut task, key, 0..100))).bytes_current;
    let mut pending = None;
    let copied = measure(|| {
        pending = Some(task.barrier());
        fill(&mut task, 500, 100..101);
    });
    assert!((copied.bytes_total as i64) < whole / 20, "{copied:?} of {whole}");

    // What has come back needs no copy.
    drop(pending);
    let change = || task.with(7, |states, key, _| states.list.retain(key, |_| true));
    assert_eq!(measure(change).count_total, 0);
}

/// Says which thread encodes it. Encoding 1 fails, and encoding 2 panics.
#[derive(Clone)]
struct Spy(u64, Log<ThreadId>);

impl Codec for Spy {
    fn format() -> String {
        "spy".into()
    }

    fn encode(&self, _: &mut Vec<u8>) -> Result<()> {
        self.1.add(std::thread::current().id());
        assert!(self.0 != 2, "two");
        if self.0 == 1 { Err(Error::failed("one")) } else { Ok(()) }
    }

    fn decode(_: &mut &[u8]) -> Result<Self> {
        unreachable!("it is never restored")
    }
}

#[test]
fn the_thread_that_waits_does_the_encoding_and_a_failure_spares_the_task() {
    let (threads, mut task) =
        (Log::new(), keeper::<(), Spy>("spy").build().unwrap().start().unwrap());
    let mut save = |number| {
        task.push::<((), Option<Spy>)>(((), Some(Spy(number, threads.clone()))), Meta::NONE)
            .unwrap();
        let mut pending = task.snapshot(10 - number).unwrap();
        assert_eq!(threads.take(), []);
        let waiter = std::thread::spawn(move || pending.wait(PATIENCE));
        assert_eq!(threads.next(1), [waiter.thread().id()]);
        waiter.join().unwrap()
    };
    assert_error(save(2), ErrorKind::Panicked, "two");
    assert_error(save(1), ErrorKind::Failed, "one, in the state \"spy\"");
    save(0).unwrap();
}

#[test]
fn a_chain_that_has_no_state_saves_nothing_and_takes_no_memory_for_it() {
    let stateless = |operators: usize| {
        let mut task = None;
        let kept = measure(|| {
            let chain =
                (0..operators).fold(Chain::input::<u64>().boxed(), |it, _| it.map(|n| n).boxed());
            task = Some(chain.build().unwrap().start().unwrap());
        });
        (kept.count_current, task.unwrap())
    };
    // The first task of a process also makes what all share. Each operator is one box, and no more.
    let [_, (few, _), (more, mut task)] = [1, 1, 11].map(stateless);
    assert_eq!(more - few, 10);
    assert_eq!(stored(task.snapshot(1).unwrap()), Checkpoint::new(1, 128).unwrap());
}
