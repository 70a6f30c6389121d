//! Windows, in what the recordings of Flink do not show.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use corepost::ErrorKind;
use corepost::mailbox::MailboxOptions;
use corepost::stream::checkpoint::Checkpoint;
use corepost::stream::key_groups::KeyHash;
use corepost::stream::*;

use crate::support::*;

/// A key and a value.
type Pair = (u32, u32);
/// A key, the start and end of its window, and the values.
type Row = (u32, i64, i64, Vec<u32>);

const LATE: SideOutput<Pair> = SideOutput::new("late");

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// A task that lists the values in each window.
struct Lists {
    task: HostedTask,
    rows: Log<Row>,
    late: Log<(u32, i64)>,
}

impl Lists {
    fn new(windows: Windows) -> Self {
        Self::start(windows, MailboxOptions::default(), |_| Ok(())).unwrap()
    }

    fn start(
        windows: Windows,
        mailbox: MailboxOptions,
        prepare: impl FnOnce(&mut StreamTask) -> corepost::Result<()>,
    ) -> corepost::Result<Self> {
        let (rows, late) = (Log::new(), Log::new());
        let emit = |&key: &u32, window: Window, all: &Vec<Pair>, out: &mut Output<Row>| {
            assert_eq!(out.meta(), Meta::NONE.at(window.end - 1).keyed(key.key_hash()));
            out.emit((key, window.start, window.end, all.iter().map(|it| it.1).collect()))
        };
        let lists =
            WindowOperator::new(windows, Collect, emit).on_late(|it, out| LATE.emit(it, out));
        let mut note = late.adder();
        let chain = Chain::input::<Pair>().keyed(|it| it.0).operator("lists", lists);
        let chain = chain.side_sink(&LATE, move |it, meta| note((it.1, meta.timestamp)));
        let mut task = chain.sink(rows.adder()).mailbox(mailbox).build()?;
        prepare(&mut task)?;
        Ok(Self { task: task.start()?, rows, late })
    }

    fn restored(windows: Windows, saved: Checkpoint) -> corepost::Result<Self> {
        Self::start(windows, MailboxOptions::default(), |task| task.restore(saved))
    }

    fn try_push(&mut self, key: u32, time: i64, value: u32) -> corepost::Result<()> {
        self.task.push::<Pair>((key, value), Meta::NONE.at(time))
    }

    fn push(&mut self, key: u32, time: i64, value: u32) {
        self.try_push(key, time, value).unwrap();
    }

    fn fire(&mut self, watermark: i64) -> Vec<Row> {
        self.task.watermark(watermark).unwrap();
        self.rows.take()
    }

    fn save(&mut self) -> Checkpoint {
        self.task.snapshot(1).unwrap().wait(PATIENCE).unwrap()
    }
}

#[test]
fn a_list_keeps_the_order_of_arrival_and_a_late_record_leaves_by_the_side() {
    let mut lists = Lists::new(Windows::tumbling(ms(10)).allowed_lateness(ms(5)));
    [(7, 1), (2, 2), (12, 3)].into_iter().for_each(|(time, value)| lists.push(1, time, value));
    assert_eq!(lists.fire(9), [(1, 0, 10, vec![1, 2])]);
    lists.push(1, 5, 4);
    assert_eq!(lists.fire(14), [(1, 0, 10, vec![1, 2, 4])]);
    lists.push(1, 6, 5);
    assert_eq!(lists.late.take(), [(5, 6)]);
    assert_eq!(lists.fire(19), [(1, 10, 20, vec![3])]);
}

#[test]
fn lists_of_sliding_windows_and_sessions_join_in_the_order_of_time() {
    let play = |windows| {
        let mut lists = Lists::new(windows);
        [(8, 1), (0, 2), (4, 3)].into_iter().for_each(|(time, value)| lists.push(1, time, value));
        lists.fire(i64::MAX).into_iter().map(|row| (row.1, row.3)).collect::<Vec<_>>()
    };
    assert_eq!(play(Windows::sessions(ms(5))), [(0, vec![2, 1, 3])]);
    let sliding = [(-5, vec![2, 3]), (0, vec![2, 3, 1]), (5, vec![1])];
    assert_eq!(play(Windows::sliding(ms(10), ms(5))), sliding);
}

