//! A restored job goes on as if it had never stopped.

use std::time::Duration;

use corepost::internal::stream::CheckpointsExt;
use corepost::mailbox::Budget;
use corepost::stream::checkpoint::{Checkpoint, Checkpoints};
use corepost::stream::*;
use corepost::{ErrorKind, Result};

use crate::order::alarms;
use crate::support::*;

const YEAR: i64 = 31_557_600_000;

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn saved(task: &mut HostedTask) -> Checkpoint {
    Checkpoint::from_bytes(&task.snapshot(1).unwrap().wait(PATIENCE).unwrap().to_bytes()).unwrap()
}

fn restored(mut task: StreamTask, from: Checkpoint) -> HostedTask {
    task.restore(from).unwrap();
    task.start().unwrap()
}

#[test]
fn timers_that_were_due_fire_with_no_new_input_and_ahead_of_any() {
    for has_input in [false, true] {
        let log = Log::new();
        let job = || {
            let (inlet, chain) = inlet("in");
            let chain = chain.operator("alarms", alarms(TimeDomain::Event, 1000));
            (inlet, chain.sink(log.adder()).build().unwrap())
        };
        let (inlet, task) = job();
        let (mut task, mut seen) = (task.start().unwrap(), Vec::new());
        inlet.push(0).unwrap();
        inlet.push_watermark(50, PATIENCE).unwrap();
        while seen.is_empty() {
            let _ = task.step(Budget::count(1)).unwrap();
            seen = log.take();
        }
        assert!(seen.len() < 1000);
        let (inlet, again) = job();
        inlet.push(if has_input { 1001 } else { 0 }).unwrap();
        let _ = settle(&mut restored(again, saved(&mut task)));
        assert!(seen.into_iter().chain(log.take()).eq(1..=1000 + u64::from(has_input)));
    }
}

#[test]
fn a_timer_that_was_set_behind_the_watermark_still_waits_for_the_next() {
    let log = Log::new();
    let job = || {
        let chain = Chain::input().operator("a", Probe::new("a", &Log::new()));
        chain.operator("alarms", alarms(TimeDomain::Event, 1)).sink(log.adder()).build().unwrap()
    };
    let mut task = job().start().unwrap();
    task.watermark(50).and(task.push::<u64>(0, Meta::NONE)).unwrap();
    let mut task = restored(job(), saved(&mut task));
    task.push::<u64>(7, Meta::NONE).and(task.watermark(51)).unwrap();
    assert_eq!(log.take(), [7, 1]);
}

/// Emits a watermark and goes idle if it is fresh, and says nothing after a restore.
struct Quiet(bool);

impl Operator for Quiet {
    type In = Pull;
    type Out = u64;

    fn process(&mut self, _: Pull, out: &mut Output<u64>) -> Result<()> {
        out.pause_input();
        if self.0 { out.emit_watermark(50).and(out.emit_idle(true)) } else { Ok(()) }
    }
}

#[test]
fn a_source_says_its_watermark_and_its_idleness_again() {
    let log = Log::new();
    let job = |is_fresh| {
        Chain::source("in", Quiet(is_fresh)).then(Probe::new("a", &log)).build().unwrap()
    };
    let mut task = job(true).start().unwrap();
    let _ = settle(&mut task);
    assert_eq!(log.line(), "a.open a.w50 a.idle");
    let _ = settle(&mut restored(job(false), saved(&mut task)));
    assert_eq!(log.line(), "a.snapshot:1 a.open a.w50 a.idle a.close");
}

fn step_all(tasks: &mut [HostedTask]) {
    (0..10).for_each(|_| tasks.iter_mut().for_each(|task| _ = settle(task)));
}

fn start_all(mut job: JobBuilder, from: Option<Checkpoint>) -> (Vec<HostedTask>, Checkpoints) {
    job.restore(from);
    let (tasks, checkpoints) = job.take_tasks().unwrap();
    (tasks.into_iter().map(|it| it.start().unwrap()).collect(), checkpoints)
}

fn take((tasks, checkpoints): &mut (Vec<HostedTask>, Checkpoints)) -> Option<Checkpoint> {
    step_all(tasks);
    Some(
        checkpoints
            .take_by_stepping(false, |mut it| (step_all(tasks), it.wait(PATIENCE)).1)
            .unwrap(),
    )
}

