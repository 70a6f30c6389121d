//! What a task does while its output is full.

use std::sync::Arc;
use std::time::Duration;

use corepost::ErrorKind;
use corepost::mailbox::{Step, Timer};
use corepost::stream::*;

use crate::support::*;

/// Submits `from`, with narrow channels to a task that reads nothing until it is given a `()`.
fn stalled<T: ?Sized + Data>(from: StreamTask, go: &Log<()>) -> (Job, TaskHandle) {
    let (handle, mut go) = (from.handle(), Some(go.clone()));
    let to = Chain::input::<T>().sink(move |_| drop(go.take().map(|go| go.next(1))));
    let job = submit(pair(&narrow(), vec![from], Edge::Forward, vec![to.build().unwrap()]));
    eventually(|| !handle.counters().back_pressured.is_zero());
    (job, handle)
}

#[test]
fn input_stops_while_mail_and_timers_run_and_then_goes_on() {
    let (log, go) = (Log::new(), Log::new());
    let mut from =
        Chain::iter(0..5000_u64).operator("a", Probe::new("a", &log)).build_with_outputs().unwrap();
    let sender = from.operator::<Probe>("a").unwrap();
    let (job, handle) = stalled::<u64>(from, &go);
    let timer = Timer::after(Duration::from_millis(1));
    sender
        .post(move |_, out| out.schedule(timer, |a: &mut Probe, _| a.note("timer")).map(drop))
        .unwrap();
    log.until("a.timer");
    assert!(handle.counters().records_in <= 4 * 4, "four buffers of four records");
    go.add(());
    job.join(PATIENCE).unwrap();
    assert_eq!(job.subtask(ChainId(1), 0).unwrap().counters().records_in, 5000);
    assert_eq!(handle.counters(), handle.counters(), "the time stops with the back-pressure");
}

#[test]
fn one_records_output_waits_past_the_overdraft_until_a_cancel() {
    let (emitted, go) = (Log::new(), Log::new());
    let mut note = emitted.adder();
    let endless = Chain::iter([()]).flat_map(|()| 0_u64..).filter(move |&n| {
        note(n);
        true
    });
    let (job, _) = stalled::<u64>(endless.build_with_outputs().unwrap(), &go);
    let first = emitted.next(2 * 4 + 14).len();
    job.tasks()[0].cancel();
    assert_error(job.tasks()[0].join(PATIENCE), ErrorKind::Cancelled, "");
    assert!(first + emitted.take().len() <= 4 * 14 + 1, "four buffers, each overdrawn at most");
    go.add(());
    assert_error(job.join(PATIENCE), ErrorKind::Cancelled, "");
}

#[test]
fn one_records_output_may_be_many_times_the_channel() {
    let go = Log::new();
    let from = Chain::iter([()]).flat_map(|()| 0..20_000_u64).build_with_outputs().unwrap();
    let (job, _) = stalled::<u64>(from, &go);
    go.add(());
    job.join(PATIENCE).unwrap();
    assert_eq!(job.subtask(ChainId(1), 0).unwrap().counters().records_in, 20_000);
}

#[test]
fn an_objects_stated_size_counts_and_a_cancel_releases_it() {
    struct Huge;
    impl Object for Huge {
        fn size(&self) -> usize {
            usize::MAX
        }
    }
    let (go, object) = (Log::new(), Arc::new(Huge) as Arc<dyn Object>);
    let shared = object.clone();
    let from = Chain::pull::<Raw, _>(move |out| out.emit(Record::Object(&shared)));
    let (job, handle) = stalled::<Raw>(from.build_with_outputs().unwrap(), &go);
    assert!(handle.counters().records_out <= 3, "one being read, one in the channel, one waiting");
    job.cancel();
    go.add(());
    assert_error(job.join(PATIENCE), ErrorKind::Cancelled, "");
    assert_eq!(Arc::strong_count(&object), 1);
}

