//! Flows that merge, branch and take rules, and what a host can see of them while they run.

use std::time::Duration;

use corepost::metrics::Value;
use corepost::stream::checkpoint::{Checkpoint, Sharing, SnapshotWriter};
use corepost::stream::*;
use corepost::{ErrorKind, Result};

use crate::support::*;

type Numbers = Flow<Boxed<u64>>;

fn new_job() -> JobBuilder {
    JobBuilder::new(&narrow()).unwrap()
}

/// Each of its subtasks emits `numbers`.
fn numbers(name: &str, parallelism: usize, numbers: std::ops::Range<u64>) -> Numbers {
    Flow::new(name, parallelism, |_| Chain::iter(numbers.clone()).boxed())
}

fn pushed(name: &str) -> (Inlet<u64>, Numbers) {
    let (inlet, chain) = inlet(name);
    let mut chain = Some(chain);
    (inlet, Flow::new(name, 1, |_| chain.take().unwrap()))
}

/// Ends a flow in a log of its records, each with its subtask.
fn logged<T: Send + 'static>(
    flow: Flow<impl Prefix<Out = T>>,
    job: &mut JobBuilder,
) -> Log<(T, usize)> {
    let log = Log::new();
    let ended = flow.then(|chain| {
        let log = log.clone();
        chain.boxed().process::<(), _>(move |it, out| log.add((it, out.subtask().index())))
    });
    ended.add_to(job).map(|_| log).unwrap()
}

#[test]
fn flows_of_any_parallelism_merge_by_key() {
    let mut job = new_job();
    let merged = MergedFlow::from_iter((1..4).map(|n| numbers(&n.to_string(), n, 0..50)));
    let log = logged(merged.by_key("all", 2, |&n| n).then(|it| it.map(|it| it.1)), &mut job);
    submit(job).join(PATIENCE).unwrap();
    let groups = key_groups::KeyGroups::new(128, 2).unwrap();
    let expected = (0..50).flat_map(|n| [(n, groups.subtask_of(n as i32)); 6]);
    assert_eq!(sorted(log.take()), Vec::from_iter(expected));
}

#[test]
fn every_consumer_gets_every_record_and_a_stream_can_merge_with_itself() {
    let mut job = new_job();
    let shared = Flow::new("shared", 2, |subtask| Chain::iter([subtask as u64; 30]));
    let shared = shared.add_with_outputs(&mut job).unwrap();
    let after = |name, parallelism| Flow::after::<u64>(name, parallelism, shared);
    let (forward, dealt) = (logged(after("two", 2), &mut job), logged(after("3", 3), &mut job));
    let twice = logged(after("left", 1).merge(after("right", 2)).rebalance("both", 1), &mut job);
    let refused = Flow::after::<u32>("other", 1, shared).add_to(&mut new_job());
    assert!(refused.is_err(), "the chain is of another job");
    submit(job).join(PATIENCE).unwrap();

    assert_eq!(sorted(forward.take()), [[(0, 0); 30], [(1, 1); 30]].concat());
    let evenly = (0..2).flat_map(|n| (0..3).flat_map(move |subtask| [(n, subtask); 10]));
    assert_eq!(sorted(dealt.take()), Vec::from_iter(evenly));
    assert_eq!(sorted(twice.take()), [[(0, 0); 60], [(1, 0); 60]].concat());
}

#[test]
fn a_rebalance_deals_records_out_even_at_the_same_parallelism() {
    let mut job = new_job();
    let skewed = Flow::new("skewed", 2, |subtask| Chain::iter(vec![7_u64; 8 * subtask]));
    let log = logged(skewed.rebalance("even", 2), &mut job);
    submit(job).join(PATIENCE).unwrap();
    assert_eq!(sorted(log.take()), [[(7, 0); 4], [(7, 1); 4]].concat());
}

/// Adds up each number's visits, times the sum of the rules. It emits 0 for a rule.
struct Weighed {
    weight: BroadcastState<u64>,
    total: ValueState<u64, u64>,
}

fn weighed() -> Weighed {
    // The sweep of a time to live is mail for the operator inside the one that takes the rules.
    let total = ValueState::new("total").time_to_live(Duration::from_secs(3600));
    Weighed { weight: BroadcastState::new(1), total }
}

impl KeyedOperator for Weighed {
    type Key = u64;
    type In = u64;
    type Out = u64;

