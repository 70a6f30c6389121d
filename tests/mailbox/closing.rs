//! Quiesce, drain, shutdown and close: every mail is refused, run or released, once.

use std::sync::mpsc;
use std::thread;

use corepost::mailbox::*;
use corepost::{Error, ErrorKind};

use crate::support::*;

#[test]
fn a_quiesced_mailbox_refuses_posts_and_runs_what_it_has() {
    let mut mailbox = mailbox(&[4]);
    let sender = mailbox.sender();
    sender.post(note(1)).unwrap();
    assert_eq!(sender.control().lifecycle(), Lifecycle::Open);
    sender.control().quiesce();
    assert_eq!(sender.control().lifecycle(), Lifecycle::Quiesced);
    assert_eq!(sender.post(note(2)).unwrap_err().kind, ErrorKind::Closed);
    let mut log = Log::new();
    assert_eq!(mailbox.run(&mut log).unwrap(), Exit::Drained);
    assert_eq!((log, sender.control().lifecycle()), (vec![1], Lifecycle::Closed));
}

#[test]
fn dropping_the_mailbox_releases_mail_timers_and_signals_while_senders_live() {
    let (mut mailbox, drops) = (mailbox(&[4]), Drops::default());
    let holding = || {
        let token = drops.token();
        move |_: &mut Log, _: &mut Context<Log>| _ = &token
    };
    let sender = mailbox.sender();
    sender.post(holding()).unwrap();
    mailbox.schedule(Timer::after(FOREVER), holding()).unwrap();
    let signal = mailbox.signal(0, holding());
    drop(mailbox);
    assert_eq!(drops.count(), 3);
    signal.raise();
    assert_eq!(sender.post(note(0)).unwrap_err().kind, ErrorKind::Closed);
}

#[test]
fn close_does_not_wait_for_a_reservation_and_its_commit_is_refused() {
    let mut mailbox = mailbox(&[4]);
    let sender = mailbox.sender();
    let mut late = sender.reserve(1, NOW).unwrap();
    let abandoned = sender.reserve::<Note>(0, NOW).unwrap();
    sender.post(note(1)).unwrap();
    let mut log = Log::new();
    mailbox.shutdown(&mut log).unwrap();
    drop((mailbox, abandoned));
    late[0] = 9;
    let refused = late.commit(Note(2)).unwrap_err();
    assert_eq!((log, refused.kind), (vec![1], ErrorKind::Closed));
    assert_eq!(refused.value, (Note(2), &mut [9][..]));
}

#[test]
fn a_close_in_mid_batch_hands_back_the_rest_in_order() {
    let mut mailbox = mailbox(&[16]);
    let (sender, mut log) = (mailbox.sender(), Log::new());
    let mails = (0..5)
        .inspect(|&id| {
            if id == 2 {
                mailbox.shutdown(&mut log).unwrap()
            }
        })
        .map(note);
    let refused = sender.post_batch(mails, NOW).unwrap_err();
    assert_eq!((log, refused.kind), (vec![0, 1], ErrorKind::Closed));
    let mut other = self::mailbox(&[16]);
    other.sender().post_batch(refused.value, NOW).unwrap();
    assert_eq!(run_waiting(&mut other), [2, 3, 4]);
}

