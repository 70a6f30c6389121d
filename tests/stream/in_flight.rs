//! Checkpoints under back-pressure: the data in flight, what a timeout says, and watermark alignment.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use corepost::ErrorKind;
use corepost::mailbox::{Budget, Step};
use corepost::stream::*;

use crate::support::*;

const MILLISECOND: Duration = Duration::from_millis(1);

/// A sink that takes at least a millisecond for each record. A slower machine only lowers the counts
/// that the tests bound, so none depends on the time.
fn slow_sink(done: &Arc<AtomicU64>) -> impl FnMut(u64) + Send + use<> {
    let done = done.clone();
    move |_| {
        std::thread::sleep(MILLISECOND);
        done.fetch_add(1, Relaxed);
    }
}

#[test]
fn a_barrier_waits_behind_less_than_a_seconds_work_from_the_start_and_over_two_hops() {
    let done = Arc::default();
    let source = |_| Chain::iter(0_u64..).build_with_outputs().unwrap();
    let relay = Chain::input::<u64>().build_with_outputs().unwrap();
    let mut job =
        pair(&JobOptions::default(), (0..2).map(source).collect(), Edge::Rebalance, vec![relay]);
    let sink = Chain::input::<u64>().sink(slow_sink(&done)).build().unwrap();
    let sink = job.chain("sink", vec![sink]).unwrap();
    job.connect(ChainId(1), sink, Edge::Forward).unwrap();
    let job = submit(job);
    for _ in 0..3 {
        let later = done.load(Relaxed) + 100;
        eventually(|| done.load(Relaxed) > later);
        let read = [0, 1].map(|at| job.subtask(ChainId(0), at).unwrap().counters().records_in);
        let in_flight = read.iter().sum::<u64>().saturating_sub(done.load(Relaxed));
        assert!(in_flight < 1000, "{in_flight}");
        job.checkpoints().take(PATIENCE).unwrap();
    }
    job.cancel();
}

/// An endless source and a fast sink, for the test to step.
fn stepped(drain_time: Duration) -> [StreamTask; 2] {
    let mut options = JobOptions::default();
    options.channels.drain_time = drain_time;
    // A clock that stands still flushes no part-filled buffers.
    let from =
        Chain::iter(0_u64..).mailbox(ManualClock::with_mailbox().1).build_with_outputs().unwrap();
    let mut job =
        pair(&options, vec![from], Edge::Forward, vec![Chain::input::<u64>().build().unwrap()]);
    job.take_tasks().unwrap().0.try_into().ok().unwrap()
}

/// How many records the source sends before it is held up.
fn fill(source: &mut HostedTask) -> u64 {
    let before = source.handle().counters().records_out;
    assert!(matches!(settle(source), Step::Idle { .. }));
    source.handle().counters().records_out - before
}

/// Eight buffers of 32 KiB, at 12 bytes a record.
const WHOLE_CHANNEL: u64 = 8 * (32 << 10) / 12;

#[test]
fn a_fast_reader_soon_gets_the_whole_channel() {
    let [mut source, mut sink] = stepped(100 * MILLISECOND).map(|it| it.start().unwrap());
    let rounds = Vec::from_iter((0..13).map(|_| (fill(&mut source), settle(&mut sink)).0));
    assert!(rounds[0] < 50 && rounds.iter().any(|&sent| sent >= WHOLE_CHANNEL), "{rounds:?}");
}

#[test]
fn a_channel_holds_all_its_buffers_with_no_drain_time_or_before_a_host_starts_its_reader() {
    let [mut source, _sink] = stepped(Duration::MAX).map(|it| it.start().unwrap());
    assert!(fill(&mut source) >= WHOLE_CHANNEL);
    let [source, _sink] = stepped(100 * MILLISECOND);
    assert!(fill(&mut source.start().unwrap()) >= WHOLE_CHANNEL);
}

#[test]
fn a_reader_that_stands_still_gets_the_whole_channel_but_a_slow_one_does_not() {
    for (is_moving, expected) in [(false, WHOLE_CHANNEL..u64::MAX), (true, 0..200)] {
        let (clock, mailbox) = ManualClock::with_mailbox();
        let from = Chain::iter(0_u64..).mailbox(mailbox).build_with_outputs().unwrap();
        let to = Chain::input::<u64>().sink(slow_sink(&Arc::default())).build().unwrap();
        let mut job = pair(&JobOptions::default(), vec![from], Edge::Forward, vec![to]);
        let mut tasks =
            Vec::from_iter(job.take_tasks().unwrap().0.into_iter().map(|it| it.start().unwrap()));
        let mut sent = 0;
        for _ in 0..6 {
            sent += fill(&mut tasks[0]);
            if is_moving {
                let _ = tasks[1].step(Budget::count(1)).unwrap();
            }
            clock.advance(1000);
        }
        assert!(expected.contains(&sent), "{sent}");
    }
}