#[test]
fn the_clock_fires_windows_in_processing_time_and_the_end_fires_the_rest() {
    let (clock, mailbox) = ManualClock::with_mailbox();
    let windows = Windows::sessions(ms(10)).in_processing_time();
    let mut lists = Lists::start(windows, mailbox, |_| Ok(())).unwrap();
    let mut after = |millis, value: Option<u32>| {
        clock.advance(millis);
        let _ = settle(&mut lists.task);
        value.inspect(|&value| lists.task.push::<Pair>((1, value), Meta::NONE).unwrap());
        Vec::from_iter(lists.fire(1 << 62).into_iter().map(|row| (row.2 - row.1, row.3)))
    };
    assert_eq!(after(0, Some(1)), []);
    assert_eq!(after(9, Some(2)), []);
    assert_eq!(after(9, None), []);
    assert_eq!(after(1, Some(3)), [(19, vec![1, 2])]);
    lists.task.end_input().unwrap();
    assert_eq!(lists.rows.next(1)[0].3, [3]);
}

#[test]
fn a_record_does_not_join_a_window_whose_timer_is_overdue() {
    let (clock, mailbox) = ManualClock::with_mailbox();
    let windows = Windows::sliding(ms(20), ms(10)).in_processing_time();
    let mut lists = Lists::start(windows, mailbox, |_| Ok(())).unwrap();
    for value in 1..=3 {
        lists.push(1, 0, value);
        clock.advance(10);
    }
    lists.task.end_input().unwrap();
    let values = Vec::from_iter(lists.rows.take().into_iter().map(|row| row.3));
    assert_eq!(values, [vec![1], vec![1, 2], vec![2, 3], vec![3]]);
}

#[test]
fn a_clock_that_is_behind_after_a_restore_loses_no_record() {
    let (clock, mailbox) = ManualClock::with_mailbox();
    let windows = Windows::tumbling(ms(10)).in_processing_time();
    let mut before = Lists::start(windows, mailbox, |_| Ok(())).unwrap();
    clock.advance(1 << 30);
    before.push(1, 0, 1);
    let mut after = Lists::restored(windows, before.save()).unwrap();
    after.push(1, 0, 2);
    after.task.end_input().unwrap();
    assert_eq!(after.rows.next(1)[0].3, [1, 2]);
}

#[test]
fn bad_settings_and_a_missing_timestamp_are_named() {
    let bad = [
        (Windows::tumbling(Duration::ZERO), "size"),
        (Windows::tumbling(Duration::MAX), "size"),
        (Windows::sliding(ms(5), Duration::from_micros(1500)), "slide"),
        (Windows::sessions(Duration::ZERO), "gap"),
    ];
    for (windows, name) in bad {
        let started = Lists::start(windows, MailboxOptions::default(), |_| Ok(()));
        assert_error(started, ErrorKind::InvalidArgument, name);
    }
    let untimed = Lists::new(Windows::tumbling(ms(1))).task.push::<Pair>((1, 1), Meta::NONE);
    assert_error(untimed, ErrorKind::InvalidArgument, "no timestamp");
}

#[test]
fn every_window_that_fits_in_64_bits_works_and_any_other_is_an_error() {
    let (min, max) = (i64::MIN, i64::MAX);
    let mut lists = Lists::new(Windows::tumbling(ms(1)).allowed_lateness(Duration::MAX));
    lists.push(1, max - 1, 1);
    lists.push(1, min + 1, 2);
    assert_eq!(lists.fire(max - 1), [(1, min + 1, min + 2, vec![2]), (1, max - 1, max, vec![1])]);
    lists.push(1, 1, 3);
    assert_eq!(lists.fire(max), [(1, 1, 2, vec![3])]);

    let mut with_gaps = Lists::new(Windows::sliding(ms(1), ms(10)).offset(min));
    with_gaps.push(1, max, 1);
    assert_eq!(with_gaps.fire(max), []);

    let wide = Windows::sliding(ms(100), ms(10));
    for (windows, time) in [(wide, max - 50), (wide, min + 50), (Windows::sessions(ms(5)), max - 4)]
    {
        assert_error(
            Lists::new(windows).try_push(1, time, 1),
            ErrorKind::InvalidArgument,
            "64 bits",
        );
    }
}

