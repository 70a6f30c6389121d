//! The interval join, in what the recordings of Flink do not show.

use std::ops::RangeInclusive;
use std::time::Duration;

use corepost::stream::checkpoint::Checkpoint;
use corepost::stream::*;
use corepost::{ErrorKind, Result};

use crate::support::*;

type Record = Either<u32, String>;

/// Joins numbers with texts, all of one key.
fn join(between: RangeInclusive<i64>, log: &Log, saved: Option<Checkpoint>) -> Result<HostedTask> {
    let pair = |number: &u32, text: &String, out: &mut Output<String>| {
        out.emit(format!("{number}{text}@{}", out.meta().timestamp))
    };
    let join = IntervalJoin::new(between, pair).on_late(|it, out| out.emit(format!("late:{it:?}")));
    let chain = Chain::input::<Record>().keyed(|_| ()).operator("join", join);
    let mut task = chain.sink(log.adder()).build()?;
    saved.map_or(Ok(()), |saved| task.restore(saved))?;
    task.start()
}

fn number(task: &mut HostedTask, number: u32, time: i64) {
    task.push::<Record>(Either::First(number), Meta::NONE.at(time)).unwrap();
}

fn text(task: &mut HostedTask, text: &str, time: i64) {
    task.push::<Record>(Either::Second(text.into()), Meta::NONE.at(time)).unwrap();
}

#[test]
fn the_widest_bounds_pair_the_most_distant_times() {
    let log = Log::new();
    let mut task = join(i64::MIN..=i64::MAX, &log, None).unwrap();
    number(&mut task, 1, i64::MAX);
    number(&mut task, 2, 0);
    text(&mut task, "a", i64::MIN + 1);
    assert_eq!(log.line(), "2a@0");
    task.watermark(i64::MAX - 1).unwrap();
    text(&mut task, "b", i64::MAX);
    assert_eq!(log.line(), format!("2b@{0} 1b@{0}", i64::MAX));
}

#[test]
fn empty_bounds_and_a_missing_timestamp_are_named() {
    let (log, empty) = (Log::new(), RangeInclusive::new(2, 1));
    assert_error(join(empty, &log, None), ErrorKind::InvalidArgument, "lower bound");
    let untimed = join(0..=1, &log, None).unwrap().push::<Record>(Either::First(1), Meta::NONE);
    assert_error(untimed, ErrorKind::InvalidArgument, "no timestamp");
}

#[test]
fn a_restored_join_pairs_drops_and_refuses_as_it_would_have() {
    let log = Log::new();
    let mut task = join(0..=10, &log, None).unwrap();
    number(&mut task, 1, 5);
    text(&mut task, "a", 20);
    task.watermark(8).unwrap();
    let mut pending = task.snapshot(1).unwrap();
    number(&mut task, 9, 9);

    let mut task = join(0..=10, &log, Some(pending.wait(PATIENCE).unwrap())).unwrap();
    text(&mut task, "b", 7);
    text(&mut task, "c", 15);
    number(&mut task, 2, 16);
    assert_eq!(log.line(), r#"late:Second("b") 1c@15 2a@20"#);
    task.watermark(26).unwrap();
    let saved = task.snapshot(1).unwrap().wait(PATIENCE).unwrap();
    assert!(saved.snapshot("join", 0).unwrap().is_empty());
}

#[test]
fn records_find_their_partners_after_a_change_of_parallelism() {
    let (pairs, mut saved) = (Log::new(), None);
    for (run, parallelism) in [3, 2].into_iter().enumerate() {
        let [(first, left), (second, right)] = ["left", "right"].map(|name| {
            let (inlet, chain) = inlet(name);
            let rule = Watermarks::with_disorder(Duration::from_secs(1));
            let mut chain = Some(chain.event_time(rule, |&time| time as i64));
            (inlet, Flow::new(name, 1, |_| chain.take().unwrap()))
        });
        let mut job = JobBuilder::new(&narrow()).unwrap();
        left.both_by_key(right, "join", parallelism, |it| it % 50, |it| it % 50)
            .then(|it| {
                it.interval_join("pairs", 0..=50, |&a, &b, out: &mut Output<(u64, u64)>| {
                    out.emit((a, b))
                })
            })
            .then(|it| it.sink(pairs.adder()))
            .add_to(&mut job)
            .unwrap();
        job.restore(saved.take());
        let job = submit(job);
        (0..100).for_each(|time| [&first, &second][run].push(time).unwrap());
        eventually(|| job.subtask(ChainId(run), 0).unwrap().counters().records_in == 100);
        saved = Some(job.checkpoints().take(PATIENCE).unwrap());
        job.cancel();
    }
    let expected = (0..100).flat_map(|a| [(a, a), (a, a + 50)]).filter(|it| it.1 < 100);
    assert_eq!(sorted(pairs.take()), Vec::from_iter(expected));
}
