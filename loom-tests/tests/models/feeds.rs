//! Feeds. A ring's bytes are watched by loom, so a use that nothing orders fails the model.

use std::time::Duration;

use corepost::ErrorKind;
use corepost::mailbox::{Context, Feed, Mailbox, Sender};
use corepost_loom_tests::{Model, hold_at, reached, spawn};

use crate::{options, verdict};

pub type Log = Vec<u8>;

fn open() -> Mailbox<Log> {
    Mailbox::new(&options([1])).unwrap()
}

fn feed(sender: &Sender<Log>, capacity: usize) -> corepost::Result<Feed<u8>> {
    sender.feed(capacity, |log: &mut Log, _: &mut Context<Log>, values: &[u8]| log.extend(values))
}

pub fn take_all(mailbox: &mut Mailbox<Log>, log: &mut Log) {
    while mailbox.try_yield(log, 0).unwrap() {}
}

/// How the owner stands to a feed when a model begins.
#[derive(Clone, Copy)]
pub enum Start {
    /// It has never looked.
    New,
    /// It has just handled a value, so with the barrier the writer skips its fence.
    Busy,
    /// It has stopped watching.
    Quiet,
}

pub fn start(start: Start, capacity: usize) -> (Mailbox<Log>, Feed<u8>) {
    let mut mailbox = open();
    let mut feed = feed(&mailbox.sender(), capacity).unwrap();
    match start {
        Start::New => {}
        Start::Busy => {
            feed.push(0).unwrap();
            assert!(mailbox.try_yield(&mut Log::new(), 0).unwrap());
        }
        Start::Quiet => _ = mailbox.step(&mut Log::new(), corepost::mailbox::Budget::UNLIMITED),
    }
    (mailbox, feed)
}

pub const STARTS: [Start; 3] = [Start::New, Start::Busy, Start::Quiet];

pub fn push(feed: &mut Feed<u8>, value: u8) -> Result<(), ErrorKind> {
    feed.try_push(value).map_err(|refused| refused.kind)
}

fn either_way() -> Model {
    Model::bounded(3).with_and_without_barrier()
}

#[test]
fn a_byte_is_reused_only_after_it_has_been_handled() {
    Model::exhaustive().with_barrier().without_fences().reaching(["[1]", "[1, 2]"]).check(|| {
        let ((mut mailbox, mut feed), mut log) = (start(Start::Busy, 1), Log::new());
        let writer = spawn((), move |()| (push(&mut feed, 1), push(&mut feed, 2), feed));
        mailbox.try_yield(&mut log, 0).unwrap();
        let (first, second, _feed) = writer.join();
        take_all(&mut mailbox, &mut log);
        assert_eq!(log.len(), first.iter().chain(&second).count());
        reached(format!("{log:?}"));
    });
}

#[test]
fn a_push_wakes_the_owner() {
    either_way().reaching(["[1]"]).check_each(STARTS, |how| {
        let ((mut mailbox, feed), mut log) = (start(how, 1), Log::new());
        let writer = spawn(feed, |feed| push(feed, 1).unwrap());
        mailbox.yield_now(&mut log, 0).unwrap();
        writer.join();
        reached(format!("{log:?}"));
    });
}

/// The second notice may be listed while the owner is still reading the first.
#[test]
fn a_second_push_wakes_the_owner_again() {
    Model::bounded(2).with_and_without_barrier().reaching(["[1, 2]"]).check(|| {
        let ((mut mailbox, feed), mut log) = (start(Start::Quiet, 2), Log::new());
        let writer = spawn(feed, |feed| push(feed, 1).and(push(feed, 2)).unwrap());
        while log.len() < 2 {
            mailbox.yield_now(&mut log, 0).unwrap();
        }
        writer.join();
        reached(format!("{log:?}"));
    });
}

#[test]
fn two_feeds_announce_themselves_at_once() {
    Model::bounded(2).reaching(["[1, 2]", "[2, 1]"]).check(|| {
        let ((mut mailbox, first), mut log) = (start(Start::New, 1), Log::new());
        let second = feed(&mailbox.sender(), 1).unwrap();
        let _ = mailbox.step(&mut log, corepost::mailbox::Budget::UNLIMITED);
        let writers = [(first, 1), (second, 2)]
            .map(|(feed, value)| spawn(feed, move |feed| push(feed, value).unwrap()));
        mailbox.try_yield(&mut log, 0).unwrap();
        let _feeds = writers.map(|writer| writer.finish());
        take_all(&mut mailbox, &mut log);
        reached(format!("{log:?}"));
    });
}

#[test]
fn a_graceful_stop_handles_exactly_the_accepted_pushes() {
    either_way().reaching(["accepted: [1]", "closed: []"]).check_each(STARTS, |how| {
        let ((mut mailbox, feed), mut log) = (start(how, 1), Log::new());
        let writer = spawn(feed, |feed| push(feed, 1));
        mailbox.shutdown(&mut log).unwrap();
        reached(format!("{}: {log:?}", verdict(writer.join())));
    });
}