/// How many records a source sends while its reader, so many relays on, takes one at each of these
/// seconds.
fn sent_by(end: u64, relays: usize, reads_at: impl Fn(u64) -> bool) -> u64 {
    let (clock, mailbox) = ManualClock::with_mailbox();
    let mut job = JobBuilder::new(&JobOptions::default()).unwrap();
    let source = Chain::iter(0_u64..).mailbox(mailbox.clone()).build_with_outputs().unwrap();
    let relay = |_| Chain::input::<u64>().mailbox(mailbox.clone()).build_with_outputs().unwrap();
    let sink = Chain::input::<u64>().sink(slow_sink(&Arc::default())).build().unwrap();
    for (at, task) in [source].into_iter().chain((0..relays).map(relay)).chain([sink]).enumerate() {
        let id = job.chain(&at.to_string(), vec![task]).unwrap();
        (at > 0).then(|| job.connect(ChainId(at - 1), id, Edge::Forward).unwrap());
    }
    let mut tasks =
        Vec::from_iter(job.take_tasks().unwrap().0.into_iter().map(|it| it.start().unwrap()));
    let mut sink = tasks.pop().unwrap();
    for second in 0..=end {
        reads_at(second).then(|| sink.step(Budget::count(1)).unwrap());
        for _ in 0..4 {
            for task in &mut tasks {
                let _ = settle(task);
            }
        }
        clock.advance(1000);
    }
    tasks[0].handle().counters().records_out
}

#[test]
fn a_reader_that_is_steadily_very_slow_keeps_every_channel_before_it_small() {
    for relays in 0..3 {
        for period in [2, 3, 4] {
            let sent = sent_by(60, relays, |second| second % period == 0);
            assert!(sent < 1000, "{sent} by way of {relays}, at one in {period} s");
        }
    }
    let slowing = sent_by(200, 0, |second| [4, 12, 30].contains(&second) || second % 60 == 0);
    assert!(slowing < 1000, "{slowing}");
}

#[test]
fn a_slow_reader_that_comes_to_a_stop_gets_the_whole_channel() {
    for relays in 0..2 {
        let sent = sent_by(40, relays, |second| second % 3 == 0 && second < 12);
        assert!(sent >= (relays as u64 + 1) * WHOLE_CHANNEL, "{sent}");
    }
}

#[test]
fn one_record_can_emit_a_whole_channel_and_its_overdraft_while_the_channel_is_small() {
    const BURST: u64 = 2 * WHOLE_CHANNEL;
    let burst = |_: &mut Probe, out: &mut Output<u64>| (0..BURST).try_for_each(|n| out.emit(n));
    let from = Chain::iter([0]).operator("a", Probe::new("a", &Log::new()).on("0", burst));
    let (from, to) = (from.build_with_outputs().unwrap(), Chain::input::<u64>().build().unwrap());
    let mut job = pair(&JobOptions::default(), vec![from], Edge::Forward, vec![to]);
    let mut tasks =
        Vec::from_iter(job.take_tasks().unwrap().0.into_iter().map(|it| it.start().unwrap()));
    assert_eq!(fill(&mut tasks[0]), BURST + 1);
    eventually(|| {
        tasks.iter_mut().map(settle).filter(|it| matches!(it, Step::Exited(_))).count() == 2
    });
    assert_eq!(tasks[1].handle().counters().records_in, BURST + 1);
}

fn large_inlet(drain_time: Duration) -> (Inlet<u64>, Chain<impl Prefix<Out = u64>>) {
    let mut options = InletOptions::default();
    (options.capacity, options.drain_time) = (2000, drain_time);
    Chain::inlet::<u64>("in", &options).unwrap()
}

fn top_up(inlet: &Inlet<u64>) -> u64 {
    (0..).take_while(|&n| inlet.try_push(n).is_ok()).count() as u64
}