#[test]
fn a_restore_refuses_other_windows_but_takes_another_lateness() {
    let mut lists = Lists::new(Windows::tumbling(ms(10)));
    lists.push(1, 5, 1);
    let saved = lists.save();
    let other = Lists::restored(Windows::tumbling(ms(20)), saved.clone());
    assert_error(other, ErrorKind::BadCheckpoint, "windows of 10 ms");
    let patient = Windows::tumbling(ms(10)).allowed_lateness(ms(5));
    assert_eq!(Lists::restored(patient, saved).unwrap().fire(9), [(1, 0, 10, vec![1])]);
}

/// A task for each of `parallelism` subtasks, which restore their shares of `saved`.
fn subtasks(windows: Windows, parallelism: usize, saved: Vec<checkpoint::Snapshot>) -> Vec<Lists> {
    let mut whole = Checkpoint::new(1, 128).unwrap();
    whole.insert("lists", saved).unwrap();
    let shares = whole.fit(128, [("lists", parallelism)]).unwrap().remove("lists").unwrap();
    let start = |(index, share)| {
        let mut own = Checkpoint::new(1, 128)?;
        own.insert("lists", vec![share])?;
        Lists::start(windows, MailboxOptions::default(), |task| {
            task.set_subtask(Subtask::new(index, parallelism, 128)?)?;
            task.restore(own)
        })
    };
    shares.into_iter().enumerate().map(|it| start(it).unwrap()).collect()
}

fn snapshots(all: &mut [Lists]) -> Vec<checkpoint::Snapshot> {
    all.iter_mut().flat_map(|it| it.save().remove("lists").unwrap()).collect()
}

fn owner(key: u32, parallelism: usize) -> usize {
    let groups = key_groups::KeyGroups::new(128, parallelism).unwrap();
    groups.owner(groups.group_of(key.key_hash()))
}

#[test]
fn rescaling_again_and_again_changes_no_row() {
    let mut random = fastrand::Rng::with_seed(14);
    for windows in [Windows::sliding(ms(30), ms(7)), Windows::sessions(ms(9))] {
        let windows = windows.allowed_lateness(ms(10));
        let (mut unbroken, mut parts) = (Lists::new(windows), vec![Lists::new(windows)]);
        for watermark in (1..12).map(|round| round * 15).chain([i64::MAX]) {
            let count = random.usize(1..=4);
            parts = subtasks(windows, count, snapshots(&mut parts));
            for value in 0..60 {
                let (key, time) = (random.u32(..40), watermark.min(180) + random.i64(-70..20));
                unbroken.push(key, time, value);
                parts[owner(key, count)].push(key, time, value);
            }
            let rows = parts.iter_mut().flat_map(|it| it.fire(watermark));
            assert_eq!(sorted(rows.collect()), sorted(unbroken.fire(watermark)));
            let late = parts.iter().flat_map(|it| it.late.take());
            assert_eq!(sorted(late.collect()), sorted(unbroken.late.take()));
        }
        assert!(unbroken.save().snapshot("lists", 0).unwrap().is_empty());
    }
}

