//! Partitioned sources. The simulator has their kills and rescales.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use corepost::mailbox::{Budget, Clock, MailboxOptions};
use corepost::stream::checkpoint::{Checkpoint, SnapshotWriter};
use corepost::stream::*;
use corepost::{ErrorKind, Result};

/// In a partition's times, it stands for the end.
const END: i64 = -1;
/// A record that is dropped ahead of the event-time stage.
const NOISE: i64 = -2;

#[derive(Default)]
struct Outside {
    now: Duration,
    partitions: BTreeMap<&'static str, Vec<i64>>,
    opened: Vec<(String, u64)>,
    reads: usize,
    times: Vec<i64>,
    watermark: Option<i64>,
    is_idle: bool,
    was_idle: bool,
}

/// The topic, the clock, and the operator that watches what comes out.
#[derive(Clone, Default)]
struct Topic(Arc<Mutex<Outside>>);

impl Topic {
    fn of(partitions: impl IntoIterator<Item = (&'static str, Vec<i64>)>) -> Self {
        Self(Arc::new(Mutex::new(Outside {
            partitions: partitions.into_iter().collect(),
            ..Default::default()
        })))
    }

    fn get(&self) -> std::sync::MutexGuard<'_, Outside> {
        self.0.lock().unwrap()
    }

    fn source(&self) -> Chain<Boxed<i64>> {
        let mut options = MailboxOptions::default();
        options.clock = Some(Arc::new(self.clone()));
        Chain::partitions("topic", self.clone(), Duration::from_millis(100))
            .mailbox(options)
            .boxed()
    }

    fn start(&self, idle_after: Duration, saved: Option<Checkpoint>) -> HostedTask {
        let rule = Watermarks::with_disorder(Duration::ZERO).idle_after(idle_after);
        let mut task = self.task(rule);
        saved.into_iter().for_each(|saved| task.restore(saved).unwrap());
        task.start().unwrap()
    }

    fn task(&self, rule: Watermarks) -> StreamTask {
        let timed = self.source().filter(|&time| time != NOISE).event_time(rule, |&time| time);
        timed.operator("watch", self.clone()).build().unwrap()
    }

    fn start_first_of_two(&self) -> HostedTask {
        let mut task = self.task(Watermarks::with_disorder(Duration::ZERO));
        task.set_subtask(Subtask::new(0, 2, 128).unwrap()).unwrap();
        task.start().unwrap()
    }

    fn give(&self, partition: &'static str, times: impl IntoIterator<Item = i64>) {
        self.get().partitions.entry(partition).or_default().extend(times);
    }

    /// Returns the watermark once so many milliseconds have passed.
    fn pass(&self, task: &mut HostedTask, milliseconds: u64) -> Option<i64> {
        for _ in 0..milliseconds {
            self.get().now += Duration::from_millis(1);
            let _ = task.step(Budget::count(100)).unwrap();
        }
        self.get().watermark
    }
}

impl Clock for Topic {
    fn now(&self) -> Duration {
        self.get().now
    }
}

impl Partitions for Topic {
    type Out = i64;
    type Reader = String;

    fn list(&mut self) -> Result<Vec<String>> {
        Ok(self.get().partitions.keys().map(|name| name.to_string()).collect())
    }

    fn open(&mut self, name: &str, offset: &mut u64) -> Result<String> {
        self.get().opened.push((name.into(), *offset));
        Ok(name.into())
    }

    fn read(&mut self, name: &mut String, offset: &mut u64, out: &mut Output<i64>) -> Result<()> {
        self.get().reads += 1;
        let next = self.get().partitions[&**name].get(*offset as usize).copied();
        match next {
            None => out.pause_input(),
            Some(END) => out.end_input()?,
            Some(time) => out.emit(time).map(|()| *offset += 1)?,
        }
        Ok(())
    }
}

impl Operator for Topic {
    type In = i64;
    type Out = ();

    fn process(&mut self, time: i64, _: &mut Output<()>) -> Result<()> {
        self.get().times.push(time);
        Ok(())
    }

    fn on_watermark(&mut self, time: i64, _: &mut Output<()>) -> Result<()> {
        self.get().watermark = Some(time);
        Ok(())
    }

    fn on_idle(&mut self, idle: bool, _: &mut Output<()>) -> Result<()> {
        self.get().is_idle = idle;
        self.get().was_idle |= idle;
        Ok(())
    }
}

fn checkpoint(task: &mut HostedTask) -> Checkpoint {
    task.snapshot(1).unwrap().wait(Duration::MAX).unwrap()
}

