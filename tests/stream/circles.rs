//! Circles of waits that run through full channels and inlets.

use std::time::Duration;

use corepost::ErrorKind;
use corepost::mailbox::{Mailbox, MailboxOptions};
use corepost::stream::*;
use corepost::task::{MailboxTask, Task, TaskOptions};

use crate::support::*;

/// Submits `head`, so many relays and `tail` in a row, with narrow channels.
fn in_a_row(head: StreamTask, relays: usize, tail: Probe) -> Job {
    let mut job = JobBuilder::new(&narrow()).unwrap();
    let mut last = job.chain("head", vec![head]).unwrap();
    let relay = |at| (format!("relay{at}"), Chain::input::<u64>().build_with_outputs().unwrap());
    for (name, task) in (0..relays).map(relay).chain([("tail".into(), reader(tail))]) {
        let next = job.chain(&name, vec![task]).unwrap();
        job.connect(std::mem::replace(&mut last, next), next, Edge::Forward).unwrap();
    }
    submit(job)
}

/// A source whose first record emits more than the channels hold.
fn burst() -> StreamTask {
    let emit = |_: &mut Probe, out: &mut Output<u64>| (0..1000).try_for_each(|n| out.emit(n));
    let probe = Probe::new("burst", &Log::new()).on("0", emit);
    Chain::iter([0]).operator("burst", probe).build_with_outputs().unwrap()
}

#[track_caller]
fn assert_deadlock(job: &Job, relays: usize) {
    let error = job.join(PATIENCE).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Deadlock, "{error}");
    let text = error.to_string();
    let circle = text.split_once("would wait for").expect("it names the circle").1;
    let circle = circle.split(", in ").next().unwrap();
    let count = |name| circle.matches(name).count();
    assert_eq!([count("head"), count("relay"), count("tail")], [1, relays, 1], "{text}");
}

#[test]
fn a_call_to_a_task_that_waits_in_emit_for_the_caller_is_a_deadlock() {
    for relays in 0..3 {
        let mut head = burst();
        let sender = head.operator::<Probe>("burst").unwrap();
        let tail = Probe::new("tail", &Log::new())
            .on("0", move |_, _| sender.call(|_, _| (), Duration::MAX));
        assert_deadlock(&in_a_row(head, relays, tail), relays);
    }
}

#[test]
fn a_push_to_the_full_inlet_of_a_task_that_the_pusher_holds_up_is_a_deadlock() {
    for relays in 0..3 {
        let (inlet, head) = inlet("in");
        inlet.push(0).unwrap();
        let tail = Probe::new("tail", &Log::new())
            .on("0", move |_, _| (1..).try_for_each(|n| Ok(inlet.push(n)?)));
        assert_deadlock(&in_a_row(head.build_with_outputs().unwrap(), relays, tail), relays);
    }
}

#[test]
fn a_push_that_began_to_wait_before_its_task_started_can_close_a_circle() {
    let (full, (inlet, chain)) = (Log::new(), inlet("in"));
    let mailbox = Mailbox::<()>::new(&MailboxOptions::default()).unwrap().disown();
    let (sender, mut is_full) = (mailbox.sender(), full.adder());
    let push = move |_: &mut (), _: &mut _| {
        while inlet.try_push(0).is_ok() {}
        is_full(());
        inlet.push(0).map_err(corepost::Error::from)
    };
    sender.post(push).unwrap();
    let pusher = Task::spawn(TaskOptions::named("pusher"), MailboxTask::new(mailbox, ())).unwrap();
    full.next(1);
    let calls =
        Probe::new("a", &Log::new()).on("open", move |_, _| sender.call(|_, _| (), Duration::MAX));
    let task = spawn(chain.operator("a", calls).build().unwrap());
    let kinds = [&task, &pusher].map(|it| it.join(PATIENCE).unwrap_err().kind());
    assert!(kinds.contains(&ErrorKind::Deadlock), "{kinds:?}");
}

#[test]
fn a_call_to_a_task_that_is_only_held_up_is_no_deadlock() {
    let log = Log::new();
    let head = Chain::iter(0..500_u64).operator("a", Probe::new("a", &log));
    let mut head = head.build_with_outputs().unwrap();
    let (sender, ended) = (head.operator::<Probe>("a").unwrap(), log.clone());
    let tail = Chain::input::<u64>().sink(move |n| match sender.call(|_, _| (), Duration::MAX) {
        Err(error) if error.kind() != ErrorKind::Closed => ended.add(format!("{n}: {error}")),
        _ => {}
    });
    submit(pair(&narrow(), vec![head], Edge::Forward, vec![tail.build().unwrap()]))
        .join(PATIENCE)
        .unwrap();
    assert!(log.take().iter().all(|entry| entry.starts_with("a.")));
}

#[test]
fn a_circle_that_has_a_deadline_is_no_deadlock() {
    for relays in 0..2 {
        let mut head = burst();
        let sender = head.operator::<Probe>("burst").unwrap();
        let tail = Probe::new("tail", &Log::new()).on("0", move |_, _| {
            assert_error(
                sender.call(|_, _| (), Duration::from_millis(200)),
                ErrorKind::TimedOut,
                "",
            );
            Ok(())
        });
        in_a_row(head, relays, tail).join(PATIENCE).unwrap();
    }
}

/// The tail has always made room before it waits, though the others may not have used that yet.
#[test]
fn a_loop_that_always_has_room_is_no_deadlock() {
    let mut options = InletOptions::default();
    options.capacity = 1;
    let (inlet, head) = Chain::inlet::<u64>("in", &options).unwrap();
    let back = inlet.clone();
    let tail = Chain::input::<u64>().process::<u64, _>(move |n, _| match n {
        0 => (0..3).try_for_each(|_| Ok(back.push(1)?)),
        500 => {
            back.end();
            Ok(())
        }
        n => back.push(n + 1).or_else(|refused| match refused.kind {
            ErrorKind::Closed => Ok(()),
            _ => Err(refused.into()),
        }),
    });
    let mut options = narrow();
    options.channels.buffer_size = 1;
    let head = vec![head.build_with_outputs().unwrap()];
    let job = submit(pair(&options, head, Edge::Forward, vec![tail.build().unwrap()]));
    inlet.push(0).unwrap();
    job.join(PATIENCE).unwrap();
}
