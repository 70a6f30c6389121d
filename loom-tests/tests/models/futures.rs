//! Wakers: of replies, of room, of flushes and of feeds.

use std::task::Poll;
use std::time::Duration;

use corepost::mailbox::{Context, Exit};
use corepost_loom_tests::{Letter, Model, Secret, block_on, poll_once, reached, spawn};

use crate::{open, owner, receive, take, verdict};

fn as_mail(letter: Letter) -> impl FnOnce(&mut (), &mut Context<()>) {
    move |_, _| letter.open()
}

/// The answer may come while the first waker is being replaced.
#[test]
fn a_reply_wakes_the_last_waker_that_it_was_given() {
    Model::exhaustive().reaching(["at once", "later"]).check(|| {
        let ((mailbox, _), (written, read)) = (open([1]), Secret::pair());
        let (promise, mut reply) = mailbox.sender().promise().unwrap();
        let answerer = spawn((), move |()| {
            written.set(1);
            promise.answer(Ok(()));
        });
        let first = poll_once(&mut reply);
        reached(if first.is_ready() { "at once" } else { "later" });
        if first.is_pending() {
            block_on(reply).unwrap();
        }
        assert_eq!(read.get(), 1);
        answerer.join();
    });
}

#[test]
fn a_reply_wakes_the_sleeping_task_that_asked() {
    Model::bounded(3).reaching(["closed"]).check(|| {
        let ((mut own, _), (other, _)) = (open([1]), open([1]));
        let (promise, reply) = other.sender().promise::<()>().unwrap();
        let then = |_: &mut (), cx: &mut Context<()>, answer: corepost::Result<()>| {
            reached(answer.unwrap_err());
            cx.finish();
        };
        own.when(reply, then).unwrap();
        let dropper = spawn((), move |()| drop(promise));
        assert_eq!(own.run(&mut ()).unwrap(), Exit::Finished);
        dropper.join();
    });
}

#[test]
fn room_or_a_close_wakes_a_future_in_line() {
    Model::bounded(4).reaching(["accepted", "closed"]).check_each([false, true], |closes| {
        let (mailbox, ledger) = open([1]);
        let sender = mailbox.sender();
        ledger.try_post(&sender, 'a').unwrap();
        let owner =
            owner(mailbox, move |it| if closes { it.close().unwrap() } else { assert!(take(it)) });
        let posted = block_on(sender.post_async(as_mail(ledger.letter('b'))));
        reached(verdict(posted.map_err(|refused| refused.kind)));
        drop(owner());
        ledger.fates();
    });
}

/// The first in line is dropped before its call, during it or after it.
#[test]
fn a_dropped_future_leaves_its_room_to_the_next() {
    Model::bounded(2).reaching(["a ran, b released, c ran"]).check(|| {
        let (mailbox, ledger) = open([1]);
        let sender = mailbox.sender();
        ledger.try_post(&sender, 'a').unwrap();
        let [mut first, mut second] =
            ['b', 'c'].map(|name| Box::pin(sender.post_async(as_mail(ledger.letter(name)))));
        assert!(poll_once(&mut first).is_pending() && poll_once(&mut second).is_pending());
        let owner = owner(mailbox, |mailbox| receive(mailbox, 2));
        drop(first);
        block_on(second).unwrap();
        owner();
        reached(ledger.fates());
    });
}

#[test]
fn a_flush_or_a_close_wakes_its_future() {
    Model::bounded(3).reaching(["accepted", "closed"]).check_each([false, true], |closes| {
        let ((mailbox, _), (written, read)) = (open([1]), Secret::pair());
        mailbox.sender().try_post(move |_, _| written.set(1)).unwrap();
        let flushed = mailbox.control().flush_async();
        let owner =
            owner(mailbox, move |it| if closes { it.close().unwrap() } else { assert!(take(it)) });
        let outcome = block_on(flushed);
        assert_eq!(read.get(), u32::from(outcome.is_ok()));
        reached(verdict(outcome.map_err(|error| error.kind())));
        owner();
    });
}

/// The first in line is never polled again.
#[test]
fn room_in_a_feed_that_stays_unclaimed_reaches_the_next_future() {
    Model::bounded(2).reaching(["accepted"]).check(|| {
        let (mailbox, _) = open([1]);
        let mut feed = mailbox.sender().feed(1, |_, _, _: &[u8]| ()).unwrap();
        feed.push_timeout(1, Duration::ZERO).unwrap();
        let mut first = Box::pin(feed.room(1));
        assert!(poll_once(&mut first).is_pending());
        let owner = owner(mailbox, |it| assert!(take(it)));
        reached(verdict(block_on(feed.room(1)).map_err(|error| error.kind())));
        owner();
    });
}

#[test]
fn room_or_a_close_wakes_a_feeds_future() {
    Model::bounded(3).reaching(["accepted", "closed"]).check_each([false, true], |closes| {
        let (mailbox, _) = open([1]);
        let mut feed = mailbox.sender().feed(1, |_, _, _: &[u8]| ()).unwrap();
        feed.push_timeout(1, Duration::ZERO).unwrap();
        assert!(matches!(poll_once(&mut Box::pin(feed.room(1))), Poll::Pending));
        let owner =
            owner(mailbox, move |it| if closes { it.close().unwrap() } else { assert!(take(it)) });
        reached(verdict(block_on(feed.push_async(2)).map_err(|refused| refused.kind)));
        owner();
    });
}