#[test]
fn an_empty_partition_holds_the_watermark_until_it_is_idle() {
    let topic = Topic::of([("busy", vec![10, 900]), ("empty", vec![]), ("slow", vec![20])]);
    let task = &mut topic.start(Duration::from_secs(1), None);
    assert_eq!(topic.pass(task, 700), None);
    topic.get().partitions.get_mut("slow").unwrap().push(30);
    assert_eq!((topic.pass(task, 700), topic.get().is_idle), (Some(29), false));
    assert_eq!((topic.pass(task, 700), topic.get().is_idle), (Some(899), true));

    topic.get().partitions.get_mut("empty").unwrap().push(2000);
    assert_eq!((topic.pass(task, 300), topic.get().is_idle), (Some(1999), false));
}

#[test]
fn event_time_waits_for_another_subtask_to_take_in_its_new_partition() {
    let topic = Topic::default();
    let task = &mut topic.start_first_of_two();
    assert_eq!((topic.pass(task, 150), topic.get().is_idle), (None, true));
    topic.get().partitions.extend([("0", vec![900, END]), ("1", vec![5])]);
    assert_eq!((topic.pass(task, 600), topic.get().is_idle), (None, false));
    assert_eq!((topic.pass(task, 100), topic.get().is_idle), (Some(899), true));
    assert_eq!(topic.get().times, [900]);
}

#[test]
fn an_empty_subtask_is_active_until_it_has_what_another_saw_at_its_first_list() {
    let topic = Topic::default();
    let task = &mut topic.start_first_of_two();
    topic.get().partitions.extend([("0", vec![5]), ("1", vec![900])]);
    topic.pass(task, 150);
    assert_eq!(topic.get().times, [5]);
    assert!(!topic.get().was_idle);
}

#[test]
fn a_partition_whose_records_never_reach_event_time_goes_idle() {
    // The first runs dry between its records, and the second never does.
    for pace in [1, 5000] {
        let topic = Topic::of([("noise", vec![]), ("real", vec![])]);
        let rule = Watermarks::with_disorder(Duration::ZERO).every(1, Duration::from_millis(5));
        let task = &mut topic.task(rule.idle_after(Duration::from_millis(40))).start().unwrap();
        let mut pass = |milliseconds, real: &[i64]| {
            for _ in 0..milliseconds {
                topic.give("noise", vec![NOISE; pace]);
                topic.give("real", real.to_vec());
                topic.get().now += Duration::from_millis(1);
                let _ = task.step(Budget::count(8)).unwrap();
            }
            let outside = topic.get();
            (outside.watermark, outside.is_idle)
        };
        assert_eq!(pass(30, &[900]), (None, false), "{pace}");
        assert_eq!(pass(60, &[900]), (Some(899), false), "{pace}");
        assert_eq!(pass(90, &[]), (Some(899), true), "{pace}");
    }
}

#[test]
fn a_stall_between_dropped_records_makes_no_partition_idle() {
    let topic = Topic::of([("a", vec![NOISE; 20_000])]);
    let task = &mut topic.start(Duration::from_secs(1), None);
    for _ in 0..3 {
        let _ = task.step(Budget::count(1)).unwrap();
        topic.get().now += Duration::from_secs(5);
    }
    topic.give("a", [7]);
    assert_eq!((topic.pass(task, 300), topic.get().was_idle), (Some(6), false));
}

#[test]
fn a_leap_is_measured_from_the_highest_time_of_all_partitions() {
    let topic = Topic::of([("busy", vec![0, 100, 200, 300]), ("quiet", vec![0])]);
    let rule = Watermarks::with_disorder(Duration::ZERO).max_leap(Duration::from_millis(100));
    let mut task = topic.task(rule).start().unwrap();
    topic.pass(&mut task, 10);
    let mut again = topic.task(rule);
    again.restore(checkpoint(&mut task)).unwrap();
    topic.give("quiet", [400]);
    let task = &mut again.start().unwrap();
    assert_eq!(topic.pass(task, 300), Some(299));

    topic.give("new", [501]);
    topic.get().now += Duration::from_millis(100);
    let error = task.step(Budget::count(100)).unwrap_err().to_string();
    assert!(error.contains("501 is over 100 ms beyond 400"), "{error}");
}

