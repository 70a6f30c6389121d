//! A task that a host drives on its own thread.

use std::time::Duration;

use corepost::ErrorKind;
use corepost::mailbox::{Budget, Step};
use corepost::stream::*;

use crate::support::*;

fn is_readable(task: &HostedTask) -> bool {
    crate::readable::is_readable(task.descriptor().unwrap(), 0)
}

#[test]
fn the_descriptor_tells_of_a_push_and_of_the_end() {
    let (log, (inlet, chain)) = (Log::new(), inlet("in"));
    let mut task = chain.then(Probe::new("a", &log)).build().unwrap().start().unwrap();
    task.descriptor().unwrap();
    let send: [&dyn Fn(); 2] = [&|| inlet.push(1).unwrap(), &|| inlet.end()];
    for send in send {
        assert_eq!(settle(&mut task), Step::Idle { next_timer: None });
        assert!(!is_readable(&task));
        send();
        assert!(is_readable(&task));
    }
    assert!(matches!(settle(&mut task), Step::Exited(_)));
    assert_eq!(log.line(), "a.open a.1 a.max a.finish a.close");
    assert!(matches!(settle(&mut task), Step::Exited(_)));
    task.close().unwrap();
    assert_eq!(log.line(), "");
}

#[test]
fn a_step_is_bounded_and_another_thread_can_take_over() {
    let log = Log::new();
    let chain = Chain::iter(0..1000_u64).sink(log.adder());
    let mut task = chain.build().unwrap().start().unwrap();
    assert_eq!(task.step(Budget::count(3)).unwrap(), Step::More);
    spawn(task.disown()).join(PATIENCE).unwrap();
    assert_eq!(log.take(), Vec::from_iter(0..1000));
}

#[test]
fn direct_calls_follow_the_lifecycle_to_a_final_checkpoint() {
    let log = Log::new();
    let mut task = reader(Probe::new("a", &log)).start().unwrap();
    task.push::<u64>(1, Meta::NONE).unwrap();
    task.watermark(5).unwrap();
    task.set_idle(true).unwrap();
    task.checkpoint_aborted(1).unwrap();
    task.end_input().unwrap();
    assert!(matches!(settle(&mut task), Step::Idle { .. }));
    assert_eq!(task.snapshot(2).unwrap().wait(Duration::ZERO).unwrap().id(), 2);
    task.checkpoint_complete(2).unwrap();
    assert_error(task.push::<u64>(2, Meta::NONE), ErrorKind::Closed, "ended");
    task.close().unwrap();
    let end = "a.max a.finish a.snapshot:2 a.complete:2 a.close";
    assert_eq!(log.line(), format!("a.open a.1 a.w5 a.idle a.aborted:1 {end}"));
}

#[test]
fn a_refused_call_leaves_the_task_healthy() {
    let log = Log::new();
    let mut task = reader(Probe::new("a", &log)).start().unwrap();
    task.snapshot(5).unwrap();
    task.checkpoint_complete(5).unwrap();
    task.checkpoint_aborted(7).unwrap();
    log.take();
    for old_repeated_or_aborted in [4, 5, 7] {
        assert_error(task.snapshot(old_repeated_or_aborted), ErrorKind::Declined, "not new");
    }
    assert_error(task.checkpoint_complete(5), ErrorKind::Declined, "not new");
    assert_error(task.push::<str>("text", Meta::NONE), ErrorKind::InvalidArgument, "str");
    task.push::<u64>(1, Meta::NONE).unwrap();
    drop(task);
    assert_eq!(log.line(), "a.1 a.close");

    let mut sourced = Chain::iter([1]).build().unwrap().start().unwrap();
    assert_error(sourced.watermark(1), ErrorKind::WrongState, "source");
}

#[test]
fn a_failure_closes_the_operators_and_is_every_later_answer() {
    let log = Log::new();
    let mut task = reader(Probe::new("a", &log).failing("1")).start().unwrap();
    assert_error(task.push::<u64>(1, Meta::NONE), ErrorKind::Failed, "a.1");
    assert_eq!(log.line(), "a.open a.1 a.close");
    assert_error(task.watermark(1), ErrorKind::Failed, "a.1");
    assert_error(task.step(Budget::UNLIMITED), ErrorKind::Failed, "a.1");
    assert_error(task.close(), ErrorKind::Failed, "a.1");
    assert_eq!(log.line(), "");
}

#[test]
fn a_snapshot_is_finished_later_with_only_the_subtasks_key_groups() {
    let (log, snapshots) = (Log::new(), Log::new());
    let mut task = reader(Probe::new("a", &log).deferring(&snapshots));
    task.set_subtask(Subtask::new(1, 2, 10).unwrap()).unwrap();
    let mut pending = task.start().unwrap().snapshot(1).unwrap();
    assert_error(pending.wait(Duration::ZERO), ErrorKind::TimedOut, "");
    std::thread::spawn(move || {
        let mut snapshot = snapshots.next(1).remove(0);
        assert_error(snapshot.key_group(4), ErrorKind::InvalidArgument, "5..10");
        snapshot.key_group(5).unwrap().push(42);
        snapshot.finish();
    });
    let checkpoint = pending.wait(PATIENCE).unwrap();
    assert_eq!(checkpoint.snapshots("a").unwrap()[0].key_groups[&5], [42]);
    assert_error(reader(Probe::new("a", &log)).restore(checkpoint), ErrorKind::BadCheckpoint, "10");
}

