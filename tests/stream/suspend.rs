//! Ending a job at a checkpoint, so that it can start again.

use std::thread;
use std::time::Duration;

use corepost::stream::checkpoint::Checkpoint;
use corepost::stream::*;
use corepost::{Error, ErrorKind, Result};

use crate::support::*;

/// One inlet that feeds `probe`, and a listener that leaves the answers to the test.
fn unanswered(probe: Probe, taken: &Log<Result<Checkpoint>>) -> (Inlet<u64>, Job) {
    let (([inlet], mut job), mut add) = (funnel(probe), taken.adder());
    job.on_checkpoint(move |_, checkpoint| add(checkpoint));
    (inlet, submit(job))
}

fn suspend_later(job: &Job) -> thread::JoinHandle<Result<u64>> {
    let job = job.clone();
    thread::spawn(move || job.suspend(PATIENCE))
}

#[test]
fn every_operator_hears_of_the_checkpoint_and_none_finishes() {
    for _ in 0..50 {
        let log = Log::new();
        let timer = |_: &mut Probe, out: &mut Output<u64>| {
            out.register_timer(TimeDomain::Event, b"window", 5).map(drop)
        };
        let (inlets, mut job) = funnel::<2>(Probe::new("a", &log).on("7", timer));
        job.on_checkpoint(|job, checkpoint| job.confirm(checkpoint?.id()));
        let job = submit(job);
        inlets[1].push(7).unwrap();
        assert_eq!(job.suspend(PATIENCE).unwrap(), 1);
        assert_eq!(log.line(), "a.open a.7 a.snapshot:1 a.complete:1 a.close");
        job.join(Duration::ZERO).unwrap();
        assert_eq!(inlets[0].push(8).unwrap_err().kind, ErrorKind::Closed);
        assert_eq!(job.suspend(PATIENCE).unwrap(), 1);
    }
}

#[test]
fn what_an_inlet_has_accepted_comes_first_and_a_flood_cannot_put_it_off() {
    let (log, go, taken) = (Log::new(), Log::new(), Log::new());
    let (gate, (inlet, chain)) = (go.clone(), inlet("in"));
    let stuck = Probe::new("a", &log).on("0", move |_, _| gate.next(1).remove(0));
    let flood = inlet.clone();
    let chain = chain.operator("a", stuck).sink(move |n| _ = flood.try_push(100 + n));
    let (mut job, mut add) = (JobBuilder::new(&JobOptions::default()).unwrap(), taken.adder());
    job.chain("in", vec![chain.build().unwrap()]).unwrap();
    let announced = go.clone();
    job.store_with(move |pending| {
        announced.add(Ok(()));
        pending.wait(PATIENCE).map(&mut add)
    });
    for n in 0..40 {
        inlet.push_with(n, Meta::NONE, Some(n), PATIENCE).unwrap();
    }
    submit(job).suspend(PATIENCE).unwrap();
    assert_eq!(taken.take()[0].snapshots("in").unwrap()[0].position, Some(39));
}

#[test]
fn a_halted_job_takes_no_record_and_fires_no_timer_until_the_checkpoint_is_aborted() {
    let (log, taken, (clock, options)) = (Log::new(), Log::new(), ManualClock::with_mailbox());
    let timer = |_: &mut Probe, out: &mut Output<u64>| {
        out.register_timer(TimeDomain::Processing, b"late", out.processing_time() + 5).map(drop)
    };
    let (inlet, chain) = inlet("in");
    let chain = chain.operator("a", Probe::new("a", &log).on("1", timer)).mailbox(options);
    let mut task = chain.build().unwrap();
    let mail = task.operator::<Probe>("a").unwrap();
    let (mut job, mut add) = (JobBuilder::new(&JobOptions::default()).unwrap(), taken.adder());
    job.chain("in", vec![task]).unwrap();
    job.on_checkpoint(move |_, checkpoint| add(checkpoint));
    let job = submit(job);
    let signals =
        mail.call(|_, out| out.signal(|it: &mut Probe, _| it.note("signal")), PATIENCE).unwrap();
    inlet.push(1).unwrap();

    let suspending = suspend_later(&job);
    taken.next(1);
    log.until("a.snapshot:1");
    inlet.push(2).unwrap();
    clock.advance(10);
    for _ in 0..3 {
        signals.raise();
        assert_eq!(log.next(1), ["a.signal"]);
    }
    assert_eq!(mail.post(|probe, _| probe.note("mail")).unwrap_err().kind, ErrorKind::Closed);
    job.checkpoints().abort(1).unwrap();
    assert_error(suspending.join().unwrap(), ErrorKind::Declined, "aborted 1");
    assert_eq!(sorted(log.next(3)), ["a.2", "a.aborted:1", "a.timer:late"]);
    assert!(mail.call(|_, _| true, PATIENCE).unwrap());
    job.cancel();
}

