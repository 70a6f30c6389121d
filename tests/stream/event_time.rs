//! Timestamps, watermarks, idleness and keyed timers.

use std::time::Duration;

use corepost::mailbox::{Budget, Step, URGENT};
use corepost::stream::checkpoint::Checkpoint;
use corepost::stream::timer_queue::KeyedTimer;
use corepost::stream::*;
use corepost::{ErrorKind, Result};

use crate::support::*;

/// Sets timers for the times from 1 to its record, and emits each one's time when it fires.
#[derive(Default)]
struct Alarms {
    fired: u64,
}

impl Operator for Alarms {
    type In = u64;
    type Out = u64;

    fn process(&mut self, count: u64, out: &mut Output<u64>) -> Result<()> {
        (1..=count as i64)
            .for_each(|time| assert!(out.register_timer(TimeDomain::Event, b"", time).unwrap()));
        Ok(())
    }

    fn on_timer(&mut self, _: TimeDomain, timer: &KeyedTimer, out: &mut Output<u64>) -> Result<()> {
        self.fired += 1;
        assert_eq!((out.meta().timestamp, timer.time), (self.fired as i64, self.fired as i64));
        out.emit(self.fired)
    }
}

#[test]
fn watermarks_and_idleness_are_merged_over_inputs() {
    let log = Log::new();
    let ([left, right], mut job) = funnel(Probe::new("a", &log));
    let tasks = job.take_tasks().unwrap().0.into_iter().map(|task| task.start().unwrap());
    let mut tasks: Vec<_> = tasks.collect();
    log.until("a.open");
    let mut outcome = |pushed: Result<()>| {
        pushed.unwrap();
        tasks.iter_mut().for_each(|task| _ = settle(task));
        log.line()
    };
    assert_eq!(outcome(left.push_watermark(10, PATIENCE)), "");
    assert_eq!(outcome(right.push_watermark(4, PATIENCE)), "a.w4");
    assert_eq!(outcome(left.push_idle(true, PATIENCE)), "");
    assert_eq!(outcome(right.push_idle(true, PATIENCE)), "a.w10 a.idle");
    assert_eq!(outcome(right.push_watermark(7, PATIENCE)), "a.active");
    assert_eq!(outcome(right.push_watermark(12, PATIENCE)), "a.w12");
    assert_eq!(outcome(right.push_idle(true, PATIENCE)), "a.idle");
    assert_eq!(outcome(left.push(0).map_err(Into::into)), "a.active a.0");
}

#[test]
fn timestamps_and_key_hashes_cross_a_channel() {
    let (log, mut random) = (Log::new(), fastrand::Rng::with_seed(1));
    let sparse = |_| match random.u8(..4) {
        0 => Meta::NONE.at(random.i64(..)),
        1 => Meta::NONE.keyed(random.i32(..)),
        _ => Meta::NONE,
    };
    let sent: Vec<_> = (0..5000).map(sparse).collect();
    let from = Chain::iter(sent.clone()).process::<(), _>(|meta, out| out.emit_with((), meta));
    let to =
        Chain::input::<()>().process::<Meta, _>(|(), out| out.emit(out.meta())).sink(log.adder());
    let (from, to) = (vec![from.build_with_outputs().unwrap()], vec![to.build().unwrap()]);
    submit(pair(&narrow(), from, Edge::Forward, to)).join(PATIENCE).unwrap();
    assert_eq!(log.take(), sent);
}

#[test]
fn a_million_due_timers_pause_for_urgent_mail_a_checkpoint_and_a_cancel() {
    const COUNT: u64 = 1_000_000;
    let (log, (inlet, chain)) = (Log::new(), inlet("in"));
    let chain = chain.operator("alarms", Alarms::default()).filter(|_| false);
    let mut task = chain.then(Probe::new("a", &log)).build().unwrap();
    let urgent = task.operator::<Alarms>("alarms").unwrap().with_class(URGENT).unwrap();
    let mut task = task.start().unwrap();
    inlet.push(COUNT).unwrap();
    inlet.push_watermark(COUNT as i64, PATIENCE).unwrap();
    assert_eq!(task.step(Budget::count(10)).unwrap(), Step::More);

    let fired = Log::new();
    let mut report = fired.adder();
    urgent.post(move |alarms, _| report(alarms.fired)).unwrap();
    assert_eq!(task.step(Budget::count(1)).unwrap(), Step::More);
    let fired = fired.take()[0];
    assert!((1..10_000).contains(&fired));

    let checkpoint = task.snapshot(1).unwrap().wait(Duration::ZERO).unwrap();
    let pending = &checkpoint.snapshots("alarms").unwrap()[0].event_timers;
    assert!(pending.iter().map(|timer| timer.time as u64).eq(fired + 1..=COUNT));

    task.handle().control().close();
    assert_error(task.step(Budget::count(2)), ErrorKind::Cancelled, "");
    assert_eq!(log.line(), "a.open a.snapshot:1 a.close", "the watermark passed no unfired timer");
}

#[test]
fn deferred_timers_go_out_before_idleness_later_records_and_the_end() {
    let (log, (inlet, chain)) = (Log::new(), inlet("in"));
    let from = chain.operator("alarms", Alarms::default()).build_with_outputs().unwrap();
    let job = pair(&narrow(), vec![from], Edge::Forward, vec![reader(Probe::new("a", &log))]);
    inlet.push(2000).unwrap();
    inlet.push_watermark(1000, PATIENCE).unwrap();
    inlet.push_idle(true, PATIENCE).unwrap();
    inlet.end();
    submit(job).join(PATIENCE).unwrap();
    let fired = |times: std::ops::RangeInclusive<u64>| times.map(|n| format!("a.{n} ")).collect();
    let (early, late): (String, String) = (fired(1..=1000), fired(1001..=2000));
    let expected = format!("a.open {early}a.w1000 a.idle {late}a.active a.max a.finish a.close");
    assert_eq!(log.line(), expected);
}