    fn states(&mut self) -> Vec<&mut dyn KeyedState<u64>> {
        vec![&mut self.total]
    }

    fn process(&mut self, _: u64, key: &CurrentKey<u64>, out: &mut Output<u64>) -> Result<()> {
        let total = self.total.get_or_insert_with(key, || 0)?;
        *total += *self.weight;
        out.emit(*total)
    }
}

impl BroadcastOperator for Weighed {
    type Rule = u64;
    type State = u64;
    type Out = u64;

    fn broadcast_state(&mut self) -> &mut BroadcastState<u64> {
        &mut self.weight
    }

    fn process_broadcast(
        &mut self,
        n: u64,
        all: &Broadcasting,
        out: &mut Output<u64>,
    ) -> Result<()> {
        *self.weight.get_mut(all) += n;
        out.emit(0)
    }
}

struct Service {
    job: Job,
    rules: Inlet<u64>,
    keys: Inlet<u64>,
    log: Log<(u64, usize)>,
}

fn service(parallelism: usize, saved: Option<Checkpoint>) -> Service {
    let (mut job, (rules, rule_flow), (keys, flow)) = (new_job(), pushed("rules"), pushed("keys"));
    let flow = flow.connect_by_key(rule_flow.broadcast(), "weigh", parallelism, |&n| n);
    let log = logged(flow.then(|it| it.keyed_broadcast_operator("weighed", weighed())), &mut job);
    job.restore(saved);
    Service { job: submit(job), rules, keys, log }
}

impl Service {
    fn total(&self, key: u64) -> Result<Option<u64>> {
        self.job.query("weighed", key, |it: &Weighed, key| it.total.get(key).copied(), PATIENCE)
    }
}

#[test]
fn broadcast_state_is_restored_once_in_every_subtask_of_any_parallelism() {
    let (mut saved, mut weight, mut total) = (None, 1, 0);
    for parallelism in [2, 5, 5, 1, 3] {
        let it = service(parallelism, saved);
        it.rules.push(10).unwrap();
        assert_eq!(
            sorted(it.log.next(parallelism)),
            Vec::from_iter((0..parallelism).map(|n| (0, n)))
        );
        (weight, total) = (weight + 10, total + weight + 10);
        (0..20).for_each(|key| it.keys.push(key).unwrap());
        assert!(it.log.next(20).iter().all(|entry| entry.0 == total));
        assert!((0..20).all(|key| it.total(key).unwrap() == Some(total)));
        let bytes = it.job.checkpoints().take(PATIENCE).unwrap().to_bytes();
        saved = Some(Checkpoint::from_bytes(&bytes).unwrap());
        it.job.cancel();
    }
}

#[test]
fn a_new_subtask_gets_the_copy_of_each_old_one_in_turn() {
    struct Saver;
    impl Operator for Saver {
        type In = u64;
        type Out = ();

        fn process(&mut self, _: u64, _: &mut Output<()>) -> Result<()> {
            Ok(())
        }

        fn snapshot(&mut self, mut writer: SnapshotWriter, out: &mut Output<()>) -> Result<()> {
            let own = [out.subtask().index(); 2];
            writer.list("copy", Sharing::Broadcast, &own).map(|()| writer.finish())
        }
    }
    let (mut job, (_inlet, flow)) = (new_job(), pushed("in"));
    flow.rebalance("save", 2).then(|it| it.operator("saver", Saver)).add_to(&mut job).unwrap();
    let bytes = submit(job).checkpoints().take(PATIENCE).unwrap().to_bytes();
    for (parallelism, expected) in [(1, &[0][..]), (2, &[0, 1]), (5, &[0, 1, 0, 1, 0])] {
        let fit = |it: Checkpoint| it.fit(128, [("in", 1), ("saver", parallelism)]).unwrap();
        let twice = fit(fit(Checkpoint::from_bytes(&bytes).unwrap()));
        let copies =
            twice.snapshots("saver").unwrap().iter().map(|it| it.list::<usize>("copy").unwrap());
        assert!(copies.eq(expected.iter().map(|&old: &usize| vec![old; 2])));
    }
}

/// Passes on the records below the last rule.
#[derive(Default)]
struct Below(BroadcastState<u64>);

impl Operator for Below {
    type In = u64;
    type Out = u64;

    fn process(&mut self, number: u64, out: &mut Output<u64>) -> Result<()> {
        if number < *self.0 { out.emit(number) } else { Ok(()) }
    }
}