#[test]
fn an_inlet_with_a_drain_time_stays_small_for_a_slow_task_and_loses_nothing() {
    let (done, (inlet, chain)) = (Arc::default(), large_inlet(20 * MILLISECOND));
    let mut task = chain.sink(slow_sink(&done)).build().unwrap().start().unwrap();
    let mut pushed = 0;
    while done.load(Relaxed) < 200 {
        pushed += top_up(&inlet);
        assert!(pushed - done.load(Relaxed) < 100);
        let _ = task.step(Budget::count(1)).unwrap();
    }
    inlet.end();
    assert!(matches!(settle(&mut task), Step::Exited(_)));
    assert_eq!(done.load(Relaxed), pushed);
}

#[test]
fn an_inlet_with_a_drain_time_grows_to_its_capacity_while_it_starves_the_task() {
    let (inlet, chain) = large_inlet(Duration::from_nanos(1));
    let mut task = chain.build().unwrap().start().unwrap();
    let rounds = Vec::from_iter((0..12).map(|_| (top_up(&inlet), settle(&mut task)).0));
    assert_eq!((rounds[0], rounds[11]), (16, 2000));
}

#[test]
fn a_drain_time_of_zero_is_refused() {
    let (mut job, mut inlet) = (JobOptions::default(), InletOptions::default());
    (job.channels.drain_time, inlet.drain_time) = (Duration::ZERO, Duration::ZERO);
    assert_error(JobBuilder::new(&job), ErrorKind::InvalidArgument, "drain time");
    assert_error(Chain::inlet::<u64>("in", &inlet), ErrorKind::InvalidArgument, "drain time");
}

/// Has checkpoints time out while `tasks` are stepped, until one says what is `expected`.
#[track_caller]
fn times_out_with(checkpoints: &checkpoint::Checkpoints, tasks: &mut [HostedTask], expected: &str) {
    let mut timeout = 5 * MILLISECOND;
    loop {
        let error = std::thread::scope(|scope| {
            let taking = scope.spawn(|| checkpoints.take(timeout));
            while !taking.is_finished() {
                tasks.iter_mut().for_each(|task| _ = settle(task));
                std::thread::yield_now();
            }
            taking.join().unwrap().unwrap_err()
        });
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        if error.to_string().ends_with(&format!(" was waiting for {expected}")) {
            return;
        }
        // The tasks may not have had their turn yet.
        timeout *= 2;
        assert!(timeout < PATIENCE / 8, "{error}");
    }
}