#[test]
fn a_restored_source_starts_active_and_can_forget_its_times() {
    let topic = Topic::of([("a", vec![5000])]);
    let mut task = topic.start(Duration::from_millis(50), None);
    assert_eq!((topic.pass(&mut task, 300), topic.get().is_idle), (Some(4999), true));
    let mut saved = checkpoint(&mut task);

    let again = Topic::of([("a", vec![5000, 7])]);
    assert_eq!(again.pass(&mut again.start(Duration::MAX, Some(saved.clone())), 1), Some(4999));
    assert!(!again.get().was_idle);
    saved.reset_watermarks().unwrap();
    assert_eq!(again.pass(&mut again.start(Duration::MAX, Some(saved)), 300), Some(6));
}

#[test]
fn the_partition_that_is_behind_is_read_first_but_starves_no_other() {
    let topic = Topic::of([("a", (0..20_000).collect()), ("b", (0..20_000).step_by(4).collect())]);
    topic.pass(&mut topic.start(Duration::MAX, None), 20);
    let times = std::mem::take(&mut topic.get().times);
    assert_eq!(times.len(), 25_000);
    assert!(times.windows(2).all(|pair| pair[0] - pair[1] <= 4 * 512));

    let topic = Topic::of([("stuck", vec![1; 20_000]), ("later", (2..2000).collect())]);
    topic.pass(&mut topic.start(Duration::MAX, None), 20);
    assert_eq!(topic.get().times.last(), Some(&1));
}

#[test]
fn dry_partitions_are_not_read_for_each_record_of_another() {
    static NAMES: LazyLock<Vec<String>> =
        LazyLock::new(|| (0..200).map(|it| it.to_string()).collect());
    let dry = NAMES.iter().map(|name| (&**name, vec![]));
    let topic = Topic::of(dry.chain([("busy", (0..50_000).collect())]));
    topic.pass(&mut topic.start(Duration::MAX, None), 30);
    assert_eq!(topic.get().times.len(), 50_000);
    assert!(topic.get().reads < 52_000);
}

#[test]
fn a_partition_that_has_ended_is_remembered_only_while_it_is_listed() {
    let topic = Topic::of([("done", vec![1, END]), ("open", vec![2])]);
    let mut task = topic.start(Duration::MAX, None);
    topic.pass(&mut task, 10);
    task = topic.start(Duration::MAX, Some(checkpoint(&mut task)));
    for (absence, times) in [(1000, vec![1, 2]), (2000, vec![1, 2, 1])] {
        let done = topic.get().partitions.remove("done").unwrap();
        topic.pass(&mut task, absence);
        topic.get().partitions.insert("done", done);
        topic.pass(&mut task, 200);
        assert_eq!(topic.get().times, times);
    }
    assert_eq!(topic.get().opened[2], ("open".into(), 1));
}

#[test]
fn a_later_operator_ends_the_input_and_not_the_partition() {
    let topic = Topic::of([("a", vec![1, 2]), ("b", vec![3])]);
    let first = topic.source().process::<i64, _>(|time, out| out.emit(time).and(out.end_input()));
    let mut task = first.operator("watch", topic.clone()).build().unwrap().start().unwrap();
    assert_eq!(topic.pass(&mut task, 1), Some(i64::MAX));
    assert_eq!(topic.get().times, [1]);
}

#[test]
fn event_time_behind_an_async_stage_is_refused() {
    let (topic, mut held) = (Topic::of([("a", vec![1])]), Vec::new());
    let ask = AsyncOperator::<i64, i64>::new(&AsyncOptions::default(), move |_, it| held.push(it));
    let rule = Watermarks::with_disorder(Duration::ZERO);
    let chain = topic.source().then(ask.unwrap()).event_time(rule, |&time| time);
    let error = chain.build().unwrap().run().unwrap_err();
    assert!(error.to_string().contains("put event_time before the async stage"), "{error}");
}

#[test]
fn the_offsets_of_another_kind_of_source_are_refused() {
    struct ByHand;
    impl Operator for ByHand {
        type In = Pull;
        type Out = ();

        fn process(&mut self, _: Pull, out: &mut Output<()>) -> Result<()> {
            out.end_input()
        }

        fn snapshot(&mut self, mut writer: SnapshotWriter, _: &mut Output<()>) -> Result<()> {
            writer.append(b"7").map(|()| writer.finish())
        }
    }
    let saved = checkpoint(&mut Chain::source("topic", ByHand).build().unwrap().start().unwrap());
    let mut task = Topic::default().source().build().unwrap();
    task.restore(saved).unwrap();
    assert_eq!(task.run().unwrap_err().kind(), ErrorKind::BadCheckpoint);
}
