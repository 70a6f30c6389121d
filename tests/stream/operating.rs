//! What an operator of a job does: finds what is slow or stuck, and scrapes the text.

use std::collections::BTreeSet;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use corepost::mailbox::{MailboxOptions, Work};
use corepost::metrics::{Metric, Metrics, Value};
use corepost::stream::*;
use corepost::task::{Stall, Task, TaskOptions, Watchdog};
use corepost::{ErrorKind, Result};

use crate::readings::{number, samples, select, value, work_for};
use crate::support::*;

/// Passes each record on, having worked on it for so many milliseconds.
struct Step(u128);

impl Operator for Step {
    type In = u64;
    type Out = u64;

    fn process(&mut self, record: u64, out: &mut Output<u64>) -> Result<()> {
        work_for(self.0);
        out.emit(record)
    }
}

fn sampled() -> MailboxOptions {
    MailboxOptions::default().sample_every(1)
}

fn watchdog() -> (Watchdog, Receiver<Stall>) {
    let (tell, stalls) = channel();
    let tell = move |stall: &Stall| tell.send(stall.clone()).unwrap_or(());
    (Watchdog::start(Duration::from_millis(20), tell).unwrap(), stalls)
}

/// How many of a histogram's times were longer than a millisecond, as a share of them all.
fn slow_share(metric: &Metric) -> f64 {
    let Value::Histogram { count, buckets, .. } = &metric.value else { unreachable!() };
    1.0 - buckets.iter().find(|bucket| bucket.0 == 0.001).unwrap().1 as f64 / (*count).max(1) as f64
}

#[test]
fn a_slow_operator_and_a_stuck_mail_are_found_from_the_metrics_and_the_watchdog_alone() {
    let steps = |names: [&str; 3], slow: usize| {
        let add = |chain: Chain<Boxed<u64>>, (index, name)| {
            chain.operator(name, Step(if index == slow { 2 } else { 0 })).boxed()
        };
        names.into_iter().enumerate().fold(Chain::input::<u64>().boxed(), add).mailbox(sampled())
    };
    let source = Chain::iter(0_u64..).mailbox(sampled()).build_with_outputs().unwrap();
    let middle = steps(["parse", "enrich", "score"], 1).build_with_outputs().unwrap();
    let mut last = steps(["format", "pack", "write"], 3).build().unwrap();
    let to_pack = last.operator::<Step>("pack").unwrap();
    let ((watchdog, stalls), mut options) = (watchdog(), narrow());
    options.watchdog = Some(watchdog);
    let mut job = JobBuilder::new(&options).unwrap();
    let chains =
        [("a", source), ("b", middle), ("c", last)].map(|it| job.chain(it.0, vec![it.1]).unwrap());
    chains.windows(2).for_each(|it| job.connect(it[0], it[1], Edge::Forward).unwrap());
    assert_error(job.take_tasks(), ErrorKind::WrongState, "watchdog");
    let job = submit(job);

    // The source is held up, and one operator after it is slow for nearly every record.
    let timed =
        |it: &Metrics| samples(it, "operator_run_seconds", &[("task", "b/0"), ("floor", "1")]);
    let held = |it: &Metrics| value(it, "task_back_pressured_seconds_total", &[("task", "a/0")]);
    eventually(|| timed(&job.metrics()) >= 30 && held(&job.metrics()) > 0.0);
    let metrics = job.metrics();
    let mut slow = select(&metrics, "operator_run_seconds", &[]);
    slow.retain(|it| number(it) > 0.0 && slow_share(it) > 0.8);
    let slow = Vec::from_iter(slow.iter().map(|it| (it.label("task"), it.label("operator"))));
    assert_eq!(slow, [(Some("b/0"), Some("enrich"))]);

    // A mail that never returns stops its task, whose mail piles up.
    let ((_release, gate), begun) = (channel::<()>(), Log::new());
    let mut tell = begun.adder();
    to_pack.post(move |_, _| (tell(()), gate.recv().unwrap_or(())).1).unwrap();
    begun.next(1);
    (0..3).for_each(|_| to_pack.post(|_, _| ()).unwrap());
    let mut piles = Vec::new();
    for metric in
        select(&job.metrics(), "queue_depth", &[]).into_iter().filter(|it| number(it) > 0.0)
    {
        piles.push((metric.label("task").unwrap().to_owned(), number(metric)));
    }
    assert_eq!(piles, [("c/0".to_owned(), 3.0)]);
    let channel = [("task", "c/0"), ("from", "b/0")];
    eventually(|| value(&job.metrics(), "channel_fill_ratio", &channel) == 1.0);
    let stall = after_now(&stalls, "c/0");
    assert_eq!((stall.work, stall.class), (Some(Work::Mail), Some(1)));
    assert_eq!((stall.operator.as_deref(), stall.floor), (Some("pack"), Some(2)));
    assert!(stall.type_name.unwrap().contains("a_slow_operator_and_a_stuck_mail"), "{stall}");
    job.cancel();
}

