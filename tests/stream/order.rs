//! Nothing passes an operator before the timers that are due there.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use corepost::mailbox::{Budget, Clock, MailboxOptions, Step, URGENT};
use corepost::stream::timer_queue::KeyedTimer;
use corepost::stream::*;
use corepost::{ErrorKind, Result};

use crate::support::*;

/// More timers than one slice fires.
const MANY: u64 = 1000;

/// The record 0 sets many timers at once. Each emits its number, and any other record passes.
pub struct Alarms {
    domain: TimeDomain,
    count: u64,
    pub fired: u64,
}

pub fn alarms(domain: TimeDomain, count: u64) -> Alarms {
    Alarms { domain, count, fired: 0 }
}

impl Operator for Alarms {
    type In = u64;
    type Out = u64;

    fn process(&mut self, record: u64, out: &mut Output<u64>) -> Result<()> {
        if record > 0 {
            return out.emit(record);
        }
        let time = if self.domain == TimeDomain::Event { 10 } else { out.processing_time() + 10 };
        let set = |key: u64| out.register_timer(self.domain, &key.to_be_bytes(), time).map(drop);
        (1..=self.count).try_for_each(set)
    }

    fn on_timer(&mut self, _: TimeDomain, timer: &KeyedTimer, out: &mut Output<u64>) -> Result<()> {
        self.fired += 1;
        out.emit(u64::from_be_bytes(timer.key[..].try_into().unwrap()))
    }
}

fn burst(out: &mut Output<u64>) -> Result<()> {
    out.emit(0).and(out.emit_watermark(50)).and(out.emit(MANY + 1))
}

/// Puts alarms and a probe behind `chain`, runs it, and returns what the probe saw.
fn seen_behind(chain: Chain<impl Prefix<Out = u64>>) -> Vec<String> {
    let log = Log::new();
    let chain = chain.operator("alarms", alarms(TimeDomain::Event, MANY));
    chain.operator("a", Probe::new("a", &log)).build().unwrap().run().unwrap();
    log.take()
}

fn timers_and_then(rest: &[&str]) -> Vec<String> {
    let numbers = (1..=MANY).map(|n| n.to_string());
    let all = ["open".into()].into_iter().chain(numbers).chain(rest.iter().map(|&it| it.into()));
    all.chain(["max", "finish", "close"].map(Into::into)).map(|it| format!("a.{it}")).collect()
}

#[test]
fn a_record_follows_the_timers_that_an_earlier_watermark_has_made_due() {
    let expected = timers_and_then(&["w50", "1001"]);
    let source = Chain::pull::<u64, _>(|out| burst(out).and(out.end_input()));
    assert_eq!(seen_behind(source), expected);
    assert_eq!(seen_behind(Chain::iter([0]).process::<u64, _>(|_, out| burst(out))), expected);

    // The watermark comes from further down than the burst does.
    let rule = Watermarks::with_disorder(Duration::ZERO).every(1, Duration::MAX);
    let nested = Chain::iter([0]).flat_map(|_| [0, MANY + 1]).event_time(rule, |_| 51);
    assert_eq!(seen_behind(nested), expected);

    let prompt = AsyncOperator::<u64, u64>::new(&AsyncOptions::default(), |n, it| it.complete(n));
    let queued = Chain::iter([0, MANY + 1]).event_time(rule, |_| 51).then(prompt.unwrap());
    assert_eq!(seen_behind(queued), expected);
}

#[test]
fn idleness_and_its_end_follow_them_too() {
    let source = |is_woken| {
        Chain::pull::<u64, _>(move |out| {
            out.emit(0).and(out.emit_watermark(50)).and(out.emit_idle(true))?;
            if is_woken { out.emit(MANY + 1) } else { Ok(()) }.and(out.end_input())
        })
    };
    assert_eq!(seen_behind(source(true)), timers_and_then(&["w50", "idle", "active", "1001"]));
    assert_eq!(seen_behind(source(false)), timers_and_then(&["w50", "idle", "active"]));
}

#[test]
fn a_record_follows_the_timers_that_the_clock_has_made_due() {
    let (log, (clock, options), (inlet, chain)) =
        (Log::new(), ManualClock::with_mailbox(), inlet("in"));
    let chain = chain.operator("alarms", alarms(TimeDomain::Processing, 100 * MANY));
    let mut task = chain.sink(log.adder()).mailbox(options).build().unwrap().start().unwrap();
    inlet.push(0).unwrap();
    let _ = settle(&mut task);
    clock.advance(10);
    inlet.push(100 * MANY + 1).unwrap();
    let _ = settle(&mut task);
    assert!(log.take().into_iter().eq(1..=100 * MANY + 1));
}

