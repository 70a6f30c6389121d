//! The measurements of operators, channels and checkpoints, and the operator that a failure names.

use std::time::Duration;

use corepost::mailbox::MailboxOptions;
use corepost::metrics::Metrics;
use corepost::stream::*;
use corepost::{Error, ErrorKind, Result};

use crate::readings::{number, select, value, work_for};
use crate::support::*;

/// A measurement of each operator that has it, head to tail.
fn each(metrics: &Metrics, name: &str) -> Vec<u64> {
    select(metrics, name, &[]).into_iter().map(|metric| number(metric) as u64).collect()
}

#[test]
fn each_operator_s_records_are_counted_exactly_whether_sampled_or_not() {
    for (every, is_boxed) in [(0, false), (1, false), (0, true)] {
        let mut pulls = 0..3000;
        let source = Chain::pull::<u64, _>(move |out| match pulls.next() {
            Some(n) => (0..n % 3).try_for_each(|_| out.emit(n)),
            None => out.end_input(),
        });
        let last_word = Probe::new("probe", &Log::new()).on("finish", |_, out| out.emit(0));
        let chain = source.map(|n| n % 3).filter(|&n| n == 2).flat_map(|n| [n; 3]);
        let chain = chain
            .operator("probe", last_word)
            .mailbox(MailboxOptions::default().sample_every(every));
        let task = match is_boxed {
            true => spawn(chain.boxed().sink(drop).boxed().build().unwrap()),
            false => spawn(chain.sink(drop).build().unwrap()),
        };
        task.join(PATIENCE).unwrap();
        let (metrics, flow) = (task.metrics(), [3000, 3000, 2000, 6000, 6001, 0]);
        assert_eq!(each(&metrics, "operator_records_out_total"), flow);
        assert_eq!(each(&metrics, "operator_records_in_total"), flow[..5]);
        let probe = [("task", "test"), ("operator", "probe"), ("floor", "5")];
        assert_eq!(value(&metrics, "operator_records_in_total", &probe), 6000.0);
    }
}

#[test]
fn a_window_shows_its_watermark_keys_timers_and_late_records() {
    let windows = Windows::tumbling(Duration::from_millis(10));
    let chain = Chain::input::<u64>().keyed(|&key| key);
    let chain =
        chain.window("count", windows, Count, |_, _, &n, out: &mut Output<u64>| out.emit(n));
    let mut task = chain.build().unwrap().start().unwrap();
    let read = |task: &mut HostedTask| {
        let _ = settle(task);
        let (metrics, window) = (task.handle().control().metrics(), ("operator", "count"));
        let totals = ["operator_keys", "operator_late_records_total", "operator_records_out_total"];
        let timers = value(&metrics, "operator_timers", &[window, ("domain", "event")]);
        (
            totals.map(|name| value(&metrics, name, &[window])),
            timers > 0.0,
            each(&metrics, "operator_watermark"),
        )
    };
    for (key, time) in [(1, 1), (1, 2), (2, 3), (3, 15)] {
        task.push::<u64>(key, Meta::NONE.at(time)).unwrap();
    }
    assert_eq!(read(&mut task), ([3.0, 0.0, 0.0], true, vec![]));
    task.watermark(12).unwrap();
    task.push::<u64>(1, Meta::NONE.at(4)).unwrap();
    assert_eq!(read(&mut task), ([1.0, 1.0, 2.0], true, vec![12, 12]));
    task.watermark(30).unwrap();
    assert_eq!(read(&mut task), ([0.0, 1.0, 3.0], false, vec![30, 30]));
}

/// Remembers the keys that it has seen an odd number of times.
struct Toggle(ValueState<u64, u64>);

impl KeyedOperator for Toggle {
    type Key = u64;
    type In = u64;
    type Out = u64;

    fn states(&mut self) -> Vec<&mut dyn KeyedState<u64>> {
        vec![&mut self.0]
    }

    fn process(&mut self, _: u64, key: &CurrentKey<u64>, _: &mut Output<u64>) -> Result<()> {
        match self.0.get(key) {
            Some(_) => self.0.remove(key).map(drop),
            None => self.0.get_or_insert_with(key, || 1).map(drop),
        }
    }
}