/// A report on `task` from a look that begins after this call.
#[track_caller]
fn after_now(stalls: &Receiver<Stall>, task: &str) -> Stall {
    stalls.try_iter().for_each(drop);
    let all = std::iter::from_fn(|| stalls.recv_timeout(PATIENCE).ok());
    all.filter(|stall| stall.task.name() == task).nth(1).unwrap()
}

#[test]
fn a_stuck_record_timer_or_other_call_names_its_operator() {
    for (call, work) in [("1", Work::Record), ("timer:k", Work::Timer), ("open", Work::Callback)] {
        let ((watchdog, stalls), (_release, gate), log) = (watchdog(), channel::<()>(), Log::new());
        let middle = Probe::new("middle", &log)
            .on("0", |_, out| out.register_timer(TimeDomain::Processing, b"k", 0).map(drop))
            .on(call, move |probe, out| {
                // A later operator has had its turn and returned.
                out.emit(7)?;
                probe.note("stuck");
                gate.recv().unwrap_or(());
                Ok(())
            });
        let (inlet, chain) = inlet("in");
        let chain = chain.operator("middle", middle).operator("last", Step(0)).build().unwrap();
        let task = Task::spawn(TaskOptions::named("chain").watchdog(&watchdog), chain).unwrap();
        (0..2).for_each(|n| inlet.push(n).unwrap());
        log.until("middle.stuck");
        let stall = after_now(&stalls, "chain");
        assert_eq!((stall.work, stall.operator.as_deref()), (Some(work), Some("middle")));
        assert!(stall.to_string().ends_with(", in operator \"middle\""), "{stall}");
        task.cancel();
    }
}

fn assert_no_series_repeats(metrics: &Metrics) {
    let series = metrics.iter().map(|it| {
        (it.name, BTreeSet::from_iter(it.labels.iter().filter(|label| !label.1.is_empty())))
    });
    assert_eq!(BTreeSet::from_iter(series).len(), metrics.iter().count());
}

#[test]
fn joined_jobs_with_equal_names_are_numbered_however_they_are_joined() {
    let one = everything();
    let join = |parts: [&Metrics; 2]| Metrics::from_iter(parts.map(Metrics::clone));
    let two = join([&one, &one]);
    for three in [join([&two, &one]), join([&one, &two])] {
        assert_no_series_repeats(&three);
        let copies = three.iter().map(|it| it.label("corepost_copy"));
        let each = [None, Some("2"), Some("3")].map(|it| vec![it; one.iter().count()]);
        assert_eq!(Vec::from_iter(copies), each.concat());
    }
    // Prometheus ignores the order of labels, and those that are empty.
    let with = |labels: [(&str, &str); 2]| {
        labels.iter().fold(one.clone(), |all, it| all.with_label(it.0, it.1).unwrap())
    };
    let (x, y) = (("x", "1"), ("y", "2"));
    assert_no_series_repeats(&join([&with([x, y]), &with([y, x])]));
    assert_no_series_repeats(&join([&with([("x", ""), ("y", "")]), &one]));
    assert!(join([&with([x, y]), &one]).iter().all(|it| it.label("corepost_copy").is_none()));
}