#[test]
fn each_key_keeps_its_own_watermark_through_rescales_of_subtasks_that_differ() {
    let mut random = fastrand::Rng::with_seed(15);
    let shapes =
        [Windows::tumbling(ms(10)), Windows::sliding(ms(30), ms(7)), Windows::sessions(ms(9))];
    for windows in shapes.into_iter().flat_map(|it| [it, it.allowed_lateness(ms(10))]) {
        let [mut unbroken, mut parts] =
            [0; 2].map(|_| subtasks(windows, 3, vec![Default::default()]));
        for (index, watermark) in [60, 10, 110].into_iter().enumerate() {
            assert_eq!(parts[index].fire(watermark), unbroken[index].fire(watermark));
        }
        let (mut rows, mut expected) = (Vec::new(), Vec::new());
        for watermark in (1..10).map(|round| round * 15).chain([i64::MAX]) {
            let count = [1, 2, 4, 5][random.usize(..4)];
            parts = subtasks(windows, count, snapshots(&mut parts));
            for value in 0..60 {
                let (key, time) = (random.u32(..200), random.i64(0..150));
                unbroken[owner(key, 3)].push(key, time, value);
                parts[owner(key, count)].push(key, time, value);
            }
            rows.extend(parts.iter_mut().flat_map(|it| it.fire(watermark)));
            expected.extend(unbroken.iter_mut().flat_map(|it| it.fire(watermark)));
            let [late, due] = [&parts, &unbroken].map(|it| it.iter().flat_map(|it| it.late.take()));
            assert_eq!(sorted(late.collect()), sorted(due.collect()));
        }
        assert_eq!(sorted(rows), sorted(expected));
    }
}

#[test]
fn a_subtask_saves_only_its_own_key_groups_and_a_lower_watermark_hides_no_late_record() {
    let windows = Windows::tumbling(ms(10));
    let mut parts = subtasks(windows, 2, vec![Default::default()]);
    let index = 1 - owner(0, 2);
    let key = (0..).find(|&key| owner(key, 2) == index).unwrap();
    parts[index].fire(9);
    parts[index].push(key, 15, 1);
    let saved = parts[index].save();
    let mut whole = subtasks(windows, 1, {
        let other = parts[1 - index].save().remove("lists").unwrap().remove(0);
        let mut both = vec![other];
        both.insert(index, saved.snapshot("lists", 0).unwrap().clone());
        both
    });
    assert_eq!(saved.try_split().unwrap().0.len(), 1);
    whole[0].push(key, 5, 2);
    assert_eq!(whole[0].late.take(), [(2, 5)]);
}

#[test]
fn more_open_windows_than_there_are_slices_fire_once_each_and_in_order() {
    let mut random = fastrand::Rng::with_seed(12);
    for (windows, each) in [(Windows::tumbling(ms(2)), 1), (Windows::sliding(ms(4), ms(2)), 2)] {
        let mut times = Vec::from_iter((0..3000).flat_map(|time| [time; 2]));
        random.shuffle(&mut times);
        let mut lists = Lists::new(windows);
        for (index, &time) in times.iter().enumerate() {
            lists.push(7, time, time as u32);
            if index == 4000 {
                lists = Lists::restored(windows, lists.save()).unwrap();
            }
        }
        let rows = lists.fire(i64::MAX - 1);
        assert!(rows.iter().map(|row| row.2).eq((1..1500 + each).map(|n| 2 * n)));
        for (_, start, end, values) in rows {
            let expected = (start.max(0)..end.min(3000)).flat_map(|time| [time as u32; 2]);
            assert_eq!(sorted(values), Vec::from_iter(expected));
        }
    }
}

#[test]
fn the_end_fires_the_windows_that_no_watermark_has_reached() {
    struct KeepsWatermarks;
    impl Operator for KeepsWatermarks {
        type In = i64;
        type Out = i64;
        fn process(&mut self, time: i64, out: &mut Output<i64>) -> corepost::Result<()> {
            out.emit_with(time, Meta::NONE.at(time))
        }
        fn on_watermark(&mut self, _: i64, _: &mut Output<i64>) -> corepost::Result<()> {
            Ok(())
        }
    }
    for (windows, expected) in [
        (Windows::tumbling(ms(10)), vec![2, 1]),
        (Windows::sliding(ms(20), ms(10)), vec![2, 3, 1]),
        (Windows::sessions(ms(5)), vec![2, 1]),
    ] {
        let counts = Log::new();
        let chain = Chain::iter([1_i64, 2, 15]).operator("keeps", KeepsWatermarks).keyed(|_| ());
        let chain =
            chain.window("w", windows, Count, |_, _, &n, out: &mut Output<u64>| out.emit(n));
        chain.sink(counts.adder()).build().unwrap().run().unwrap();
        assert_eq!(counts.take(), expected);
    }
}

/// The end of a window, with its count and its last time.
type Digest = (i64, (u64, i64));