#[test]
fn a_direct_watermark_fires_all_its_timers() {
    let log = Log::new();
    let chain = Chain::input::<u64>().operator("alarms", Alarms::default()).sink(log.adder());
    let mut task = chain.build().unwrap().start().unwrap();
    task.push::<u64>(2000, Meta::NONE).unwrap();
    task.watermark(1500).unwrap();
    assert_eq!(log.take(), Vec::from_iter(1..=1500));
}

#[test]
fn processing_timers_follow_the_clock_and_stop_at_finish() {
    let (log, (clock, mailbox)) = (Log::new(), ManualClock::with_mailbox());
    let probe = Probe::new("a", &log).on("open", |_, out| {
        let now = out.processing_time();
        out.register_timer(TimeDomain::Processing, b"end of time", i64::MAX)?;
        for (key, delay) in [("late", 30), ("gone", 15), ("soon", 10), ("never", 50)] {
            out.register_timer(TimeDomain::Processing, key.as_bytes(), now + delay)?;
        }
        assert!(out.delete_timer(TimeDomain::Processing, b"gone", now + 15).unwrap());
        Ok(())
    });
    let chain = Chain::input::<u64>().operator("a", probe).mailbox(mailbox);
    let mut task = chain.build().unwrap().start().unwrap();
    for (millis, fired, next) in
        [(9, "a.open", 1), (1, "a.timer:soon", 20), (25, "a.timer:late", 15)]
    {
        clock.advance(millis);
        assert_eq!(settle(&mut task), Step::Idle { next_timer: Some(Duration::from_millis(next)) });
        assert_eq!(log.line(), fired);
    }
    task.end_input().unwrap();
    clock.advance(100);
    let _ = settle(&mut task);
    assert_eq!(log.line(), "a.max a.finish");
}

#[test]
fn restored_timers_fire_with_their_key_hash() {
    let log = Log::new();
    let setter = Probe::new("a", &log).on("1", |_, out| {
        out.register_timer(TimeDomain::Event, b"event", 5)?;
        out.register_timer(TimeDomain::Processing, b"past", 0)?;
        Ok(())
    });
    let mut first = reader(setter).start().unwrap();
    first.push::<u64>(1, Meta::NONE.keyed(77)).unwrap();
    let stored = first.snapshot(1).unwrap().wait(PATIENCE).unwrap().to_bytes();

    let log = Log::new();
    let mut second = reader(Probe::new("a", &log).on("timer:event", |a, out| {
        a.note(out.meta().key_hash);
        Ok(())
    }));
    second.restore(Checkpoint::from_bytes(&stored).unwrap()).unwrap();
    let mut second = second.start().unwrap();
    let _ = settle(&mut second);
    second.watermark(5).unwrap();
    assert_eq!(log.line(), "a.open a.timer:past a.timer:event a.77 a.w5");
}

#[test]
fn a_timers_key_has_a_limit() {
    let probe = Probe::new("a", &Log::new()).on("open", |_, out| {
        let key = vec![0; MAX_TIMER_KEY + 1];
        assert_error(out.register_timer(TimeDomain::Event, &key, 1), ErrorKind::TooLarge, "65537");
        assert_error(out.delete_timer(TimeDomain::Event, &key, 1), ErrorKind::TooLarge, "65537");
        out.register_timer(TimeDomain::Event, &key[1..], 1).map(drop)
    });
    reader(probe).start().unwrap();
}

#[test]
fn whatever_an_idle_source_sends_makes_it_active() {
    let (log, mut pulls) = (Log::new(), 0);
    let source = Chain::pull::<u64, _>(move |out| {
        pulls += 1;
        match pulls {
            1 => out.emit_idle(true).and(out.emit(1)).and(out.emit(2)),
            2 | 4 => out.emit_idle(true),
            3 => out.emit_watermark(5),
            _ => out.emit(3).and(out.end_input()),
        }
    });
    source.boxed().then(Probe::new("a", &log)).build().unwrap().run().unwrap();
    let expected = "open idle active 1 2 idle active w5 idle active 3 max finish close";
    assert_eq!(log.line().replace("a.", ""), expected);
}

/// Emits its records as watermarks, and passes on no other, not even the last.
struct OwnWatermarks;

impl Operator for OwnWatermarks {
    type In = u64;
    type Out = u64;

    fn process(&mut self, time: u64, out: &mut Output<u64>) -> Result<()> {
        out.emit_watermark(time as i64)
    }

    fn on_watermark(&mut self, _: i64, _: &mut Output<u64>) -> Result<()> {
        Ok(())
    }
}

#[test]
fn neither_a_falling_watermark_nor_an_ended_channel_holds_the_time_back() {
    let (log, (left, ending), (right, staying)) = (Log::new(), inlet("in"), inlet("in"));
    let from = [ending, staying].map(|it| it.then(OwnWatermarks).build_with_outputs().unwrap());
    let to = vec![reader(Probe::new("a", &log))];
    let mut job = pair(&JobOptions::default(), from.into(), Edge::Rebalance, to);
    left.push(1).and(right.push(100)).and(right.push(50)).unwrap();
    left.end();
    let tasks = job.take_tasks().unwrap().0;
    let mut tasks: Vec<_> = tasks.into_iter().map(|task| task.start().unwrap()).collect();
    tasks.iter_mut().for_each(|task| _ = settle(task));
    assert_eq!(log.take().last().unwrap(), "a.w100");
}
