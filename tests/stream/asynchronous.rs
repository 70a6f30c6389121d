//! The async operator.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use corepost::mailbox::{Budget, MailboxOptions, Timer};
use corepost::stream::*;
use corepost::{Error, ErrorKind};

use crate::support::*;

fn options(capacity: usize, ordered: bool) -> AsyncOptions {
    let mut options = AsyncOptions::default();
    (options.capacity, options.ordered) = (capacity, ordered);
    options
}

/// An async operator whose requests the test completes, ahead of the probe "a".
struct Rig {
    task: HostedTask,
    requests: Log<Completer<u64>>,
    log: Log,
}

impl Rig {
    fn new(options: &AsyncOptions, mailbox: MailboxOptions) -> Self {
        let (requests, log) = (Log::new(), Log::new());
        let mut keep = requests.adder();
        let operator = AsyncOperator::<u64, u64>::new(options, move |_, request| keep(request));
        let chain = Chain::input::<u64>().then(operator.unwrap()).then(Probe::new("a", &log));
        let task = chain.mailbox(mailbox).build().unwrap().start().unwrap();
        log.take();
        Self { task, requests, log }
    }

    fn request(&mut self) -> Completer<u64> {
        self.task.push::<u64>(0, Meta::NONE).unwrap();
        self.requests.next(1).remove(0)
    }

    fn output(&mut self) -> String {
        let _ = settle(&mut self.task);
        self.log.line()
    }
}

#[test]
fn results_keep_their_order_or_not_but_never_cross_a_watermark() {
    for (ordered, early, late) in [(true, "", "a.1 a.2 a.w5 a.3"), (false, "a.2", "a.1 a.w5 a.3")] {
        let mut rig = Rig::new(&options(8, ordered), MailboxOptions::default());
        let (first, second) = (rig.request(), rig.request());
        rig.task.watermark(5).unwrap();
        rig.request().complete(3);
        second.complete(2);
        assert_eq!(rig.output(), early);
        first.complete(1);
        assert_eq!(rig.output(), late);
    }
}

#[test]
fn the_limit_a_checkpoint_and_the_end_wait_for_requests_in_flight() {
    let mut rig = Rig::new(&options(1, true), MailboxOptions::default());
    let mut request = rig.request();
    assert_error(rig.task.push::<u64>(0, Meta::NONE), ErrorKind::WouldBlock, "");
    assert_error(rig.task.snapshot(1), ErrorKind::WouldBlock, "");
    request.push(1).unwrap();
    request.complete(2);
    assert_eq!(rig.output(), "a.1 a.2");
    rig.task.snapshot(1).unwrap();
    let request = rig.request();
    assert_error(rig.task.end_input(), ErrorKind::WouldBlock, "");
    request.finish();
    assert_eq!(rig.output(), "a.snapshot:1 a.max a.finish");
    rig.task.end_input().unwrap();
}

#[test]
fn a_late_request_is_skipped_or_fails_the_task() {
    for skip in [true, false] {
        let (mut options, (clock, mailbox)) = (options(2, true), ManualClock::with_mailbox());
        (options.timeout, options.skip_timed_out) = (Duration::from_millis(10), skip);
        let mut rig = Rig::new(&options, mailbox);
        let late = rig.request();
        rig.request().complete(2);
        clock.advance(9);
        assert_eq!(rig.output(), "");
        clock.advance(1);
        if !skip {
            return assert_error(rig.task.step(Budget::UNLIMITED), ErrorKind::TimedOut, "10ms");
        }
        assert_eq!(rig.output(), "a.2");
        let (third, fourth) = (rig.request(), rig.request());
        late.complete(1);
        assert_eq!(rig.output(), "", "a late result is not taken for that of a newer request");
        third.complete(3);
        clock.advance(10);
        assert_eq!(rig.output(), "a.3");
        drop(fourth);
    }
}

#[test]
fn a_failed_or_dropped_request_fails_the_task() {
    let fail = |request: Completer<u64>| request.fail(Error::failed("no such row"));
    for (end, cause) in [(fail as fn(_), "no such row"), (drop, "dropped")] {
        let mut rig = Rig::new(&AsyncOptions::default(), MailboxOptions::default());
        end(rig.request());
        assert_error(rig.task.step(Budget::UNLIMITED), ErrorKind::Failed, cause);
    }
}