#[test]
fn destructors_may_panic_and_post() {
    struct Hostile(Sender<Log>, #[expect(dead_code)] Token);
    impl Drop for Hostile {
        fn drop(&mut self) {
            assert_eq!(self.0.post(note(0)).unwrap_err().kind, ErrorKind::Closed);
            boom();
        }
    }
    let (mut mailbox, drops) = (mailbox(&[4]), Drops::default());
    for _ in 0..3 {
        let hostile = Hostile(mailbox.sender(), drops.token());
        mailbox.sender().post(move |_, _| drop(hostile)).unwrap();
    }
    assert_eq!(mailbox.close().unwrap_err().to_string(), "panicked: boom");
    assert_eq!(drops.count(), 3);
    mailbox.close().unwrap();
}

#[test]
fn a_mail_that_closes_wakes_blocked_producers() {
    let mut mailbox = mailbox(&[1, 1]);
    let normal = mailbox.sender();
    normal.post(note(1)).unwrap();
    sender(&mailbox, URGENT).post(|_, cx| cx.close()).unwrap();
    thread::scope(|scope| {
        let blocked = [(); 3].map(|()| scope.spawn(|| normal.post(note(2)).unwrap_err().kind));
        assert_eq!(run_waiting(&mut mailbox), []);
        assert_eq!(blocked.map(|t| t.join().unwrap()), [ErrorKind::Closed; 3]);
    });
}

#[test]
fn a_failed_mail_leaves_the_mailbox_open() {
    let (mut mailbox, mut log) = (mailbox(&[3]), Log::new());
    let sender = mailbox.sender();
    sender.post(|_, _| Err(Error::failed("no"))).unwrap();
    sender.post(|_, _| boom()).unwrap();
    sender.post(note(1)).unwrap();
    assert_eq!(mailbox.run(&mut log).unwrap_err().to_string(), "failed: no");
    assert_eq!(mailbox.run(&mut log).unwrap_err().kind(), ErrorKind::Panicked);
    sender.post_batch((2..4).map(note), NOW).unwrap();
    assert_eq!(run_waiting(&mut mailbox), [1, 2, 3]);
}

#[test]
fn drain_runs_only_what_was_queued_and_hides_it_from_yields() {
    let (mut mailbox, mut log) = (mailbox(&[4, 4]), Log::new());
    let urgent = sender(&mailbox, URGENT);
    let first = move |log: &mut Log, cx: &mut Context<Log>| {
        assert!(!cx.try_yield(log, 0).unwrap());
        urgent.post(note(2)).unwrap();
    };
    mailbox.sender().post(first).unwrap();
    mailbox.sender().post(note(1)).unwrap();
    mailbox.drain(&mut log).unwrap();
    assert_eq!((log, run_waiting(&mut mailbox)), (vec![1], vec![2]));
}

#[test]
fn a_graceful_stop_runs_every_post_that_succeeded() {
    for idle in [Idle::Sleep, Idle::default()] {
        let mut mailbox = Mailbox::<Log>::new(&options(&[3]).idle(idle)).unwrap();
        let (sender, mut log) = (mailbox.sender(), Log::new());
        let post_until_closed = |producer: u32| {
            let sender = &sender;
            let stop_at = |log: &mut Log, cx: &mut Context<Log>| {
                if log.len() == 2000 {
                    cx.quiesce()
                }
            };
            let post = move |n: u32| {
                sender.post(move |log, cx| {
                    log.push(n * 4 + producer);
                    stop_at(log, cx);
                })
            };
            move || (0..).take_while(|&n| post(n).is_ok()).count() as u32
        };
        let accepted = thread::scope(|scope| {
            let producers = [0, 1, 2, 3].map(|producer| scope.spawn(post_until_closed(producer)));
            assert_eq!(mailbox.run(&mut log).unwrap(), Exit::Drained);
            producers.map(|thread| thread.join().unwrap())
        });
        for (producer, count) in (0..).zip(accepted) {
            assert!(log.iter().filter(|&id| id % 4 == producer).map(|id| id / 4).eq(0..count));
        }
    }
}

#[test]
fn a_batch_that_panics_after_a_close_drops_what_came_too_late() {
    let (mut mailbox, drops) = (mailbox(&[16]), Drops::default());
    let sender = mailbox.sender();
    let mails = (0..4).map(|index| {
        match index {
            1 => mailbox.close().unwrap(),
            3 => boom(),
            _ => {}
        }
        let token = drops.token();
        move |_: &mut Log, _: &mut Context<Log>| drop(token)
    });
    let panic = Error::catch(|| Ok(sender.post_batch(mails, NOW))).unwrap_err();
    assert_eq!((panic.kind(), drops.count()), (ErrorKind::Panicked, 3));
}

#[test]
fn a_destructor_cannot_wait_for_the_unowned_mailbox_that_releases_it() {
    struct Flushing(Control, mpsc::Sender<ErrorKind>);
    impl Drop for Flushing {
        fn drop(&mut self) {
            self.1.send(self.0.flush(NOW).unwrap_err().kind()).unwrap();
        }
    }
    let (mailbox, (tell, told)) = (Unowned::<Log>::new(&options(&[1])).unwrap(), mpsc::channel());
    let flushing = Flushing(mailbox.control().clone(), tell);
    mailbox.sender().post(move |_, _| drop(flushing)).unwrap();
    drop(mailbox);
    assert_eq!(told.recv(), Ok(ErrorKind::WrongThread));
}

#[test]
fn a_graceful_stop_runs_every_raised_signal_even_if_one_pauses() {
    let (mut mailbox, mut log) = (mailbox(&[1]), Log::new());
    mailbox.signal(0, |_, cx| cx.pause()).raise();
    mailbox.signal(0, note(1)).raise();
    mailbox.shutdown(&mut log).unwrap();
    assert_eq!(log, [1]);
}

#[test]
fn a_task_whose_mailbox_is_closed_during_its_stop_does_not_fail() {
    use corepost::task::{MailboxTask, Task, TaskOptions};
    let mailbox = Unowned::<Log>::new(&options(&[2])).unwrap();
    mailbox.sender().post(|_, cx| cx.finish()).unwrap();
    mailbox.sender().post(|_, cx| cx.close()).unwrap();
    let task = Task::spawn(TaskOptions::default(), MailboxTask::new(mailbox, Log::new())).unwrap();
    task.join(FOREVER).unwrap();
}
