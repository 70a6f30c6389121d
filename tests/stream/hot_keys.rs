//! Windows and joins with much state for one key, or with records far out of order.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use corepost::Result;
use corepost::stream::checkpoint::Checkpoint;
use corepost::stream::*;

use crate::support::*;

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

thread_local!(static CLONES: Cell<usize> = const { Cell::new(0) });

/// A number that counts its clones.
struct Counted(i64);

impl Clone for Counted {
    fn clone(&self) -> Self {
        CLONES.set(CLONES.get() + 1);
        Self(self.0)
    }
}

impl Codec for Counted {
    fn format() -> String {
        "counted/1".into()
    }

    fn encode(&self, bytes: &mut Vec<u8>) -> Result<()> {
        self.0.encode(bytes)
    }

    fn decode(bytes: &mut &[u8]) -> Result<Self> {
        i64::decode(bytes).map(Self)
    }
}

fn started(mut task: StreamTask, saved: Option<Checkpoint>) -> HostedTask {
    saved.into_iter().for_each(|saved| task.restore(saved).unwrap());
    task.start().unwrap()
}

fn lists(windows: Windows, log: &Log<Vec<i64>>, saved: Option<Checkpoint>) -> HostedTask {
    let emit = |_: &(), _, all: &Vec<Counted>, out: &mut Output<Vec<i64>>| {
        out.emit(all.iter().map(|it| it.0).collect())
    };
    let chain = Chain::input::<Counted>().keyed(|_| ()).window("w", windows, Collect, emit);
    started(chain.sink(log.adder()).build().unwrap(), saved)
}

#[test]
fn a_checkpoint_copies_little_of_a_long_list_and_keeps_its_order() {
    const MANY: i64 = 30_000;
    let shapes = [Windows::tumbling(ms(20)), Windows::sliding(ms(20), ms(10))];
    for (windows, fires) in shapes.into_iter().zip([1, 2]).chain([(Windows::sessions(ms(3)), 1)]) {
        let log = Log::new();
        let mut task = lists(windows, &log, None);
        // As sessions these are two, until the last record joins them.
        for n in 0..MANY {
            task.push::<Counted>(Counted(n), Meta::NONE.at(n * 2 / MANY * 5)).unwrap();
        }
        let mut pending = task.snapshot(1).unwrap();
        CLONES.set(0);
        let finish = |task: &mut HostedTask| {
            task.push::<Counted>(Counted(MANY), Meta::NONE.at(3)).unwrap();
            let clones = CLONES.get();
            task.end_input().unwrap();
            assert_eq!(log.take(), vec![Vec::from_iter(0..=MANY); fires]);
            clones
        };
        assert!(finish(&mut task) < 6000);
        finish(&mut lists(windows, &log, Some(pending.wait(PATIENCE).unwrap())));
    }
}

#[test]
fn a_checkpoint_copies_little_of_a_join_whose_records_came_out_of_order() {
    type Side = Either<Counted, i64>;
    let log = Log::new();
    let join = |saved| {
        let pair = |first: &Counted, _: &i64, out: &mut Output<i64>| out.emit(first.0);
        let chain = Chain::input::<Side>().keyed(|_| ()).interval_join("j", -9999..=0, pair);
        started(chain.sink(log.adder()).build().unwrap(), saved)
    };
    let mut task = join(None);
    for time in (0..10_000).map(|n| n * 7919 % 10_000) {
        task.push::<Side>(Either::First(Counted(time)), Meta::NONE.at(time)).unwrap();
    }
    let mut pending = task.snapshot(1).unwrap();
    CLONES.set(0);
    task.push::<Side>(Either::First(Counted(-1)), Meta::NONE.at(5000)).unwrap();
    assert!(CLONES.get() < 300);
    let mut restored = join(Some(pending.wait(PATIENCE).unwrap()));
    restored.push::<Side>(Either::Second(0), Meta::NONE.at(0)).unwrap();
    assert_eq!(log.take(), Vec::from_iter(0..10_000));
}

/// A count, the first time and the last. The times depend on the order of merges.
type Digest = (u64, (i64, i64));

fn digests(windows: Windows, merges: &Arc<AtomicU64>) -> (HostedTask, Log<(i64, Digest)>) {
    let (merges, rows) = (merges.clone(), Log::new());
    let merge = move |all: &mut Digest, later: &Digest| {
        merges.fetch_add(1, Relaxed);
        *all = (all.0 + later.0, (all.1.0, later.1.1));
    };
    let emit = |_: &(), it: Window, &all: &Digest, out: &mut Output<(i64, Digest)>| {
        out.emit((it.end, all))
    };
    let chain =
        Chain::input::<i64>().keyed(|_| ()).window("w", windows, fold(NONE, add, merge), emit);
    (started(chain.sink(rows.adder()).build().unwrap(), None), rows)
}

const NONE: Digest = (0, (i64::MAX, i64::MIN));

fn add(all: &mut Digest, time: i64) {
    *all = (all.0 + 1, (all.1.0.min(time), all.1.1.max(time)));
}

#[test]
fn stragglers_at_any_depth_leave_a_window_few_merges() {
    for behind in [2, 300, 900] {
        let merges = Arc::default();
        let (mut task, rows) = digests(Windows::sliding(ms(1000), ms(1)), &merges);
        for time in 0..4000 {
            task.push::<i64>(time, Meta::NONE.at(time)).unwrap();
            task.watermark(time - 1).unwrap();
            task.push::<i64>(time - behind, Meta::NONE.at(time - behind)).unwrap();
        }
        assert!(merges.load(Relaxed) < 40 * rows.take().len() as u64);
    }
}

#[test]
fn windows_with_stragglers_and_lateness_agree_with_windows_that_are_kept_apart() {
    let mut random = fastrand::Rng::with_seed(16);
    for round in 0..30 {
        let (size, slide) = (random.i64(20..400), random.i64(1..5));
        let lateness = random.i64(0..30) * (round % 2);
        let windows = Windows::sliding(ms(size as u64), ms(slide as u64));
        let (mut task, rows) =
            digests(windows.allowed_lateness(ms(lateness as u64)), &Arc::default());
        let (mut apart, mut watermark) = (BTreeMap::<i64, Digest>::new(), -500);
        task.watermark(watermark).unwrap();
        for _ in 0..400 {
            let time = watermark
                + if random.u8(..8) == 0 { random.i64(-size..size) } else { random.i64(1..20) };
            task.push::<i64>(time, Meta::NONE.at(time)).unwrap();
            let ends = (time + 1..=time + size).rev().filter(|end| (end - size) % slide == 0);
            let mut expected = Vec::new();
            for end in ends.filter(|end| end - 1 + lateness > watermark) {
                add(apart.entry(end).or_insert(NONE), time);
                expected.extend((end - 1 <= watermark).then_some((end, apart[&end])));
            }
            let next = watermark + if random.u8(..50) == 0 { 70 } else { random.i64(0..4) };
            task.watermark(next).unwrap();
            expected.extend(apart.range(watermark + 2..next + 2).map(|(&end, &all)| (end, all)));
            assert_eq!(rows.take(), expected);
            watermark = next;
        }
    }
}
