//! The hooks at the end of a batch and before the loop idles.

use std::sync::mpsc;

use corepost::mailbox::*;
use corepost::task::{MailboxTask, Task, TaskOptions};
use corepost::{Error, ErrorKind};

use crate::support::*;

const END: u32 = 100;
const IDLE: u32 = 200;

fn with_hooks(options: MailboxOptions) -> Mailbox<Log> {
    let mut mailbox = Mailbox::<Log>::new(&options).unwrap();
    mailbox.on_batch_end(note(END)).unwrap();
    mailbox.on_idle(note(IDLE)).unwrap();
    mailbox
}

/// A mailbox with both hooks, in which mails 1 and 2 wait.
fn two_mails() -> Mailbox<Log> {
    let mailbox = with_hooks(options(&[4]));
    (1..=2).for_each(|id| mailbox.sender().post(note(id)).unwrap());
    mailbox
}

#[test]
fn each_hook_runs_once_after_work_and_not_again_without_more() {
    let mut mailbox = two_mails();
    assert_eq!(run_waiting(&mut mailbox), [1, 2, END, IDLE]);
    mailbox.control().wake();
    assert_eq!(run_waiting(&mut mailbox), []);
}

#[test]
fn a_signal_a_timer_and_a_feed_each_make_a_batch() {
    let mut mailbox = with_hooks(options(&[1]));
    assert_eq!(run_waiting(&mut mailbox), [IDLE]);
    mailbox.signal(0, note(1)).raise();
    assert_eq!(run_waiting(&mut mailbox), [1, END, IDLE]);
    mailbox.schedule(Timer::after(NOW), note(2)).unwrap();
    assert_eq!(run_waiting(&mut mailbox), [2, END, IDLE]);
    let mut feed = mailbox.sender().feed(1, |log, _, values: &[u32]| log.extend(values)).unwrap();
    feed.push(3).unwrap();
    assert_eq!(run_waiting(&mut mailbox), [3, END, IDLE]);
}

#[test]
fn a_run_calls_both_before_it_waits_and_runs_the_mail_that_they_post() {
    let (mut mailbox, mut log) = (two_mails(), Log::new());
    let idle = |log: &mut Log, cx: &mut Context<Log>| {
        log.push(IDLE);
        if log.contains(&3) { cx.finish() } else { cx.sender().post(note(3)).unwrap() }
    };
    mailbox.on_idle(idle).unwrap();
    mailbox.run(&mut log).unwrap();
    assert_eq!(log, [1, 2, END, IDLE, 3, END, IDLE]);
}

#[test]
fn steps_of_one_item_report_idle_only_after_both() {
    for priority in [Priority::default(), Priority::Strict] {
        let (mut mailbox, mut log) = (with_hooks(options(&[4]).priority(priority)), Log::new());
        (1..=2).for_each(|id| mailbox.sender().post(note(id)).unwrap());
        assert!((0..9).any(|_| mailbox.step(&mut log, Budget::count(1)).unwrap() != Step::More));
        assert_eq!(log, [1, 2, END, IDLE]);
    }
}

#[test]
fn a_flood_still_has_its_batches_ended_and_never_idles() {
    fn again(log: &mut Log, cx: &mut Context<Log>) {
        log.push(1);
        cx.sender().post(again).unwrap();
    }
    for priority in [Priority::Fair(4), Priority::Strict] {
        let (mut mailbox, mut log) = (with_hooks(options(&[4]).priority(priority)), Log::new());
        mailbox.sender().post(again).unwrap();
        assert_eq!(mailbox.step(&mut log, Budget::count(40)).unwrap(), Step::More);
        assert!(log.split(|&id| id == END).all(|batch| batch.len() <= 4), "{log:?}");
        assert!(!log.contains(&IDLE));
    }
}

#[test]
fn the_batch_ends_before_the_default_action_and_the_loop_idles_once_that_is_suspended() {
    let (mut mailbox, mut log) = (two_mails(), Log::new());
    let action = |log: &mut Log, cx: &mut Context<Log>| {
        if log.ends_with(&[0]) {
            cx.suspend();
        }
        log.push(0);
    };
    assert_ne!(mailbox.step_with(&mut log, Budget::UNLIMITED, action).unwrap(), Step::More);
    assert_eq!(log, [1, 2, END, 0, 0, IDLE]);
}