impl BroadcastOperator for Below {
    type Rule = u64;
    type State = u64;
    type Out = u64;

    fn broadcast_state(&mut self) -> &mut BroadcastState<u64> {
        &mut self.0
    }

    fn process_broadcast(
        &mut self,
        n: u64,
        all: &Broadcasting,
        out: &mut Output<u64>,
    ) -> Result<()> {
        *self.0.get_mut(all) = n;
        out.emit(n)
    }
}

#[test]
fn rules_hold_back_the_watermark_and_other_sources_only_in_event_time() {
    for is_timed in [false, true] {
        let (mut options, log) = (narrow(), Log::new());
        options.max_watermark_drift = if is_timed { Duration::MAX } else { Duration::ZERO };
        let mut job = JobBuilder::new(&options).unwrap();
        let ((rules, rule_flow), (numbers, flow)) = (pushed("rules"), pushed("numbers"));
        let rule_flow = rule_flow.rebalance("parse", 1).broadcast();
        flow.connect(if is_timed { rule_flow.in_event_time() } else { rule_flow }, "below", 1)
            .then(|it| it.broadcast_operator("below", Below::default()))
            .then(|it| it.operator("p", Probe::new("p", &log)))
            .add_to(&mut job)
            .unwrap();
        let job = submit(job);
        rules.push(5).unwrap();
        log.until("p.5");
        numbers.push_watermark(30, PATIENCE).unwrap();
        [9, 4].into_iter().for_each(|number| numbers.push(number).unwrap());
        assert_eq!(log.until("p.4").join(" "), if is_timed { "p.4" } else { "p.w30 p.4" });
        rules.push_watermark(20, PATIENCE).unwrap();
        rules.push(6).unwrap();
        assert_eq!(log.until("p.6").join(" "), if is_timed { "p.w20 p.6" } else { "p.6" });
        job.stop();
        job.join(PATIENCE).unwrap();
        assert!(log.line().ends_with("p.max p.finish p.close"));
    }
}

#[test]
fn a_query_that_cannot_be_answered_says_why_and_leaves_the_job_running() {
    let it = service(3, None);
    assert_eq!(it.total(7).unwrap(), None);
    let ask = |name| it.job.query(name, 7, |_: &Weighed, _| (), PATIENCE);
    assert_error(ask("absent"), ErrorKind::NotFound, "no operator is named \"absent\"");
    assert_error(ask("keys"), ErrorKind::InvalidArgument, "the operator \"keys\" is no");
    assert_error(it.job.operator::<Below>("weighed", &7), ErrorKind::InvalidArgument, "Below");
    it.keys.push(7).unwrap();
    it.log.next(1);
    assert_eq!(it.total(7).unwrap(), Some(1));
    it.job.stop();
    it.job.join(PATIENCE).unwrap();
    assert_eq!(it.total(7).unwrap_err().kind(), ErrorKind::Closed);
}

/// Keeps a number for 10 ms, and a multiple of 3 for 20. At a 0 it emits its keys, and forgets the even ones.
struct Sweeper {
    brief: ValueState<u64, ()>,
    longer: ListState<u64, ()>,
    clock: std::sync::Arc<ManualClock>,
}

impl KeyedOperator for Sweeper {
    type Key = u64;
    type In = u64;
    type Out = u64;

    fn states(&mut self) -> Vec<&mut dyn KeyedState<u64>> {
        vec![&mut self.brief, &mut self.longer]
    }

    fn process(&mut self, n: u64, key: &CurrentKey<u64>, out: &mut Output<u64>) -> Result<()> {
        if n > 0 {
            self.brief.insert(key, ())?;
            return if n.is_multiple_of(3) { self.longer.push(key, ()) } else { Ok(()) };
        }
        let mut is_first = true;
        self.each_key(out, |it, key, out| {
            it.clock.advance(if std::mem::take(&mut is_first) { 10 } else { 0 });
            assert!(it.brief.get(key).is_some() || it.longer.iter(key).count() == 1);
            assert_eq!(out.meta().key_hash, **key as i32);
            if key.is_multiple_of(2) {
                it.brief.remove(key).and(it.longer.retain(key, |_| false))?;
            }
            out.emit(**key)
        })
    }
}