#[test]
fn two_in_a_chain_at_their_limit_with_a_full_mailbox_do_not_deadlock() {
    let (work, queue) = mpsc::channel::<(u64, Completer<u64>)>();
    thread::spawn(move || {
        for (n, mut request) in queue {
            request.push(2 * n).unwrap();
            request.complete(2 * n + 1);
        }
    });
    let doubler = || {
        let work = work.clone();
        AsyncOperator::<u64, u64>::new(&options(1, true), move |n, it| work.send((n, it)).unwrap())
    };
    // Inside this one record, yields can run none of the mail that fills the mailbox.
    let filler = Probe::new("filler", &Log::new()).on("0", |_, out| {
        while out.sender::<Probe>().try_post(|_, _| ()).is_ok() {}
        Ok(())
    });
    let log = Log::new();
    let chain = Chain::iter([0_u64]).then(filler).flat_map(|_| 0..200_u64);
    let chain = chain.then(doubler().unwrap()).then(doubler().unwrap()).sink(log.adder());
    let task = chain.mailbox(MailboxOptions::default().capacities([2])).build().unwrap();
    spawn(task).join(PATIENCE).unwrap();
    assert_eq!(log.take(), Vec::from_iter(0..800));
}

#[test]
fn a_result_carries_its_records_timestamp() {
    let log = Log::new();
    let echo =
        AsyncOperator::<str, str>::new(&AsyncOptions::default(), |text, it| it.complete(text));
    let source =
        Chain::pull::<str, _>(|out| out.emit_with("a", Meta::NONE.at(9)).and(out.end_input()));
    let stamped = source.then(echo.unwrap());
    let shown = stamped
        .process::<String, _>(|text, out| out.emit(format!("{text}@{}", out.meta().timestamp)));
    shown.sink(log.adder()).build().unwrap().run().unwrap();
    assert_eq!(log.line(), "a@9");
}

#[test]
fn event_timers_wait_while_it_is_at_its_limit() {
    let (log, requests) = (Log::new(), Log::new());
    let mut keep = requests.adder();
    let operator = AsyncOperator::<u64, u64>::new(&options(1, true), move |_, it| keep(it));
    let timers = Probe::new("a", &log).on("timer:key", |_, out| out.emit(2)).on("1", |_, out| {
        out.register_timer(TimeDomain::Event, b"key", 5)?;
        Ok(())
    });
    let chain = Chain::input::<u64>().then(timers).then(operator.unwrap());
    let mut task = chain.build().unwrap().start().unwrap();
    task.push::<u64>(1, Meta::NONE).unwrap();
    task.watermark(5).unwrap();
    assert_eq!(log.line(), "a.open a.1");
    requests.next(1).remove(0).finish();
    let _ = settle(&mut task);
    assert_eq!(log.line(), "a.timer:key a.w5");
}

#[test]
fn unordered_results_leave_as_they_complete() {
    let mut rig = Rig::new(&options(50, false), MailboxOptions::default());
    let mut requests: Vec<_> = (0..50).map(|n| (n, rig.request())).collect();
    fastrand::Rng::with_seed(3).shuffle(&mut requests);
    let expected: Vec<_> = requests.iter().map(|(n, _)| format!("a.{n}")).collect();
    requests.into_iter().for_each(|(n, request)| request.complete(n));
    assert_eq!(rig.output(), expected.join(" "));
}

#[test]
fn marks_that_wait_behind_a_request_stay_few() {
    let mut rig = Rig::new(&AsyncOptions::default(), MailboxOptions::default());
    let request = rig.request();
    for time in 1..=10_000 {
        rig.task.set_idle(true).and(rig.task.set_idle(false)).unwrap();
        rig.task.watermark(time).unwrap();
    }
    request.finish();
    let output = rig.output();
    assert!(output.ends_with("a.w10000") && output.split(' ').count() < 40, "{output}");
}

/// A chain in which a timer starts a request every 10 ms.
fn with_a_heartbeat(mailbox: MailboxOptions, requests: &Log<Completer<u64>>) -> HostedTask {
    let mut keep = requests.adder();
    let operator = AsyncOperator::<u64, u64>::new(&options(100, true), move |_, it| keep(it));
    let heart = Probe::new("heart", &Log::new()).on("open", |_, out| {
        let beat = |_: &mut Probe, out: &mut Output<u64>| out.emit(0);
        let period = Duration::from_millis(10);
        out.schedule(Timer::after(period).every(period), beat).map(drop)
    });
    let chain = Chain::input::<u64>().then(heart).then(operator.unwrap());
    chain.mailbox(mailbox).build().unwrap().start().unwrap()
}