#[test]
fn keyed_state_counts_its_keys_as_they_come_and_go() {
    let keys = Chain::iter((0..5000).chain(0..1000)).keyed(|&key| key);
    let task =
        spawn(keys.keyed_operator("toggle", Toggle(ValueState::new("seen"))).build().unwrap());
    task.join(PATIENCE).unwrap();
    assert_eq!(value(&task.metrics(), "operator_keys", &[("operator", "toggle")]), 4000.0);
}

fn fullness(metrics: &Metrics, labels: &[(&str, &str)]) -> [f64; 3] {
    ["channel_fill_ratio", "channel_depth_bytes", "channel_capacity_bytes"]
        .map(|name| value(metrics, name, labels))
}

#[test]
fn an_inlet_is_full_exactly_when_it_refuses_a_push() {
    // By its pushes, by its bytes, and by its drain time.
    let (never, long) = (Duration::MAX, Duration::from_secs(60));
    for (capacity, bytes, drain_time, fit) in
        [(4, 999, never, 4), (99, 24, never, 2), (99, 999, long, 16)]
    {
        let mut options = InletOptions::default();
        (options.capacity, options.bytes, options.drain_time) = (capacity, bytes, drain_time);
        let (inlet, chain) = Chain::inlet::<u64>("in", &options).unwrap();
        let task = chain.build().unwrap();
        let handle = task.handle();
        let read = || fullness(&handle.control().metrics(), &[("input", "0"), ("from", "")]);
        for pushes in 0..=fit {
            assert_eq!(read(), [pushes as f64 / fit as f64, pushes as f64 * 12.0, bytes as f64]);
            assert_eq!(inlet.try_push(1).is_ok(), pushes < fit);
        }
        let _ = settle(&mut task.start().unwrap());
        assert_eq!(read(), [0.0, 0.0, bytes as f64]);
    }
}

#[test]
fn each_channel_shows_how_full_it_is_and_who_writes_to_it() {
    let source = |count| Chain::iter(0..count).boxed().build_with_outputs().unwrap();
    let to = vec![reader(Probe::new("sink", &Log::new()))];
    let mut options = narrow();
    options.channels.flush_delay = Duration::MAX;
    let mut job = pair(&options, vec![source(0_u64), source(1000)], Edge::Rebalance, to);
    let tasks = job.take_tasks().unwrap().0;
    let handle = tasks[2].handle();
    let read = |from| fullness(&handle.control().metrics(), &[("from", from)]);
    let mut tasks = Vec::from_iter(tasks.into_iter().map(|task| task.start().unwrap()));
    let _ = settle(&mut tasks[1]);
    assert_eq!([read("from/0"), read("from/1")], [[0.0, 0.0, 96.0], [1.0, 96.0, 96.0]]);
    let _ = settle(&mut tasks[2]);
    assert_eq!(read("from/1"), [0.0, 0.0, 96.0]);
}

#[test]
fn a_checkpoint_shows_its_times_and_sizes_and_which_barrier_was_late() {
    let (log, (release, gate)) = (Log::new(), std::sync::mpsc::channel::<()>());
    let late = Probe::new("late", &log).on("1", move |probe, _| {
        probe.note("stuck");
        gate.recv().map_err(Error::failed)
    });
    let [(first, prompt), (second, slow)] = [inlet("in"), inlet("in")];
    let from = [prompt.operator("late", Probe::new("prompt", &log)), slow.operator("late", late)];
    let from = Vec::from(from.map(|chain| chain.build_with_outputs().unwrap()));
    let to = Chain::input::<u64>().keyed(|&key| key);
    let to = to.keyed_operator("toggle", Toggle(ValueState::new("seen"))).build().unwrap();
    let job = submit(pair(&JobOptions::default(), from, Edge::Rebalance, vec![to]));
    let read = |name, labels: &[_]| value(&job.metrics(), name, labels);
    let outcomes =
        || ["checkpoints_confirmed_total", "checkpoints_failed_total"].map(|it| read(it, &[]));

    (2..1002).for_each(|key| first.push(key).unwrap());
    eventually(|| read("operator_keys", &[("operator", "toggle")]) == 1000.0);
    second.push(1).unwrap();
    log.until("late.stuck");
    let waiting = "barrier from \"from/1\" on input 0";
    let taken = std::thread::scope(|scope| {
        let taking = scope.spawn(|| job.checkpoints().take(PATIENCE).unwrap());
        eventually(|| read("task_checkpoint_delay_seconds", &[("task", "from/0")]) > 0.0);
        // Each of these attempts fails, and says what the first checkpoint still waits for.
        eventually(|| {
            job.checkpoints().take(Duration::ZERO).unwrap_err().to_string().ends_with(waiting)
        });
        work_for(5);
        release.send(()).unwrap();
        taking.join().unwrap()
    });
    let alignment = read("task_checkpoint_alignment_seconds", &[("task", "to/0")]);
    let delay = read("task_checkpoint_delay_seconds", &[("task", "to/0")]);
    assert!([0.005, alignment, delay, read("checkpoint_duration_seconds", &[])].is_sorted());
    assert!(read("task_checkpoint_delay_seconds", &[("task", "from/1")]) >= 0.005);
    let size = read("checkpoint_size_bytes", &[]);
    assert_eq!(size, taken.to_bytes().len() as f64);
    assert!(
        (size - 1000.0..size).contains(&read("operator_state_bytes", &[("operator", "toggle")]))
    );

    let failed = outcomes()[1];
    job.checkpoints().confirm(taken.id()).unwrap();
    job.checkpoints().abort(job.checkpoints().take(PATIENCE).unwrap().id()).unwrap();
    job.stop();
    job.join(PATIENCE).unwrap();
    assert_error(job.checkpoints().take(PATIENCE), ErrorKind::Declined, "ended");
    assert!(failed >= 1.0 && outcomes() == [1.0, failed + 1.0]);
}