#[test]
fn under_step_an_emit_past_the_overdraft_would_block_and_loses_nothing() {
    let (log, mut next) = (Log::new(), 0);
    let from = Chain::pull::<u64, _>(move |out| {
        while next < 100 {
            match out.emit(next) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                emitted => next += emitted.map(|()| 1)?,
            }
        }
        out.end_input()
    });
    let to = Chain::input::<u64>().sink(log.adder()).build().unwrap();
    let mut job =
        pair(&narrow(), vec![from.build_with_outputs().unwrap()], Edge::Forward, vec![to]);
    let mut tasks = job.take_tasks().unwrap().0.into_iter().map(|task| task.start().unwrap());
    let (mut from, mut to) = (tasks.next().unwrap(), tasks.next().unwrap());
    assert_eq!(settle(&mut from), Step::Idle { next_timer: None });
    assert_eq!(from.handle().counters().records_out, 2 * 4 + 14, "two buffers and the overdraft");
    assert_error(to.push::<u64>(0, Meta::NONE), ErrorKind::WrongState, "channels");
    assert_error(to.snapshot(1), ErrorKind::WrongState, "job");
    while !matches!(settle(&mut to), Step::Exited(_)) {
        let _ = settle(&mut from);
    }
    assert_eq!(log.take(), Vec::from_iter(0..100));
}

/// Connects `from` by narrow channels to a probe. The test steps both.
fn stepped(from: StreamTask, log: &Log) -> [HostedTask; 2] {
    let mut job = pair(&narrow(), vec![from], Edge::Forward, vec![reader(Probe::new("to", log))]);
    let tasks = job.take_tasks().unwrap().0.into_iter().map(|task| task.start().unwrap());
    let tasks = <[_; 2]>::try_from(tasks.collect::<Vec<_>>()).ok().unwrap();
    log.take();
    tasks
}

/// A step fails if an emit has to wait, so the first shows that none did.
fn expect_in_turns([mut from, mut to]: [HostedTask; 2], log: &Log, count: usize) {
    let _ = settle(&mut from);
    assert!(from.handle().counters().records_out < 20);
    for _ in 0..count {
        let _ = (settle(&mut to), settle(&mut from));
    }
    assert_eq!(log.take().len(), count);
}

#[test]
fn async_results_wait_for_room() {
    let (log, (inlet, chain)) = (Log::new(), inlet("in"));
    let many = AsyncOperator::<u64, u64>::new(&AsyncOptions::default(), |count, mut request| {
        (0..count).try_for_each(|n| request.push(n)).map(|()| request.finish())
    });
    let tasks = stepped(chain.then(many.unwrap()).build_with_outputs().unwrap(), &log);
    inlet.push(500).unwrap();
    expect_in_turns(tasks, &log, 500);
}

#[test]
fn processing_time_timers_that_emit_wait_for_room() {
    struct Backlog;

    impl Operator for Backlog {
        type In = u64;
        type Out = u64;

        fn process(&mut self, count: u64, out: &mut Output<u64>) -> corepost::Result<()> {
            let mut keys = (0..count).map(u64::to_le_bytes);
            keys.try_for_each(|key| out.register_timer(TimeDomain::Processing, &key, 0).map(drop))
        }

        fn on_timer(
            &mut self,
            _: TimeDomain,
            _: &timer_queue::KeyedTimer,
            out: &mut Output<u64>,
        ) -> corepost::Result<()> {
            out.emit(0)
        }
    }

    for has_async_operator in [false, true] {
        let (log, (inlet, chain)) = (Log::new(), inlet("in"));
        let mut chain = chain.then(Backlog).boxed();
        if has_async_operator {
            let mut options = AsyncOptions::default();
            options.capacity = 2;
            let echo = AsyncOperator::<u64, u64>::new(&options, |n, request| request.complete(n));
            chain = chain.then(echo.unwrap()).boxed();
        }
        let tasks = stepped(chain.build_with_outputs().unwrap(), &log);
        inlet.push(500).unwrap();
        expect_in_turns(tasks, &log, 500);
    }
}

#[test]
fn marks_that_wait_for_a_full_channel_stay_few() {
    let log = Log::new();
    let marks = Chain::iter([()]).process::<u64, _>(|(), out| {
        (1..=10_000).try_for_each(|time| out.emit_idle(true).and(out.emit_watermark(time)))
    });
    let [mut from, mut to] = stepped(marks.build_with_outputs().unwrap(), &log);
    for _ in 0..5 {
        let _ = (settle(&mut from), settle(&mut to));
    }
    assert!(log.until("to.finish").len() < 50);
}