#[test]
fn an_operator_goes_through_each_live_key_once_while_a_checkpoint_borrows_them() {
    let ((clock, mailbox), log, ms) =
        (ManualClock::with_mailbox(), Log::new(), Duration::from_millis);
    let brief = ValueState::new("brief").time_to_live(ms(10));
    let sweeper = Sweeper { brief, longer: ListState::new("longer").time_to_live(ms(20)), clock };
    let chain = Chain::input::<u64>().keyed(|&n| n).keyed_operator("sweeper", sweeper);
    let mut task = chain.sink(log.adder()).mailbox(mailbox).build().unwrap().start().unwrap();
    (1..3000).for_each(|n| task.push::<u64>(n, Meta::NONE).unwrap());
    let _borrowing = task.snapshot(1).unwrap();
    for expected in [Vec::from_iter(1..3000), Vec::from_iter((3..3000).step_by(6)), Vec::new()] {
        task.push::<u64>(0, Meta::NONE).unwrap();
        assert_eq!(sorted(log.take()), expected);
    }
}

#[test]
fn each_subtask_has_its_own_counters_and_gauges() {
    let (mut job, odd, last) = (new_job(), CounterMetric::new("o\"dd"), GaugeMetric::new("last"));
    let flow = Flow::new("read", 2, |subtask| {
        let (mut odd, mut again, mut last) = (odd.clone(), odd.clone(), last.clone());
        Chain::iter(0..10 + 10 * subtask as u64).process::<(), _>(move |n, out| {
            odd.add(n % 2, out).and(again.add(100, out)).and(last.set(-0.5 * n as f64, out))
        })
    });
    flow.add_to(&mut job).unwrap();
    let job = submit(job);
    job.join(PATIENCE).unwrap();
    let metrics = job.metrics();
    let own =
        metrics.iter().filter_map(|it| Some((it.label("task")?, it.label("metric")?, &it.value)));
    let expected = [
        ("read/0", "o\"dd", &Value::Counter(1005.0)),
        ("read/0", "last", &Value::Gauge(-4.5)),
        ("read/1", "o\"dd", &Value::Counter(2010.0)),
        ("read/1", "last", &Value::Gauge(-9.5)),
    ];
    assert_eq!(Vec::from_iter(own), expected);
}

#[test]
fn names_of_counters_are_limited_in_length_and_number() {
    let count = |names: Vec<String>| {
        let add = |name: String, out: &mut Output<()>| CounterMetric::new(&name).add(1, out);
        Chain::iter(names).process::<(), _>(add).build()?.run()
    };
    for name in [String::new(), "é".repeat(257)] {
        assert_error(count(vec![name]), ErrorKind::InvalidArgument, "1 to 256 characters");
    }
    count((0..2048).map(|n| format!("{:é<256}", n % 1024)).collect()).unwrap();
    let too_many = (0..=1024).map(|n| n.to_string()).collect();
    assert_error(count(too_many), ErrorKind::TooLarge, "at most 1024");
}

#[test]
fn the_graph_shows_the_full_edge_and_keeps_names_as_text() {
    let (mut job, reached, gate) = (new_job(), Log::new(), Log::new());
    let source = numbers("a\"]\\N &lt;\n", 1, 0..1000).add_with_outputs(&mut job).unwrap();
    let stuck = Flow::after::<u64>("stuck", 1, source).then(|chain| {
        let (reached, gate) = (reached.clone(), gate.clone());
        chain.filter(|&n| n == 500).map(move |n| reached.add(n)).sink(move |()| drop(gate.next(1)))
    });
    stuck.add_to(&mut job).unwrap();
    let job = submit(job);
    let edge = |text: String| text.lines().find(|it| it.contains("0 -> 1")).unwrap().to_owned();
    reached.next(1);
    assert!(!edge(job.graphviz()).contains("\\n0.0/s"));
    eventually(|| edge(job.graphviz()).contains("label=\"forward\\n0.0/s\\n100% full\""));
    eventually(|| job.graphviz().contains("stuck × 1\\n100% busy"));
    assert!(job.graphviz().contains(r#"0 [label="a\"]\\N &amp;lt;\\n × 1\n"#));
    gate.add(());
    job.join(PATIENCE).unwrap();
    let metrics = job.metrics();
    let read = metrics.iter().find(|it| it.name == "corepost_channel_records_total").unwrap();
    assert_eq!(read.value, Value::Counter(1000.0));
}