/// The stop seals the feeds while this one's handler is yielding.
#[test]
fn a_stop_during_a_handler_handles_exactly_the_accepted_pushes() {
    either_way().reaching(["accepted: [0, 1]", "closed: [0]"]).check(|| {
        let (mut mailbox, mut log) = (open(), Log::new());
        let handler = |log: &mut Log, cx: &mut Context<Log>, values: &[u8]| {
            log.extend(values);
            cx.control().quiesce();
            cx.try_yield(log, 0).map(drop)
        };
        let mut feed = mailbox.sender().feed(2, handler).unwrap();
        push(&mut feed, 0).unwrap();
        let writer = spawn(feed, |feed| push(feed, 1));
        mailbox.run(&mut log).unwrap();
        reached(format!("{}: {log:?}", verdict(writer.join())));
    });
}

#[test]
fn a_feed_that_opens_during_a_stop_loses_nothing() {
    Model::bounded(3).reaching(["accepted: [1]", "closed: []"]).check(|| {
        let (mut mailbox, mut log) = (open(), Log::new());
        let writer = spawn(mailbox.sender(), |sender| {
            let mut feed = feed(sender, 1).map_err(|error| error.kind())?;
            push(&mut feed, 1).map(|()| feed)
        });
        mailbox.shutdown(&mut log).unwrap();
        reached(format!("{}: {log:?}", verdict(writer.join().map(drop))));
    });
}

#[test]
fn a_feed_that_is_dropped_is_handled_to_its_end() {
    Model::bounded(2).with_and_without_barrier().reaching(["[1]"]).check(|| {
        let ((mut mailbox, mut feed), mut log) = (start(Start::Busy, 1), Log::new());
        let writer = spawn((), move |()| push(&mut feed, 1).unwrap());
        // The first yield handles the value, and the second drops the handler.
        (0..2).for_each(|_| mailbox.yield_now(&mut log, 0).unwrap());
        writer.join();
        reached(format!("{log:?}"));
    });
}

#[test]
fn room_or_a_close_wakes_a_blocked_writer() {
    Model::exhaustive().reaching(["accepted", "closed"]).check_each([false, true], |close| {
        let (mut mailbox, mut feed) = start(Start::Busy, 1);
        push(&mut feed, 1).unwrap();
        let writer = spawn(feed, |feed| feed.push(2).map_err(|refused| refused.kind));
        if close {
            mailbox.control().close();
        } else {
            assert!(mailbox.try_yield(&mut Log::new(), 0).unwrap());
        }
        reached(verdict(writer.join()));
    });
}

#[test]
fn a_close_wakes_the_blocked_writer_of_a_feed_that_is_just_opening() {
    Model::bounded(3).reaching([ErrorKind::Closed]).check(|| {
        let mailbox = open();
        let writer = spawn(mailbox.sender(), |sender| {
            let mut feed = feed(sender, 1)?;
            (0..2).try_for_each(|value| feed.push(value)).map_err(corepost::Error::from)
        });
        mailbox.control().close();
        reached(writer.join().unwrap_err().kind());
    });
}

#[test]
fn a_flush_covers_a_push() {
    Model::bounded(1).with_barrier().reaching(["[1]"]).check_each(STARTS, |how| {
        let ((mut mailbox, feed), mut log) = (start(how, 1), Log::new());
        let writer = spawn(feed, |feed| {
            push(feed, 1).unwrap();
            feed.control().flush(Duration::MAX).unwrap();
            feed.control().finish();
        });
        mailbox.run(&mut log).unwrap();
        writer.join();
        reached(format!("{log:?}"));
    });
}

/// While the writer is held, its earlier value is handled, another feed is served, and a stop ends.
#[test]
fn a_held_writer_holds_up_nobody() {
    let cases = STARTS.into_iter().flat_map(|how| (0..24).map(move |step| (how, step)));
    let model = Model::exhaustive().with_and_without_barrier();
    model.reaching(["accepted", "closed"]).check_each(cases, |(how, step)| {
        let (mut mailbox, mut held) = start(how, 2);
        let (give, back) = std::sync::mpsc::channel();
        let others = move || {
            let (mut other, mut log) = (feed(&mailbox.sender(), 1).unwrap(), Log::new());
            push(&mut other, 9).unwrap();
            take_all(&mut mailbox, &mut log);
            assert!(log.contains(&9));
            mailbox.shutdown(&mut log).unwrap();
            give.send(log).unwrap();
        };
        let (outcome, was_held) = hold_at(step, || push(&mut held, 1), others);
        assert!(!was_held || step < 23, "some steps are not tried");
        assert_eq!(back.try_recv().unwrap().contains(&1), outcome.is_ok());
        reached(verdict(outcome));
    });
}