/// The last time depends on the order of merges, and `calls` counts the adds and the merges.
fn digests(windows: Windows, calls: &Arc<[AtomicU64; 2]>) -> (HostedTask, Log<Digest>) {
    let (adds, merges, rows) = (calls.clone(), calls.clone(), Log::new());
    let count_and_last = fold(
        (0, 0),
        move |all: &mut (u64, i64), time: i64| {
            adds[0].fetch_add(1, Relaxed);
            *all = (all.0 + 1, all.1.max(time));
        },
        move |all, later| {
            merges[1].fetch_add(1, Relaxed);
            *all = (all.0 + later.0, later.1);
        },
    );
    let chain = Chain::input::<i64>().keyed(|_| ());
    let chain =
        chain.window("w", windows, count_and_last, |_, it, &all, out: &mut Output<Digest>| {
            out.emit((it.end, all))
        });
    (chain.sink(rows.adder()).build().unwrap().start().unwrap(), rows)
}

#[test]
fn a_record_makes_one_add_and_a_slide_a_few_merges_whatever_the_overlap() {
    for overlap in [1, 10, 500] {
        let calls = Arc::default();
        let (mut task, rows) = digests(Windows::sliding(ms(2 * overlap), ms(2)), &calls);
        for time in 0..4000 {
            task.push::<i64>(time, Meta::NONE.at(time)).unwrap();
            task.watermark(time).unwrap();
        }
        task.end_input().unwrap();
        let rows = rows.take();
        assert_eq!(rows.iter().map(|row| row.1.0).sum::<u64>(), 4000 * overlap);
        assert_eq!(calls[0].load(Relaxed), 4000);
        assert!(calls[1].load(Relaxed) < 4 * rows.len() as u64);
    }
}

#[test]
fn windows_that_share_merges_agree_with_windows_that_are_kept_apart() {
    let mut random = fastrand::Rng::with_seed(15);
    for _ in 0..40 {
        let (size, slide) = (random.i64(20..90), random.i64(1..5));
        let windows = Windows::sliding(ms(size as u64), ms(slide as u64));
        let (mut task, rows) = digests(windows, &Arc::default());
        let (mut apart, mut watermark) = (BTreeMap::<i64, (u64, i64)>::new(), 1000);
        task.watermark(watermark).unwrap();
        for _ in 0..200 {
            let behind = if random.u8(..10) == 0 { 100 } else { 0 };
            let time = watermark + random.i64(1 - behind..30);
            task.push::<i64>(time, Meta::NONE.at(time)).unwrap();
            for end in
                (time.max(watermark + 1) + 1..=time + size).filter(|end| (end - size) % slide == 0)
            {
                let all = apart.entry(end).or_default();
                *all = (all.0 + 1, all.1.max(time));
            }
            watermark += if random.u8(..50) == 0 { 70 } else { random.i64(0..6) };
            task.watermark(watermark).unwrap();
            let open = apart.split_off(&(watermark + 2));
            assert_eq!(rows.take(), Vec::from_iter(std::mem::replace(&mut apart, open)));
        }
    }
}

#[test]
fn a_job_with_narrow_channels_fires_every_window_of_many_keys() {
    for windows in [Windows::tumbling(ms(1000)), Windows::tumbling(ms(5)).in_processing_time()] {
        let (counts, mut job) = (Log::new(), JobBuilder::new(&narrow()).unwrap());
        Flow::new("read", 2, |_| Chain::iter(0..3000_i64))
            .then(|it| it.event_time(Watermarks::with_disorder(ms(0)), |&time| time))
            .by_key("count", 2, |time| time % 500)
            .then(|it| {
                it.window("counts", windows, Count, |_, _, &count, out: &mut Output<u64>| {
                    out.emit(count)
                })
            })
            .by_key("add", 1, |_| ())
            .then(|it| it.process::<u64, _>(|(_, count), out| out.emit(count)).sink(counts.adder()))
            .add_to(&mut job)
            .unwrap();
        submit(job).join(PATIENCE).unwrap();
        assert_eq!(counts.take().iter().sum::<u64>(), 6000);
    }
}
