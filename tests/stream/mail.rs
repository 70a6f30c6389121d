//! Mail, signals, timers and yields of operators.

use std::time::Duration;

use corepost::mailbox::{BACKGROUND, Context, Handler, MailboxOptions, Payload, Timer, URGENT};
use corepost::stream::*;
use corepost::{ErrorKind, Result};

use crate::support::*;

/// The chain a, b, c, and a sender to each.
fn three(b: Probe, log: &Log, mailbox: MailboxOptions) -> (StreamTask, [OperatorSender<Probe>; 3]) {
    let chain = Chain::input::<u64>().operator("a", Probe::new("a", log)).operator("b", b);
    let mut task = chain.operator("c", Probe::new("c", log)).mailbox(mailbox).build().unwrap();
    let senders = ["a", "b", "c"].map(|name| task.operator(name).unwrap());
    (task, senders)
}

/// A task whose input is always ready, and whose probe gets one record in `every`.
fn busy(log: &Log, every: u64) -> (StreamTask, OperatorSender<Probe>) {
    let chain = Chain::iter(0_u64..).filter(move |n| n % every == 0);
    let mut task = chain.operator("a", Probe::new("a", log)).build().unwrap();
    let sender = task.operator("a").unwrap();
    (task, sender)
}

#[test]
fn an_operator_is_found_by_its_name_and_type() {
    let (mut task, _) = busy(&Log::new(), 1000);
    assert_error(task.operator::<Probe>("z"), ErrorKind::NotFound, "\"z\"");
    assert_error(
        task.operator::<AsyncOperator<u64, u64>>("a"),
        ErrorKind::InvalidArgument,
        "Async",
    );
}

#[test]
fn mail_runs_while_input_is_always_ready() {
    let (task, sender) = busy(&Log::new(), 1000);
    let task = spawn(task);
    for class in [URGENT, BACKGROUND] {
        assert_eq!(
            sender.with_class(class).unwrap().call(|_, out| out.floor(), PATIENCE).unwrap(),
            3
        );
    }
    task.cancel();
}

#[test]
fn input_and_lower_classes_advance_while_each_urgent_mail_posts_another() {
    fn again(_: &mut Probe, out: &mut Output<u64>) {
        let _ = out.sender::<Probe>().with_class(URGENT).unwrap().try_post(again);
    }
    let log = Log::new();
    let (task, sender) = busy(&log, 1);
    sender.post(again).unwrap();
    let task = spawn(task);
    log.until("a.30");
    sender.with_class(BACKGROUND).unwrap().call(|_, _| (), PATIENCE).unwrap();
    task.cancel();
}

#[test]
fn slow_records_are_taken_one_at_a_time() {
    let (log, (clock, mailbox)) = (Log::new(), ManualClock::with_mailbox());
    let slow = Chain::iter(0..30_u64).filter(move |_| {
        clock.advance(1);
        true
    });
    let probe = Probe::new("a", &log).on("20", |_, out| {
        out.sender::<Probe>().post(|probe, _| probe.note("mail")).map_err(Into::into)
    });
    slow.then(probe).mailbox(mailbox).build().unwrap().run().unwrap();
    assert!(log.line().contains("a.20 a.mail a.21"));
}

#[test]
fn a_yield_runs_only_its_own_and_later_mail() {
    let log = Log::new();
    let b = Probe::new("b", &log).on("1", |b, out| {
        while out.try_yield(b)? {}
        assert_eq!(out.meta().timestamp, 7, "mail leaves the record's timestamp alone");
        assert_error(out.yield_now(b), ErrorKind::WouldBlock, "");
        Ok(())
    });
    let (task, [a, b, c]) = three(b, &log, MailboxOptions::default());
    let mut task = task.start().unwrap();
    log.take();
    for (sender, number) in [(&a, 10), (&c, 11), (&a, 12), (&b, 13)] {
        sender.post(move |probe, out| probe.process(number, out)).unwrap();
    }
    task.push::<u64>(1, Meta::NONE.at(7)).unwrap();
    assert_eq!(log.line(), "a.1 b.1 c.11 b.13 c.13 c.1");
    let _ = settle(&mut task);
    assert_eq!(log.line(), "a.10 b.10 c.10 a.12 b.12 c.12");
}

#[test]
fn a_signal_ends_a_yield_while_skipped_mail_fills_the_mailbox() {
    let (log, signals) = (Log::new(), Log::new());
    let mut publish = signals.adder();
    let b = Probe::new("b", &log).on("1", move |b, out| {
        publish(out.signal(|b: &mut Probe, _| b.note("signal")));
        out.yield_now(b)
    });
    let (task, [a, ..]) = three(b, &log, MailboxOptions::default().capacities([2]));
    a.post(|_, out| out.emit(1)).unwrap();
    let task = spawn(task);
    let signal = signals.next(1).remove(0);
    while a.try_post(|a, _| a.note("skipped")).is_ok() {}
    signal.raise();
    assert_eq!(log.until("a.skipped")[3..], ["b.1", "b.signal", "c.1", "a.skipped"]);
    task.cancel();
}

