//! Timestamps and watermarks that come from the records.

use std::sync::Arc;
use std::time::Duration;

use corepost::stream::*;
use corepost::{ErrorKind, Result};

use crate::support::*;

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Each record is its own timestamp.
fn start(rule: Watermarks, probe: Probe) -> Result<(HostedTask, Arc<ManualClock>)> {
    let (clock, mailbox) = ManualClock::with_mailbox();
    let chain = Chain::input::<u64>().event_time(rule, |&time| time as i64).then(probe);
    Ok((chain.mailbox(mailbox).build()?.start()?, clock))
}

fn push(task: &mut HostedTask, times: &[u64]) {
    times.iter().for_each(|&time| task.push::<u64>(time, Meta::NONE).unwrap());
}

fn pass(task: &mut HostedTask, clock: &ManualClock, millis: u64) {
    for _ in 0..millis {
        clock.advance(1);
        let _ = settle(task);
    }
}

#[test]
fn the_watermark_trails_the_newest_record_and_replaces_earlier_ones() {
    let log = Log::new();
    let probe = Probe::new("a", &log).on("12", |a, out| {
        a.note(out.meta().timestamp + 100);
        Ok(())
    });
    let rule = Watermarks::with_disorder(ms(5)).every(2, ms(10));
    let (mut task, clock) = start(rule, probe).unwrap();
    pass(&mut task, &clock, 10);
    push(&mut task, &[20, 12, 18, 19, 30]);
    task.watermark(1000).unwrap();
    assert_eq!(log.line(), "a.open a.20 a.12 a.112 a.w14 a.18 a.19 a.30");
    pass(&mut task, &clock, 30);
    task.end_input().unwrap();
    pass(&mut task, &clock, 30);
    assert_eq!(log.line(), "a.w24 a.max a.finish");
}

#[test]
fn a_quiet_stream_goes_idle_after_its_last_watermark_and_wakes_with_a_record() {
    let log = Log::new();
    let rule = Watermarks::with_disorder(ms(0)).every(100, Duration::MAX).idle_after(ms(20));
    let (mut task, clock) = start(rule, Probe::new("a", &log)).unwrap();
    for time in [1, 2] {
        push(&mut task, &[time]);
        pass(&mut task, &clock, 19);
    }
    assert_eq!(log.line(), "a.open a.1 a.2");
    pass(&mut task, &clock, 50);
    push(&mut task, &[7]);
    assert_eq!(log.line(), "a.w1 a.idle a.active a.7");
}

#[test]
fn a_stream_that_is_held_back_or_whose_task_is_busy_is_not_idle() {
    let log = Log::new();
    let rule = Watermarks::with_disorder(ms(0)).every(100, Duration::MAX).idle_after(ms(20));
    let probe = Probe::new("a", &log).on("2", |_, out| {
        out.pause_input();
        Ok(())
    });
    let (mut task, clock) = start(rule, probe).unwrap();
    push(&mut task, &[1]);
    clock.advance(1000);
    let _ = settle(&mut task);
    push(&mut task, &[2]);
    pass(&mut task, &clock, 100);
    assert_eq!(log.line(), "a.open a.1 a.2");
}

#[test]
fn extreme_settings_saturate_and_zero_is_refused() {
    let (log, long) = (Log::new(), Duration::MAX - ms(1));
    let rule = Watermarks::with_disorder(Duration::MAX).every(1, long).idle_after(long);
    let (mut task, clock) = start(rule, Probe::new("a", &log)).unwrap();
    push(&mut task, &[-5_i64 as u64]);
    pass(&mut task, &clock, 1);
    assert_eq!(log.take().len(), 2, "no watermark");

    let rule = Watermarks::with_disorder(ms(0));
    for bad in [rule.every(0, ms(1)), rule.every(1, ms(0)), rule.idle_after(ms(0))] {
        assert_error(start(bad, Probe::new("a", &log)), ErrorKind::InvalidArgument, "zero");
    }
}

#[test]
fn a_stream_that_waits_for_a_store_to_give_its_state_back_is_not_idle() {
    let (log, go, (clock, options)) =
        (Log::new(), Log::<Result<()>>::new(), ManualClock::with_mailbox());
    let timers = |key: &'static [u8], step| {
        move |_: &mut Probe, out: &mut Output<u64>| {
            let mut times = (100..40_000).step_by(step);
            times.try_for_each(|time| out.register_timer(TimeDomain::Event, key, time).map(drop))
        }
    };
    // Up to 16 MiB are encoded ahead of a slow store, and so come back without it.
    let probe =
        Probe::new("a", &log).on("1", timers(&[0; 1024], 1)).on("2", timers(b"spread", 100));
    let rule = Watermarks::with_disorder(ms(0)).every(100, Duration::MAX).idle_after(ms(20));
    let (inlet, chain) = inlet("in");
    let chain = chain.event_time(rule, |&time| time as i64).operator("a", probe);
    let mut task = chain.mailbox(options).build().unwrap();
    let (mail, gate) = (task.operator::<Probe>("a").unwrap(), go.clone());
    let mut job = JobBuilder::new(&JobOptions::default()).unwrap();
    job.chain("in", vec![task]).unwrap();
    job.store_with(move |pending| gate.next(1).remove(0).and(pending.wait(PATIENCE).map(drop)));
    let job = submit(job);
    inlet.push(1).unwrap();
    log.until("a.1");
    job.checkpoints().trigger().unwrap();
    log.until("a.snapshot:1");
    inlet.push(2).unwrap();
    log.until("a.2");
    for turn in 0..30 {
        if turn == 1 {
            inlet.push(3).unwrap();
        }
        mail.post(|probe, _| probe.note("mail")).unwrap();
        assert_eq!(log.next(1), ["a.mail"]);
        clock.advance(5);
    }
    go.add(Ok(()));
    log.until("a.3");
    eventually(|| {
        clock.advance(5);
        mail.post(|_, _| ()).unwrap();
        log.take().contains(&"a.idle".into())
    });
    job.cancel();
}