/// Saves 3 MiB, most of which goes to a store ahead of the rest.
struct Large;

impl Operator for Large {
    type In = u64;
    type Out = ();

    fn process(&mut self, _: u64, _: &mut Output<()>) -> Result<()> {
        Ok(())
    }

    fn snapshot(&mut self, mut to: checkpoint::SnapshotWriter, _: &mut Output<()>) -> Result<()> {
        to.append(&vec![7; 3 << 20]).map(|()| to.finish())
    }
}

#[test]
fn a_store_s_failures_and_bytes_are_counted() {
    let (mut job, sizes) = (JobBuilder::new(&JobOptions::default()).unwrap(), Log::new());
    job.chain("all", vec![Chain::iter(0..1).operator("large", Large).build().unwrap()]).unwrap();
    let mut note = sizes.adder();
    job.store_with(move |pending| {
        let mut bytes = Vec::new();
        pending.write_to(&mut bytes, PATIENCE)?;
        note(bytes.len() as u64);
        if pending.id() == 1 { Err(Error::failed("full")) } else { Ok(()) }
    });
    let job = submit(job);
    job.join(PATIENCE).unwrap();
    let metrics = job.metrics();
    assert_eq!(each(&metrics, "checkpoints_failed_total"), [1]);
    assert_eq!(each(&metrics, "checkpoints_confirmed_total"), [1]);
    assert_eq!(each(&metrics, "checkpoint_size_bytes"), sizes.take()[1..]);
    assert_eq!(each(&metrics, "operator_state_bytes")[1] >> 10, 3 << 10);
}

/// What the join of a chain says, in which `middle` lies between two other operators.
fn failure_of(middle: Probe) -> String {
    let log = Log::new();
    let chain = Chain::iter(0..3).operator("first", Probe::new("first", &log));
    let chain = chain.operator("middle", middle).operator("last", Probe::new("last", &log));
    spawn(chain.build().unwrap()).join(PATIENCE).unwrap_err().to_string()
}

#[test]
fn a_failure_or_a_panic_names_its_operator_and_its_task() {
    let (probe, place) =
        (|| Probe::new("x", &Log::new()), r#"in operator "middle", in task "test""#);
    for call in ["open", "1", "max", "finish", "close"] {
        assert_eq!(failure_of(probe().failing(call)), format!("failed: x.{call}, {place}"));
        let panics = probe().on(call, |_, _| std::panic::resume_unwind(Box::new("boom")));
        assert_eq!(failure_of(panics), format!("panicked: boom, {place}"));
    }
    let mail = |_: &mut Probe, _: &mut Output<u64>| Err(Error::failed("mail"));
    let posts = probe().on("open", move |_, out| Ok(out.sender::<Probe>().post(mail)?));
    assert_eq!(failure_of(posts), format!("failed: mail, {place}"));

    let unnamed = Chain::iter(0..3).map(|n| n).sink(|_| Err(Error::failed("full disk")));
    let error = spawn(unnamed.build().unwrap()).join(PATIENCE).unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"failed: full disk, in the operator at floor 3, in task "test""#
    );
}