#[test]
fn alignment_knows_the_watermarks_from_before() {
    let (log, mut options) = (Log::new(), JobOptions::default());
    options.max_watermark_drift = ms(100);
    let job = || {
        let [(a, first), (b, second)] = ["in"; 2].map(inlet);
        let sources = [first, second].map(|chain| chain.build_with_outputs().unwrap()).into();
        let sink = Chain::input::<u64>().sink(log.adder()).build().unwrap();
        ([a, b], pair(&options, sources, Edge::Rebalance, vec![sink]))
    };
    let (inlets, first) = job();
    inlets.iter().for_each(|inlet| inlet.push_watermark(1000, PATIENCE).unwrap());
    let (inlets, second) = job();
    let (mut tasks, _) = start_all(second, take(&mut start_all(first, None)));
    for time in [1050, 1101, 1102] {
        inlets[0].push_watermark(time, PATIENCE).unwrap();
        inlets[0].push(time as u64).unwrap();
    }
    step_all(&mut tasks);
    assert_eq!(log.take(), [1050]);
}

#[test]
fn an_event_time_stage_counts_on_even_in_a_chain_that_has_no_name() {
    let log = Log::new();
    let job = || {
        let (inlet, source) = inlet("in");
        let rule = Watermarks::with_disorder(ms(0)).every(3, Duration::MAX);
        let chain = Chain::input::<u64>().event_time(rule, |&n| n as i64);
        let to = chain.then(Probe::new("a", &log)).build().unwrap();
        let from = source.build_with_outputs().unwrap();
        (inlet, pair(&JobOptions::default(), vec![from], Edge::Forward, vec![to]))
    };
    let (inlet, first) = job();
    [10, 20, 30, 90, 40].into_iter().for_each(|n| inlet.push(n).unwrap());
    let saved = take(&mut start_all(first, None));
    log.take();
    let (inlet, second) = job();
    inlet.push(50).unwrap();
    let (mut tasks, _) = start_all(second, saved);
    step_all(&mut tasks);
    assert_eq!(log.line(), "a.open a.w29 a.50 a.w89");
}

fn counting(rule: Watermarks, lateness: u64, log: &Log<(i64, u64)>) -> StreamTask {
    let (windows, mut add) =
        (Windows::tumbling(ms(10)).allowed_lateness(ms(lateness)), log.adder());
    let emit =
        move |_: &(), window: Window, &count: &u64, _: &mut Output<()>| add((window.start, count));
    let chain = Chain::input::<i64>().event_time(rule.every(1, Duration::MAX), |&time| time);
    chain.keyed(|_| ()).window("counts", windows, Count, emit).build().unwrap()
}

fn push(task: &mut HostedTask, times: &[i64]) -> Result<()> {
    times.iter().try_for_each(|&time| task.push::<i64>(time, Meta::NONE))
}

#[test]
fn more_lateness_reopens_no_window_that_was_dropped() {
    let (log, rule) = (Log::new(), Watermarks::with_disorder(ms(0)));
    let mut task = counting(rule, 15, &log).start().unwrap();
    push(&mut task, &[1, 2, 11, 12, 31]).unwrap();
    assert_eq!(log.take(), [(0, 2), (10, 2)]);
    for _ in 0..2 {
        task = restored(counting(rule, 1000, &log), saved(&mut task));
    }
    push(&mut task, &[3, 13]).unwrap();
    assert_eq!(log.take(), [(10, 3)]);
}

#[test]
fn a_leap_of_over_a_century_fails_the_task_and_names_both_times() {
    let (log, rule) = (Log::new(), Watermarks::with_disorder(ms(0)));
    let mut task = counting(rule, 0, &log).start().unwrap();
    push(&mut task, &[-YEAR, 99 * YEAR]).unwrap();
    let mut again = restored(counting(rule, 0, &log), saved(&mut task));
    for task in [&mut task, &mut again] {
        let words = format!("{} is over {} ms beyond {}", 199 * YEAR + 1, 100 * YEAR, 99 * YEAR);
        assert_error(push(task, &[199 * YEAR + 1]), ErrorKind::InvalidArgument, &words);
    }
    let mut task = counting(rule.max_leap(Duration::MAX), 0, &log).start().unwrap();
    push(&mut task, &[i64::MIN + 100, i64::MAX - 100]).unwrap();
}

#[test]
fn a_reset_of_the_watermarks_undoes_a_leap_and_keeps_the_state() {
    const FAR: i64 = 50 * YEAR;
    let (log, rule) = (Log::new(), Watermarks::with_disorder(ms(0)));
    let mut task = counting(rule, 0, &log).start().unwrap();
    push(&mut task, &[1, FAR, FAR + 10, 11]).unwrap();
    assert_eq!(log.take(), [(0, 1), (FAR, 1)]);
    let mut checkpoint = saved(&mut task);
    checkpoint.reset_watermarks().unwrap();
    let mut task =
        restored(counting(rule, 0, &log), Checkpoint::from_bytes(&checkpoint.to_bytes()).unwrap());
    push(&mut task, &[12, 21]).and(task.end_input()).unwrap();
    assert_eq!(log.take(), [(10, 1), (20, 1), (FAR + 10, 1)]);
}