#[test]
fn earlier_timers_wait_while_a_snapshot_or_the_end_waits_for_requests() {
    let waits: [fn(&mut HostedTask) -> corepost::Result<()>; 2] =
        [|task| task.snapshot(1).map(drop), HostedTask::end_input];
    for wait in waits {
        let ((clock, mailbox), requests) = (ManualClock::with_mailbox(), Log::new());
        let mut task = with_a_heartbeat(mailbox, &requests);
        clock.advance(10);
        let _ = settle(&mut task);
        assert_error(wait(&mut task), ErrorKind::WouldBlock, "");
        let _ = settle(&mut task);
        clock.advance(10);
        let _ = settle(&mut task);
        requests.next(1).remove(0).finish();
        let _ = settle(&mut task);
        wait(&mut task).unwrap();
        assert_eq!(requests.take().len(), 0);
    }
}

#[test]
fn timers_go_on_if_the_host_gives_its_snapshot_up() {
    let ((clock, mailbox), requests) = (ManualClock::with_mailbox(), Log::new());
    let mut task = with_a_heartbeat(mailbox, &requests);
    task.push::<u64>(0, Meta::NONE).unwrap();
    assert_error(task.snapshot(1), ErrorKind::WouldBlock, "");
    requests.next(1).remove(0).finish();
    let _ = settle(&mut task);
    clock.advance(100);
    let _ = settle(&mut task);
    assert_eq!(requests.take().into_iter().map(Completer::finish).count(), 1);
}

#[test]
fn a_push_of_many_stops_at_a_pause_and_leaves_the_rest() {
    let mut rig = Rig::new(&options(2, true), MailboxOptions::default());
    let mut records = [0, 1, 2].map(|time| (0, Meta::NONE.at(time))).into_iter();
    assert_error(rig.task.push_many::<u64>(&mut records), ErrorKind::WouldBlock, "");
    assert_eq!(records.len(), 1);
    rig.requests.take().into_iter().for_each(|request| request.complete(1));
    assert_eq!(rig.output(), "a.1 a.1");
    rig.task.push_many::<u64>(&mut records).unwrap();
    assert_eq!(rig.requests.take()[0].meta().timestamp, 2);
}

#[test]
fn a_result_that_a_later_stage_cannot_take_fails_the_task() {
    let (requests, one) = (Log::new(), options(1, true));
    let mut keep = requests.adder();
    let prompt = AsyncOperator::<u64, u64>::new(&one, |n, request| request.complete(n)).unwrap();
    let never = AsyncOperator::<u64, u64>::new(&one, move |_, request| keep(request)).unwrap();
    let chain = Chain::input::<u64>().flat_map(|n| [n; 2]).then(prompt).flat_map(|n| [n; 2]);
    let mut task = chain.then(never).build().unwrap().start().unwrap();
    assert_error(task.push::<u64>(1, Meta::NONE), ErrorKind::Failed, "allow_waiting");
}

#[test]
fn mail_runs_between_the_results_of_a_burst() {
    let log = Log::new();
    let (mut note, noted) = (log.adder(), log.clone());
    let burst = AsyncOperator::<u64, u64>::new(&options(1, true), |count, mut request| {
        (0..count).try_for_each(|n| request.push(n)).map(|()| request.finish())
    });
    let (give, sender) = mpsc::channel::<corepost::mailbox::Sender<Operators>>();
    let sink = move |n: u64| {
        note(n);
        if n == 0 {
            let noted = noted.clone();
            sender.recv().unwrap().post(move |_, _| noted.add(99)).unwrap();
        }
    };
    let task = Chain::input::<u64>().then(burst.unwrap()).sink(sink).build().unwrap();
    give.send(task.sender()).unwrap();
    let mut task = task.start().unwrap();
    task.push::<u64>(3, Meta::NONE).unwrap();
    let _ = settle(&mut task);
    assert_eq!(log.take(), [0, 99, 1, 2]);
}