#[test]
fn tasks_whose_long_names_begin_alike_have_labels_of_their_own() {
    let mut job = JobBuilder::new(&JobOptions::default()).unwrap();
    let source = |_| Chain::iter(0_u64..1).build_with_outputs().unwrap();
    let from = job.chain(&"n".repeat(300), Vec::from_iter((0..2).map(source))).unwrap();
    let to = job.chain(&"n".repeat(301), vec![reader(Probe::new("sink", &Log::new()))]).unwrap();
    job.connect(from, to, Edge::Rebalance).unwrap();
    let job = submit(job);
    job.join(PATIENCE).unwrap();
    let metrics = job.metrics();
    assert_no_series_repeats(&metrics);
    let values = |name| BTreeSet::from_iter(metrics.iter().filter_map(|it| it.label(name)));
    assert_eq!(["task", "from", "corepost_copy"].map(|name| values(name).len()), [3, 2, 0]);
    assert!(values("from").is_subset(&values("task")));
    let alone = Metrics::from_iter(job.tasks().iter().map(Task::metrics));
    assert!(alone.iter().all(|it| values("task").contains(it.label("task").unwrap())));
}

/// A name that the text must escape.
const AWKWARD: &str = "a \"b\" \\ c\nd";

/// Those of a finished job that has every kind of measurement.
fn everything() -> Metrics {
    let (inlet, chain) = inlet(AWKWARD);
    let (mut seen, mut last) = (CounterMetric::new(AWKWARD), GaugeMetric::new(AWKWARD));
    let chain = chain.process::<u64, _>(move |number, out| {
        seen.add(1, out).and(last.set(number as f64, out)).and(out.emit(number))
    });
    let source = chain.mailbox(sampled()).build_with_outputs().unwrap();
    let _feed = source.sender().feed::<u8, _>(1, |_, _, _| ()).unwrap();
    let job = submit(pair(
        &narrow(),
        vec![source],
        Edge::Forward,
        vec![reader(Probe::new("sink", &Log::new()))],
    ));
    inlet.push(1).unwrap();
    job.checkpoints().take(PATIENCE).unwrap();
    inlet.end();
    job.join(PATIENCE).unwrap();
    job.metrics().with_label("shard", AWKWARD).unwrap()
}

#[test]
fn the_manual_lists_exactly_the_metrics_that_there_are() {
    let words = include_str!("../../docs/operating.md").split('`');
    let is_name = |it: &&str| it.chars().all(|it| it.is_ascii_lowercase() || it == '_');
    let areas = ["task_", "queue_", "operator_", "channel_", "checkpoint_", "checkpoints_"];
    let listed = words
        .skip(1)
        .step_by(2)
        .filter(is_name)
        .filter(|it| areas.iter().any(|area| it.starts_with(area)));
    let metrics = everything();
    let names = metrics.iter().map(|it| it.name.strip_prefix("corepost_").unwrap());
    assert_eq!(BTreeSet::from_iter(listed), BTreeSet::from_iter(names));
}

#[cfg(feature = "prometheus")]
mod text {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn an_awkward_name_stays_one_label_and_no_series_comes_twice() {
        let (text, name) = (everything().to_prometheus(), r#""a \"b\" \\ c\nd""#);
        let labels = format!(r#"task="from/0",operator={name},floor="1",shard={name}"#);
        let line = format!("corepost_operator_records_out_total{{{labels}}} 1");
        assert!(text.lines().any(|it| it == line), "{text}");
        let series = Vec::from_iter(text.lines().map(|line| line.rsplit_once(' ').unwrap().0));
        assert_eq!(BTreeSet::from_iter(&series).len(), series.len());
        assert_eq!(Metrics::default().to_prometheus(), "");
    }

    #[test]
    #[ignore = "it needs promtool: make test-promtool"]
    fn promtool_accepts_it() {
        let accepts = |text: &str| {
            let mut check = Command::new("promtool");
            let mut check = check.args(["check", "metrics"]).stdin(Stdio::piped()).spawn().unwrap();
            // It may stop reading at a fault.
            let _ = check.stdin.take().unwrap().write_all(text.as_bytes());
            check.wait().unwrap().success()
        };
        let text = everything().to_prometheus();
        assert!(accepts(&text));
        assert!(!accepts(&text.replace("\\\"", "\"")), "it must notice a name that is not escaped");
    }
}