#[test]
fn urgent_mail_and_a_cancel_get_through_to_timers_that_fire_inside_an_emit() {
    let (first, go) = (Log::new(), Log::new());
    let (mut tell, gate) = (first.adder(), go.clone());
    let chain = Chain::pull::<u64, _>(burst).operator("alarms", alarms(TimeDomain::Event, MANY));
    let wait = move |n| match n {
        300 | 600 => (tell(n), gate.next(1).remove(0)).1,
        _ => assert!(n < 1000, "the cancel was ignored"),
    };
    let mut stream = chain.sink(wait).build().unwrap();
    let urgent = stream.operator::<Alarms>("alarms").unwrap().with_class(URGENT).unwrap();
    let (task, mut answer) = (spawn(stream), first.adder());
    first.next(1);
    urgent.post(move |it, _| answer(it.fired)).unwrap();
    go.add(());
    assert_eq!(first.next(2), [300, 600]);
    task.cancel();
    go.add(());
    assert_error(task.join(PATIENCE), ErrorKind::Cancelled, "");
}

#[test]
fn under_a_step_those_timers_may_emit_more_than_a_channel_holds() {
    let (log, source) = (Log::new(), Chain::pull::<u64, _>(|out| burst(out).and(out.end_input())));
    let from = source.operator("alarms", alarms(TimeDomain::Event, MANY)).build_with_outputs();
    let to = Chain::input::<u64>().sink(log.adder()).build().unwrap();
    let (tasks, _) =
        pair(&narrow(), vec![from.unwrap()], Edge::Forward, vec![to]).take_tasks().unwrap();
    let mut tasks = Vec::from_iter(tasks.into_iter().map(|it| it.start().unwrap()));
    eventually(|| {
        tasks.iter_mut().map(settle).filter(|it| matches!(it, Step::Exited(_))).count() == 2
    });
    assert!(log.take().into_iter().eq(1..=MANY + 1));
}

#[test]
fn a_cancel_ends_the_last_firing_of_windows_in_processing_time() {
    let (fired, windows) = (Log::new(), Windows::sessions(Duration::from_secs(3600)));
    let mut add = fired.adder();
    let emit = move |&key: &u64, _, _: &u64, out: &mut Output<()>| {
        (add(key), out.task().control().close()).0
    };
    let chain =
        Chain::iter(0..MANY).keyed(|&n| n).window("w", windows.in_processing_time(), Count, emit);
    assert_error(chain.build().unwrap().run(), ErrorKind::Cancelled, "");
    assert!(fired.take().len() <= 16);
}

#[test]
fn records_that_wait_behind_slow_mail_are_no_idleness() {
    let (log, (clock, options), (inlet, chain)) =
        (Log::new(), ManualClock::with_mailbox(), inlet("in"));
    let rule = Watermarks::with_disorder(Duration::ZERO).idle_after(Duration::from_millis(20));
    let chain = chain.event_time(rule.every(100, Duration::MAX), |&n| n as i64);
    let mut stream = chain.operator("a", Probe::new("a", &log)).mailbox(options).build().unwrap();
    let mail = stream.operator::<Probe>("a").unwrap();
    let mut task = stream.start().unwrap();
    let _ = settle(&mut task);
    inlet.push(1).unwrap();
    for clock in std::iter::repeat_n(clock.clone(), 200) {
        mail.post(move |_, _| clock.advance(5)).unwrap();
    }
    let _ = settle(&mut task);
    assert_eq!(log.line(), "a.open a.1");

    // Saying so brings the watermark that was still to come.
    inlet.push_idle(true, PATIENCE).unwrap();
    let _ = settle(&mut task);
    assert_eq!(log.line(), "a.w0 a.idle");
}

/// A clock whose calendar is set by hand.
#[derive(Default)]
struct Wall(ManualClock, AtomicU64);

impl Clock for Wall {
    fn now(&self) -> Duration {
        self.0.now()
    }

    fn calendar(&self) -> Option<Duration> {
        Some(Duration::from_millis(self.1.load(Relaxed)))
    }
}

#[test]
fn processing_time_follows_a_step_of_the_calendar_but_never_goes_back() {
    const DAY: u64 = 86_400_000;
    let (log, wall, mut options) = (Log::new(), Arc::<Wall>::default(), MailboxOptions::default());
    options.clock = Some(wall.clone());
    let set = |_: &mut Probe, out: &mut Output<u64>| {
        out.register_timer(TimeDomain::Processing, b"noon", DAY as i64 / 2).map(drop)
    };
    let time = |probe: &mut Probe, out: &mut Output<u64>| {
        probe.note(out.processing_time());
        Ok(())
    };
    let probe = Probe::new("a", &log).on("open", set).on("1", time);
    let mut task =
        Chain::input().operator("a", probe).mailbox(options).build().unwrap().start().unwrap();
    assert_eq!(
        task.step(Budget::UNLIMITED).unwrap(),
        Step::Idle { next_timer: Some(Duration::from_secs(1)) }
    );
    wall.1.store(DAY, Relaxed);
    wall.0.advance(1000);
    let _ = settle(&mut task);
    wall.1.store(5, Relaxed);
    task.push::<u64>(1, Meta::NONE).unwrap();
    assert_eq!(log.line(), format!("a.open a.timer:noon a.1 a.{DAY}"));
}