#[test]
fn a_timeout_names_the_tasks_inputs_and_snapshots_that_it_waited_for() {
    let (snapshots, mut inlets) = (Log::new(), Vec::new());
    let mut source = |name| {
        let (inlet, chain) = inlet(name);
        inlets.push(inlet);
        chain.build_with_outputs().unwrap()
    };
    let sink = || reader(Probe::new("slow", &Log::new()).deferring(&snapshots));
    let mut job = pair(
        &JobOptions::default(),
        vec![source("a"), source("a")],
        Edge::Forward,
        vec![sink(), sink()],
    );
    let other = job.chain("other", vec![source("b"), source("b")]).unwrap();
    job.connect(other, ChainId(1), Edge::Broadcast).unwrap();
    let (tasks, checkpoints) = job.take_tasks().unwrap();
    let mut tasks = Vec::from_iter(tasks.into_iter().map(|it| it.start().unwrap()));

    let expected = concat!(
        r#"task "to/0", which has not reached the barrier from "other/1" on input 1; "#,
        r#"task "to/1", which has not reached the barrier from "other/1" on input 1; "#,
        r#"task "other/1", which is busy or has work in flight"#
    );
    times_out_with(&checkpoints, &mut tasks[..5], expected);
    tasks.swap(3, 5);
    let expected = concat!(
        r#"task "to/1", which has not reached the barrier from "from/1" on input 0, "#,
        r#""other/0" on input 1, "other/1" on input 1"#
    );
    times_out_with(&checkpoints, &mut tasks[..5], expected);
    let expected =
        [0, 1].map(|at| format!(r#"subtask {at} of operator "slow" to finish its snapshot"#));
    times_out_with(&checkpoints, &mut tasks, &expected.join("; "));
}

#[test]
fn a_timeout_in_a_wide_job_stays_short() {
    let tasks = (0..20).map(|_| Chain::iter([0]).build().unwrap()).collect();
    let mut job = JobBuilder::new(&JobOptions::default()).unwrap();
    job.chain("wide", tasks).unwrap();
    let (_tasks, checkpoints) = job.take_tasks().unwrap();
    assert_error(checkpoints.take(Duration::ZERO), ErrorKind::TimedOut, "flight; and 12 more");
}

fn with_drift(drift: Duration) -> JobOptions {
    let mut options = JobOptions::default();
    options.max_watermark_drift = drift;
    options
}

/// A source whose watermark is its last number.
fn counting(end: i64) -> StreamTask {
    let rule = Watermarks::with_disorder(Duration::ZERO).every(1, Duration::MAX);
    let chain = Chain::iter(0..end).event_time(rule, |&n| n + 1);
    chain.map(|n| n as u64).build_with_outputs().unwrap()
}

#[test]
fn a_source_waits_for_one_that_lags_unless_that_is_idle_or_has_ended() {
    let (lagging, chain) = inlet("in");
    let sink = Chain::input::<u64>().build().unwrap();
    let mut job =
        pair(&with_drift(10 * MILLISECOND), vec![counting(1000)], Edge::Forward, vec![sink]);
    let other = job.chain("lagging", vec![chain.build_with_outputs().unwrap()]).unwrap();
    job.connect(other, ChainId(1), Edge::Forward).unwrap();
    let (tasks, checkpoints) = job.take_tasks().unwrap();
    let mut tasks = Vec::from_iter(tasks.into_iter().map(|it| it.start().unwrap()));
    let mut read_after = |action: &dyn Fn()| {
        action();
        (0..50).for_each(|_| tasks.iter_mut().for_each(|task| _ = settle(task)));
        tasks[0].handle().counters().records_in
    };
    assert_eq!(read_after(&|| ()), 1, "the other has no watermark yet");
    assert_eq!(read_after(&|| lagging.push_watermark(20, PATIENCE).unwrap()), 32);
    let taking = std::thread::spawn(move || checkpoints.take(PATIENCE));
    eventually(|| read_after(&|| ()) == 32 && taking.is_finished());
    taking.join().unwrap().unwrap();

    assert_eq!(read_after(&|| lagging.push_watermark(100, PATIENCE).unwrap()), 112);
    assert_eq!(read_after(&|| lagging.push_idle(true, PATIENCE).unwrap()), 1000);
    read_after(&|| lagging.end());
    assert!(tasks.iter_mut().all(|task| matches!(settle(task), Step::Exited(_))));
}

#[test]
fn sources_in_lockstep_all_come_to_their_ends() {
    let sink = Chain::input::<u64>().build().unwrap();
    let sources = [10, 300, 500].map(counting).into();
    let job = submit(pair(&with_drift(Duration::ZERO), sources, Edge::Rebalance, vec![sink]));
    job.join(PATIENCE).unwrap();
    assert_eq!(job.subtask(ChainId(1), 0).unwrap().counters().records_in, 810);
}

#[test]
fn a_stop_ends_a_source_that_is_waiting() {
    let (_lagging, chain) = inlet("in");
    let sink = Chain::input::<u64>().build().unwrap();
    let mut job =
        pair(&with_drift(Duration::ZERO), vec![counting(i64::MAX)], Edge::Forward, vec![sink]);
    let other = job.chain("lagging", vec![chain.build_with_outputs().unwrap()]).unwrap();
    job.connect(other, ChainId(1), Edge::Forward).unwrap();
    let job = submit(job);
    eventually(|| job.subtask(ChainId(1), 0).unwrap().counters().records_in == 1);
    job.subtask(ChainId(0), 0).unwrap().stop();
    job.tasks()[0].join(PATIENCE).unwrap();
    job.stop();
    job.join(PATIENCE).unwrap();
}

#[test]
fn a_suspension_reads_what_a_waiting_inlet_has_accepted() {
    let (log, [(ahead, first), (_lagging, second)]) = (Log::new(), ["in"; 2].map(inlet));
    let sources = [first, second].map(|chain| chain.build_with_outputs().unwrap()).into();
    let sink = Chain::input::<u64>().sink(log.adder()).build().unwrap();
    let mut job = pair(&with_drift(Duration::ZERO), sources, Edge::Rebalance, vec![sink]);
    job.on_checkpoint(|job, taken| job.confirm(taken?.id()));
    for time in 1..=3 {
        ahead.push_watermark(time, PATIENCE).unwrap();
        ahead.push(time as u64).unwrap();
    }
    submit(job).suspend(PATIENCE).unwrap();
    assert_eq!(log.take(), [1, 2, 3]);
}