#[test]
fn a_failed_checkpoint_tells_the_caller_and_the_next_attempt_works() {
    let log = Log::new();
    let ([inlet], mut job) = funnel(Probe::new("a", &log));
    job.store_with(|pending| {
        pending.wait(PATIENCE)?;
        if pending.id() == 1 { Err(Error::failed("no room")) } else { Ok(()) }
    });
    let job = submit(job);
    assert_error(job.suspend(PATIENCE), ErrorKind::Failed, "no room");
    inlet.push(1).unwrap();
    log.until("a.1");
    assert_eq!(job.suspend(PATIENCE).unwrap(), 2);
    assert!(log.line().ends_with("a.snapshot:2 a.complete:2 a.close"));
}

#[test]
fn a_confirmation_that_comes_too_late_is_an_ordinary_one() {
    let (log, taken) = (Log::new(), Log::new());
    let (inlet, job) = unanswered(Probe::new("a", &log), &taken);
    assert_error(job.suspend(Duration::from_millis(50)), ErrorKind::TimedOut, "");
    taken.next(1);
    job.checkpoints().confirm(1).unwrap();
    log.until("a.complete:1");
    inlet.push(1).unwrap();
    assert_eq!(log.next(1), ["a.1"]);
    job.cancel();
}

#[test]
fn a_cancel_or_a_failed_notice_reaches_the_caller() {
    let (log, taken) = (Log::new(), Log::new());
    let (_inlet, job) = unanswered(Probe::new("a", &log), &taken);
    let suspending = suspend_later(&job);
    taken.next(1);
    job.cancel();
    assert_error(suspending.join().unwrap(), ErrorKind::Declined, "has ended");

    let (_inlet, job) = unanswered(Probe::new("a", &log).failing("complete:1"), &taken);
    let suspending = suspend_later(&job);
    taken.next(1);
    job.checkpoints().confirm(1).unwrap();
    assert_error(suspending.join().unwrap(), ErrorKind::Failed, "a.complete:1");
}

#[test]
fn a_job_that_is_partly_finished_suspends() {
    let log = Log::new();
    let ([ended, _open], mut job) = funnel(Probe::new("a", &log));
    job.on_checkpoint(|job, checkpoint| job.confirm(checkpoint?.id()));
    ended.end();
    submit(job).suspend(PATIENCE).unwrap();
    assert_eq!(log.line(), "a.open a.snapshot:1 a.complete:1 a.close");
}

#[test]
fn a_host_that_takes_its_own_checkpoints_halts_and_confirms() {
    let log = Log::new();
    let ([inlet], job) = funnel(Probe::new("a", &log));
    let job = submit(job);
    assert_error(job.suspend(PATIENCE), ErrorKind::WrongState, "no checkpoint listener or store");
    let checkpoint = job.checkpoints().take_and_halt(PATIENCE).unwrap();
    assert_error(job.checkpoints().take(Duration::ZERO), ErrorKind::TimedOut, "");
    inlet.push(1).unwrap();
    inlet.end();
    job.checkpoints().confirm(checkpoint.id()).unwrap();
    job.join(PATIENCE).unwrap();
    assert_eq!(log.line(), "a.open a.snapshot:1 a.complete:1 a.close");
}

#[test]
fn what_is_emitted_after_the_checkpoint_cannot_keep_a_task_waiting_for_room() {
    let (log, taken, (_inlet, chain)) = (Log::new(), Log::new(), inlet("in"));
    let burst = |_: &mut Probe, out: &mut Output<u64>| (0..1000).try_for_each(|n| out.emit(n));
    let chain = chain.operator("a", Probe::new("a", &Log::new()).on("complete:1", burst));
    let mut from = chain.build_with_outputs().unwrap();
    let (mail, handle) = (from.operator::<Probe>("a").unwrap(), from.handle());
    let mut job = pair(&narrow(), vec![from], Edge::Forward, vec![reader(Probe::new("b", &log))]);
    let mut add = taken.adder();
    job.on_checkpoint(move |_, checkpoint| add(checkpoint));
    let job = submit(job);
    let signal = mail.call(move |_, out| out.signal(burst), PATIENCE).unwrap();
    let suspending = suspend_later(&job);
    taken.next(1);
    signal.raise();
    eventually(|| !handle.counters().back_pressured.is_zero());
    job.checkpoints().confirm(1).unwrap();
    suspending.join().unwrap().unwrap();
    job.join(Duration::ZERO).unwrap();
    assert_eq!(log.line(), "b.open b.snapshot:1 b.complete:1 b.close");
}

#[test]
fn a_paused_inlet_that_holds_nothing_more_suspends() {
    let (log, (inlet, chain)) = (Log::new(), inlet("in"));
    let pausing = Probe::new("a", &log).on("2", |_, out| {
        out.pause_input();
        Ok(())
    });
    let mut job = JobBuilder::new(&JobOptions::default()).unwrap();
    job.chain("in", vec![chain.operator("a", pausing).build().unwrap()]).unwrap();
    job.on_checkpoint(|job, checkpoint| job.confirm(checkpoint?.id()));
    (1..=2).for_each(|n| inlet.push(n).unwrap());
    submit(job).suspend(PATIENCE).unwrap();
    assert_eq!(log.line(), "a.open a.1 a.2 a.snapshot:1 a.complete:1 a.close");
}