#[test]
fn a_task_that_has_started_keeps_its_key_groups() {
    let mut task = reader(Probe::new("a", &Log::new())).start().unwrap().disown();
    let refusal = task.set_subtask(Subtask::new(1, 2, 10).unwrap());
    assert_error(refusal, ErrorKind::WrongState, "has started");
}

#[test]
fn a_task_whose_input_the_host_has_ended_can_be_run_to_its_close() {
    let log = Log::new();
    let mut task = reader(Probe::new("a", &log)).start().unwrap();
    task.end_input().unwrap();
    spawn(task.disown()).join(PATIENCE).unwrap();
    assert_eq!(log.line(), "a.open a.max a.finish a.close");
}

#[test]
fn an_operator_waits_in_mid_record_only_if_the_host_allows_it() {
    for allowed in [false, true] {
        let (log, mut options) = (Log::new(), AsyncOptions::default());
        options.capacity = 1;
        let (started, requests) = std::sync::mpsc::channel();
        let lookup = AsyncOperator::<u64, u64>::new(&options, move |n, completer| {
            started.send((n, completer)).unwrap();
        });
        let chain = Chain::input::<u64>().flat_map(|n| 0..n).then(lookup.unwrap());
        let mut task = chain.sink(log.adder()).build().unwrap().start().unwrap();
        task.allow_waiting(allowed);
        if allowed {
            std::thread::spawn(|| requests.into_iter().for_each(|(n, it)| it.complete(n)));
            task.push::<u64>(200, Meta::NONE).unwrap();
            assert_eq!(log.take(), Vec::from_iter(0..199));
        } else {
            let error = task.push::<u64>(200, Meta::NONE).unwrap_err();
            assert_eq!(error.to_string(), "failed: would block");
        }
    }
}

/// Sets a timer of each kind for each record, far ahead. One in processing time renews itself.
struct Renewing;

impl Operator for Renewing {
    type In = u64;
    type Out = u64;

    fn process(&mut self, n: u64, out: &mut Output<u64>) -> corepost::Result<()> {
        out.register_timer(TimeDomain::Event, b"", n as i64)?;
        out.register_timer(TimeDomain::Processing, b"", i64::MAX / 2 + n as i64).map(drop)
    }

    fn on_timer(
        &mut self,
        domain: TimeDomain,
        timer: &timer_queue::KeyedTimer,
        out: &mut Output<u64>,
    ) -> corepost::Result<()> {
        if domain == TimeDomain::Event {
            return out.emit(timer.time as u64);
        }
        assert!(!out.register_timer(domain, b"", timer.time + 1000)?);
        out.emit((timer.time - i64::MAX / 2 + 1000) as u64)
    }
}

#[test]
fn the_end_of_a_batch_fires_processing_timers_once_and_ahead_of_the_last_watermark() {
    for (is_batch, fired) in [(false, 1000), (true, 2000)] {
        let log = Log::new();
        let chain = Chain::input::<u64>().then(Renewing).then(Probe::new("a", &log));
        let mut task = chain.build().unwrap();
        if is_batch {
            task.set_batch_mode().unwrap();
        }
        let mut task = task.start().unwrap();
        (0..1000).for_each(|n| task.push::<u64>(n, Meta::NONE).unwrap());
        task.end_input().unwrap();
        let records = String::from_iter((0..fired).map(|n| format!("a.{n} ")));
        assert_eq!(log.line(), format!("a.open {records}a.max a.finish"));
    }
}

#[test]
fn a_batch_takes_the_keys_of_any_subtask() {
    for is_batch in [false, true] {
        let log = Log::new();
        let emit = |_: &u64, _, count: &u64, out: &mut Output<u64>| out.emit(*count);
        let windows = Windows::tumbling(Duration::from_secs(1));
        let chain = Chain::input::<u64>().keyed(|n: &u64| *n).window("w", windows, Count, emit);
        let mut task = chain.sink(log.adder()).build().unwrap();
        if is_batch {
            task.set_batch_mode().unwrap();
        }
        task.set_subtask(Subtask::new(1, 4, 128).unwrap()).unwrap();
        let mut task = task.start().unwrap();
        let pushed = (0..100).try_for_each(|n| task.push::<u64>(n, Meta::NONE.at(0)));
        if is_batch {
            pushed.and_then(|()| task.end_input()).unwrap();
            assert_eq!(log.take(), [1; 100]);
        } else {
            assert_error(pushed, ErrorKind::InvalidArgument, "route the records");
        }
    }
}
