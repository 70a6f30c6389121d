//! Awaiting room and flushes.

use std::sync::{Arc, mpsc};
use std::thread;

use corepost::ErrorKind;
use corepost::mailbox::*;

use crate::support::*;

/// A mailbox whose only room is taken by mail 0.
fn full() -> (Mailbox<Log>, Sender<Log>) {
    let mailbox = mailbox(&[1]);
    let sender = mailbox.sender();
    sender.post(note(0)).unwrap();
    (mailbox, sender)
}

fn log_values(log: &mut Log, _: &mut Context<Log>, values: &[u32]) {
    log.extend(values);
}

fn full_feed(sender: &Sender<Log>) -> Feed<u32> {
    let mut feed = sender.feed(1, log_values).unwrap();
    feed.push(100).unwrap();
    feed
}

#[test]
fn a_post_is_woken_by_room_and_a_flush_by_the_mail_before_it() {
    let (mut mailbox, sender) = full();
    let post = Polled::waiting(sender.post_async(note(1)));
    let flushes = [(); 40].map(|()| Polled::waiting(sender.control().flush_async()));
    assert_eq!(post.wakes.count() + flushes[0].wakes.count(), 0);
    assert_eq!(run_waiting(&mut mailbox), [0]);
    post.output().unwrap();
    flushes.into_iter().for_each(|flush| flush.output().unwrap());
    assert_eq!(run_waiting(&mut mailbox), [1]);
}

#[test]
fn a_feed_has_room_only_when_all_that_was_asked_for_is_free() {
    let (mut mailbox, mut log) = (mailbox(&[1]), Log::new());
    let lengths = |log: &mut Log, _: &mut Context<Log>, records: Records<'_>| {
        log.extend(records.into_iter().map(|record| record.len() as u32));
    };
    let mut values = mailbox.sender().feed(3, log_values).unwrap();
    let mut records = mailbox.sender().byte_feed(64, lengths).unwrap();
    values.push(1).unwrap();
    records.push(&[0; 40]).unwrap();
    block_on(values.room(2)).unwrap();
    assert_eq!(block_on(values.room(4)).unwrap_err().kind(), ErrorKind::TooLarge);
    assert_eq!(block_on(records.push_async(&[0; 64])).unwrap_err().kind(), ErrorKind::TooLarge);
    let (room, push) =
        (Polled::waiting(values.room(3)), Polled::waiting(records.push_async(&[0; 50])));
    log.extend(run_waiting(&mut mailbox));
    room.output().unwrap();
    push.output().unwrap();
    log.extend(run_waiting(&mut mailbox));
    log.sort_unstable();
    assert_eq!(log, [1, 40, 50]);
}

#[test]
fn a_close_wakes_every_future_and_hands_back_what_was_not_accepted() {
    let (mut mailbox, sender) = full();
    let mut feed = full_feed(&sender);
    let (post, push) =
        (Polled::waiting(sender.post_async(note(1))), Polled::waiting(feed.push_async(2)));
    let others = [Polled::waiting(sender.room()), Polled::waiting(sender.control().flush_async())];
    mailbox.close().unwrap();
    let (mut post, push) = (post.output().unwrap_err(), push.output().unwrap_err());
    let mut log = vec![push.value];
    (post.value)(&mut log, &mut mailbox);
    assert_eq!((post.kind, push.kind, log), (ErrorKind::Closed, ErrorKind::Closed, vec![2, 1]));
    assert_eq!(others.map(|it| it.output().unwrap_err().kind()), [ErrorKind::Closed; 2]);
}

#[test]
fn futures_that_are_dropped_in_line_leave_no_mail_waker_or_wake_up_behind() {
    let ((mut mailbox, sender), drops) = (full(), Drops::default());
    let (mut feed, token) = (full_feed(&sender), drops.token());
    let post = Polled::waiting(sender.post_async(|_, _| drop(token)));
    let next = Polled::waiting(sender.post_async(note(1)));
    let dropped = [
        post.abandon(),
        Polled::waiting(sender.room()).abandon(),
        Polled::waiting(sender.call_async(note(2))).abandon(),
        Polled::waiting(sender.control().flush_async()).abandon(),
        Polled::waiting(feed.push_async(3)).abandon(),
    ];
    assert_eq!((drops.count(), dropped.each_ref().map(Arc::strong_count)), (1, [1; 5]));
    assert_eq!(run_waiting(&mut mailbox).len(), 2);
    next.output().unwrap();
    assert_eq!(run_waiting(&mut mailbox), [1]);
    assert_eq!(dropped.map(|wakes| wakes.count()), [0; 5]);
}

#[test]
fn a_future_that_is_dropped_after_its_call_leaves_the_room_to_the_next() {
    let (mut mailbox, sender) = full();
    let first = Polled::waiting(sender.post_async(note(1)));
    let next = Polled::waiting(sender.post_async(note(2)));
    run_waiting(&mut mailbox);
    assert_eq!(first.abandon().count(), 1);
    let task = serve("server", mailbox);
    while next.wakes.count() == 0 {
        thread::park();
    }
    next.output().unwrap();
    assert_eq!(sender.call(|log, _| log.clone(), FOREVER).unwrap(), [2]);
    stop(&task);
}

#[test]
fn a_future_whose_room_was_taken_keeps_its_place_in_front() {
    let (mut mailbox, sender) = full();
    let mut first = Polled::waiting(sender.post_async(note(1)));
    run_waiting(&mut mailbox);
    sender.try_post(note(2)).unwrap();
    let _second = Polled::waiting(sender.post_async(note(3)));
    assert!(first.poll().is_pending());
    assert_eq!(run_waiting(&mut mailbox), [2]);
    assert_eq!(first.wakes.count(), 2);
    first.output().unwrap();
}

#[test]
fn thousands_of_futures_are_served_in_order_of_arrival() {
    const WAITERS: u32 = 2000;
    let ((mut server, sender), mut asker, mut log) = (full(), mailbox(&[1]), Log::new());
    for id in 1..=WAITERS {
        let sender = sender.clone();
        asker.spawn(async move |_| sender.post_async(note(id)).await.unwrap()).unwrap();
    }
    for _ in 0..=WAITERS {
        run_waiting(&mut asker);
        let _ = server.step(&mut log, Budget::UNLIMITED).unwrap();
    }
    assert!(log.into_iter().eq(0..=WAITERS));
}

#[test]
fn two_tasks_that_flood_each_other_with_mail_and_feeds_both_finish() {
    const EACH: u32 = 500;
    let (mut mailboxes, (report, reports)) = ([mailbox(&[1]), mailbox(&[1])], mpsc::channel());
    let senders = mailboxes.each_ref().map(|mailbox| mailbox.sender());
    for (mailbox, peer) in mailboxes.iter_mut().zip(senders.into_iter().rev()) {
        let (mut feed, report) = (peer.feed(2, log_values).unwrap(), report.clone());
        let flood = async move |_| {
            for n in 0..EACH {
                peer.post_async(note(n)).await?;
                feed.push_async(EACH + n).await?;
            }
            peer.control().flush_async().await?;
            peer.call_async(|log, _| log.clone()).await.map(|log| report.send(log).unwrap())
        };
        mailbox.spawn(flood).unwrap();
    }
    let tasks = mailboxes.map(|mailbox| serve("peer", mailbox));
    for _ in &tasks {
        let (mails, values): (Log, Log) = reports.recv().unwrap().iter().partition(|&&n| n < EACH);
        assert!(mails.into_iter().chain(values).eq(0..2 * EACH));
    }
    tasks.iter().for_each(stop);
}