#[test]
fn a_drain_a_shutdown_and_a_quiesce_end_their_last_batch() {
    let endings: [fn(&mut Mailbox<Log>, &mut Log); 3] = [
        |mailbox, log| mailbox.drain(log).unwrap(),
        |mailbox, log| mailbox.shutdown(log).unwrap(),
        |mailbox, log| {
            mailbox.quiesce();
            assert_eq!(mailbox.run(log).unwrap(), Exit::Drained);
        },
    ];
    for end in endings {
        let mut log = Log::new();
        end(&mut two_mails(), &mut log);
        assert_eq!(log, [1, 2, END]);
    }
}

#[test]
fn neither_runs_in_a_yield_or_after_a_close() {
    let (mut mailbox, mut log) = (two_mails(), Log::new());
    while mailbox.try_yield(&mut log, 0).unwrap() {}
    mailbox.sender().post(|_, cx| cx.close()).unwrap();
    assert_eq!(mailbox.run(&mut log).unwrap(), Exit::Closed);
    assert_eq!(log, [1, 2]);
    assert_eq!(mailbox.on_idle(note(0)).unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn a_hook_is_dropped_when_it_is_replaced_even_by_itself_and_at_the_close() {
    let (mut mailbox, drops) = (two_mails(), Drops::default());
    let [replaced, replacing, last] = [(); 3].map(|()| drops.token());
    mailbox.on_batch_end(move |_, _| _ = &replaced).unwrap();
    mailbox.on_batch_end(move |_, cx| (&replacing, cx.on_batch_end(note(7))).1).unwrap();
    mailbox.on_idle(move |_, _| _ = &last).unwrap();
    assert_eq!((run_waiting(&mut mailbox), drops.count()), (vec![1, 2], 2));
    mailbox.sender().post(note(3)).unwrap();
    assert_eq!(run_waiting(&mut mailbox), [3, 7]);
    mailbox.close().unwrap();
    assert_eq!(drops.count(), 3);
}

#[test]
fn a_hook_that_fails_or_panics_is_reported_and_kept() {
    let (mut mailbox, mut log) = (mailbox(&[1]), Log::new());
    mailbox.on_batch_end(|_, _| Err(Error::failed("no commit"))).unwrap();
    mailbox.on_idle(|_, _| boom()).unwrap();
    for id in 0..2 {
        mailbox.sender().post(note(id)).unwrap();
        for kind in [ErrorKind::Failed, ErrorKind::Panicked] {
            assert_eq!(mailbox.step(&mut log, Budget::UNLIMITED).unwrap_err().kind(), kind);
        }
    }
    assert_eq!((log, run_waiting(&mut mailbox)), (vec![0, 1], vec![]));
}

#[test]
fn group_commit_loses_nothing_at_a_stop() {
    for has_action in [false, true] {
        let (mut mailbox, (commit, committed)) = (mailbox(&[8]), mpsc::channel());
        mailbox.on_batch_end(move |rows, _| commit.send(std::mem::take(rows)).unwrap()).unwrap();
        let (sender, mut writer) =
            (mailbox.sender(), MailboxTask::new(mailbox.disown(), Log::new()));
        if has_action {
            writer = writer.with_action(|_, _| Ok(()));
        }
        let task = Task::spawn(TaskOptions::named("writer"), writer).unwrap();
        let stopper = task.clone();
        (0..300).for_each(|row| sender.post(note(row)).unwrap());
        // The last rows are accepted, and can only run after the stop.
        let last = move |_: &mut Log, cx: &mut Context<Log>| {
            (300..305).for_each(|row| cx.sender().post(note(row)).unwrap());
            stopper.stop();
        };
        sender.flush(FOREVER).unwrap();
        sender.post(last).unwrap();
        task.join(FOREVER).unwrap();
        assert!(committed.iter().flatten().eq(0..305));
    }
}