#[test]
fn a_cancel_ends_a_yield() {
    let log = Log::new();
    let probe = Probe::new("a", &log).on("1", |a, out| out.yield_now(a));
    let task = spawn(Chain::iter([1_u64]).then(probe).build().unwrap());
    log.until("a.1");
    task.cancel();
    assert_error(task.join(PATIENCE), ErrorKind::Cancelled, "");
    assert_eq!(log.line(), "a.close");
}

#[test]
fn an_operator_sets_and_cancels_mailbox_timers() {
    let (log, (clock, mailbox)) = (Log::new(), ManualClock::with_mailbox());
    let b = Probe::new("b", &log).on("open", |_, out| {
        let soon = Timer::after(Duration::from_millis(5));
        out.schedule(soon, |_: &mut Probe, out| out.emit(5))?;
        let unwanted = out.schedule(soon, |_: &mut Probe, out| out.emit(6))?;
        assert!(out.cancel_timer(unwanted));
        Ok(())
    });
    let mut task = three(b, &log, mailbox).0.start().unwrap();
    clock.advance(5);
    let _ = settle(&mut task);
    assert_eq!(log.line(), "c.open b.open a.open c.5");
}

#[test]
fn bytes_reach_the_operator_that_their_floor_names() {
    struct Note(#[expect(dead_code, reason = "as large as a C handler")] [usize; 2]);
    impl Handler<Operators> for Note {
        fn run(self, scope: &mut Scope, cx: &mut Context<Operators>, mail: Payload) -> Result<()> {
            scope.enter(cx, mail.floor, |probe: &mut Probe, _| probe.note(mail.bytes.len()))
        }
    }
    let (log, mut in_slots_only) = (Log::new(), MailboxOptions::default());
    in_slots_only.refuse_large = true;
    let (task, [_, b, _]) = three(Probe::new("b", &log), &log, in_slots_only);
    b.mailbox().post_bytes(Note([0; 2]), &[0; 32], Duration::ZERO).unwrap();
    let large = [1_u8; 48];
    b.try_post(move |b, _| b.note(large.len())).unwrap();
    let _ = settle(&mut task.start().unwrap());
    assert!(log.line().contains("a.open b.32 b.48"));
}

#[test]
fn mail_posted_before_the_end_of_input_can_still_emit() {
    let log = Log::new();
    let a = Probe::new("a", &log).on("1", |_, out| {
        for number in 100..400 {
            out.sender::<Probe>().post(move |_, out| out.emit(number))?;
        }
        out.end_input()
    });
    Chain::iter(1_u64..).then(a).then(Probe::new("b", &log)).build().unwrap().run().unwrap();
    assert!(log.line().contains("b.398 b.399 a.max"));
}

#[test]
fn mail_in_the_final_drain_is_told_closed_and_the_task_finishes() {
    fn again(probe: &mut Probe, out: &mut Output<u64>) -> Result<()> {
        assert_error(out.emit(1), ErrorKind::Closed, "after finish");
        let posted = out.sender::<Probe>().post(again);
        posted.inspect_err(|refused| probe.note(refused.kind)).map_err(Into::into)
    }
    let log = Log::new();
    let probe = Probe::new("a", &log).on("finish", |_, out| Ok(out.sender().post(again)?));
    Chain::iter(0..0_u64).then(probe).build().unwrap().run().unwrap();
    assert_eq!(log.line(), "a.open a.max a.finish a.closed a.close");
}

#[test]
fn a_timer_waits_for_at_most_one_run_of_records_that_turn_slow() {
    let ((clock, mailbox), fired) = (ManualClock::with_mailbox(), Log::new());
    let (mut pulls, slow, report) = (0, Log::new(), fired.clone());
    let mut note = slow.adder();
    let source = Chain::pull::<u64, _>(move |out| {
        pulls += 1;
        if pulls > 100_000 {
            clock.advance(1);
            note(());
        }
        if pulls > 120_000 { out.end_input() } else { Ok(()) }
    });
    let ticker = Probe::new("a", &Log::new()).on("open", move |_, out| {
        let (slow, mut report) = (slow.clone(), report.adder());
        let timer = corepost::mailbox::Timer::after(std::time::Duration::from_millis(10));
        out.schedule(timer, move |_: &mut Probe, _| report(slow.take().len())).map(drop)
    });
    source.then(ticker).mailbox(mailbox).build().unwrap().run().unwrap();
    assert!(fired.next(1)[0] <= 10 + 512);
}
