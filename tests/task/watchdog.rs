//! What a watchdog finds, and what a task's handle says of the task.

use corepost::mailbox::{Context, Timer, Work};
use corepost::task::{Stall, Watchdog};

use super::*;
use crate::readings::value;

const LIMIT: Duration = Duration::from_millis(4);

fn watchdog() -> (Watchdog, Receiver<Stall>) {
    let (tell, stalls) = channel();
    (Watchdog::start(LIMIT, move |stall| tell.send(stall.clone()).unwrap_or(())).unwrap(), stalls)
}

/// On a busy machine any work can stall, so this skips to the one that is wanted.
#[track_caller]
fn next(stalls: &Receiver<Stall>, is_wanted: impl Fn(&Stall) -> bool) -> Stall {
    std::iter::from_fn(|| stalls.recv_timeout(PATIENCE).ok()).find(is_wanted).unwrap()
}

/// The state of a mailbox whose work is stuck until it is sent something.
type Gate = Receiver<()>;

fn stuck(gate: &mut Gate, _: &mut Context<Gate>) {
    gate.recv().unwrap_or(());
}

fn serve(mailbox: Unowned<Gate>, watchdog: &Watchdog) -> (Task, Sender<()>) {
    let (open, gate) = channel();
    let options = TaskOptions::named("book").watchdog(watchdog);
    (Task::spawn(options, MailboxTask::new(mailbox, gate)).unwrap(), open)
}

#[test]
fn a_stuck_mail_is_named_and_reported_again_at_twice_the_age() {
    let ((watchdog, stalls), mailbox) = (watchdog(), mailbox());
    mailbox.sender().with_class(2).unwrap().post(stuck).unwrap();
    let (task, _open) = serve(mailbox, &watchdog);
    drop(watchdog);

    let [first, second] = [(); 2].map(|()| next(&stalls, |it| it.work == Some(Work::Mail)));
    assert!(first.task == task && first.age >= LIMIT && second.age >= 2 * first.age);
    assert_eq!((first.work, first.class, first.floor), (Some(Work::Mail), Some(2), None));
    let text = format!(
        "task \"book\" has been stuck for {:.1?} in a mail of class 2: task::watchdog::stuck",
        first.age
    );
    assert_eq!(first.to_string(), text);
    task.cancel();
}

#[test]
fn each_kind_of_work_is_told_apart() {
    let ((watchdog, stalls), mailbox) = (watchdog(), mailbox());
    let sender = mailbox.sender();
    let (task, open) = serve(mailbox, &watchdog);
    let expect = |work, class| {
        let stall = next(&stalls, |it| it.work == Some(work));
        assert_eq!((stall.class, stall.type_name), (class, None));
        open.send(()).unwrap();
    };
    sender.feed(1, |gate, cx, _: &[u8]| stuck(gate, cx)).unwrap().push(0).unwrap();
    expect(Work::Feed, Some(1));
    sender.post(|_, cx| cx.signal(0, stuck).raise()).unwrap();
    expect(Work::Signal, None);
    sender.post(|_, cx| cx.schedule(Timer::after(Duration::ZERO), stuck).map(drop)).unwrap();
    expect(Work::Timer, None);
    sender.post(|_, cx| cx.on_idle(stuck)).unwrap();
    expect(Work::Callback, None);
    task.cancel();
}

#[test]
fn a_mail_is_not_stuck_while_it_yields_and_is_named_again_afterwards() {
    fn yielder(gate: &mut Gate, cx: &mut Context<Gate>) -> corepost::Result<()> {
        cx.yield_now(gate, 0).map(|()| stuck(gate, cx))
    }
    let ((watchdog, stalls), waiting, clock) = (watchdog(), mailbox(), mailbox());
    let is_yielder = |it: &Stall| it.type_name.is_some_and(|name| name.ends_with("yielder"));
    let sender = waiting.sender();
    sender.post(yielder).unwrap();
    let (task, _open) = serve(waiting, &watchdog);
    // Only a wait counts as idle once the mail has begun.
    let read = |name| value(&sender.control().metrics(), name, &[]);
    while sender.control().stats().classes()[1].run == 0 {}
    let before = read("task_idle_seconds_total");
    while read("task_idle_seconds_total") < before + 0.001 {}

    // A second task shows that the watchdog has been looking for much longer than its limit.
    clock.sender().post(stuck).unwrap();
    let (clock, _open) = serve(clock, &watchdog);
    let first = next(&stalls, |it| it.task == clock);
    let later = next(&stalls, |it| it.task == task || it.age >= 4 * first.age);
    assert!(later.task == clock, "{later}");
    sender.post(|_, _| ()).unwrap();
    assert!(next(&stalls, is_yielder).task == task);
    [task, clock].iter().for_each(Task::cancel);
}

#[test]
fn a_task_that_ignores_cancel_is_reported_with_or_without_a_mailbox() {
    let ((watchdog, stalls), (_release, stubborn)) = (watchdog(), stubborn());
    let bare = Task::spawn(TaskOptions::named("bare").watchdog(&watchdog), stubborn).unwrap();
    bare.cancel();
    let stall = next(&stalls, |_| true);
    assert!(
        stall.task == bare && stall.ignores_cancel && stall.age >= LIMIT && stall.work.is_none()
    );

    let mailbox = mailbox();
    let _reply = mailbox.sender().ask(stuck, PATIENCE).unwrap();
    let (task, _open) = serve(mailbox, &watchdog);
    next(&stalls, |it| it.work == Some(Work::Mail)).task.cancel();
    let stall = next(&stalls, |it| it.task == task && it.ignores_cancel);
    assert_eq!(stall.type_name, Some("task::watchdog::stuck"));
    assert!(stall.to_string().contains("has ignored cancel for"), "{stall}");
}

#[test]
fn a_callback_that_fails_fails_the_stuck_task_and_join_names_that() {
    let watchdog = Watchdog::start(LIMIT, |_| Err(Error::failed("too slow"))).unwrap();
    let mailbox = mailbox();
    mailbox.sender().post(stuck).unwrap();
    let (task, open) = serve(mailbox, &watchdog);
    while task.state() != TaskState::Failed {
        std::thread::yield_now();
    }
    drop(open);
    let error = join_error(&task);
    assert_eq!(error.to_string(), "failed: too slow, in task \"book\"");
    assert_eq!(error.cause().unwrap().to_string(), "too slow");
}

#[test]
fn its_thread_ends_with_a_stop_or_after_its_last_handle_and_task() {
    use std::sync::mpsc::RecvTimeoutError::Disconnected;
    assert_error(Watchdog::start(LIMIT / 8, |_| ()), ErrorKind::InvalidArgument, "at least 1ms");
    let (stopped, stalls) = watchdog();
    stopped.stop();
    assert_eq!(stalls.recv_timeout(Duration::ZERO).unwrap_err(), Disconnected);

    let (dropped, stalls) = watchdog();
    let (task, _open) = serve(mailbox(), &dropped);
    drop(dropped);
    task.stop();
    assert_eq!(stalls.recv_timeout(PATIENCE).unwrap_err(), Disconnected);
}

#[test]
fn a_task_s_metrics_carry_its_name_and_stay_after_its_end() {
    let mailbox = mailbox::<()>();
    (0..3).for_each(|_| mailbox.sender().post(|_, _| ()).unwrap());
    let task = Task::spawn(TaskOptions::named("book"), MailboxTask::new(mailbox, ())).unwrap();
    task.stop();
    task.join(PATIENCE).unwrap();
    let labels = [("task", "book"), ("class", "1")];
    assert_eq!(value(&task.metrics(), "queue_mails_total", &labels), 3.0);
}
