//! Replies that are awaited, and replies that are given later.

use std::sync::Arc;
use std::thread;

use corepost::mailbox::*;
use corepost::{Error, ErrorKind};

use crate::support::*;

#[test]
fn calls_are_awaited_from_several_threads_with_no_runtime() {
    let mailbox = mailbox(&[1]);
    let (sender, task) = (mailbox.sender(), serve("server", mailbox));
    let calls = async || {
        for n in 0..200 {
            assert_eq!(sender.call_async(move |log, _| (log.push(n), n).1).await.unwrap(), n);
        }
    };
    thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(|| block_on(calls())))));
    assert_eq!(sender.call(|log, _| log.len(), FOREVER).unwrap(), 600);
    stop(&task);
    assert_eq!(block_on(sender.call_async(|_, _| ())).unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn an_awaited_question_that_panics_or_is_released_says_so() {
    let mut mailbox = mailbox(&[2]);
    let sender = mailbox.sender();
    let panics = Polled::waiting(sender.call_async(|_, _| boom()));
    let released = Polled::waiting(sender.call_async(|_, _| ()));
    mailbox.drain(&mut Log::new()).unwrap_err();
    mailbox.close().unwrap();
    assert_eq!(panics.output().unwrap_err().kind(), ErrorKind::Panicked);
    assert_eq!(released.output().unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn a_mail_keeps_its_promise_and_a_timer_answers_it() {
    let (clock, mut mailbox) = ManualClock::drive(options(&[1]));
    let (promise, reply) = mailbox.sender().promise().unwrap();
    let mut promise = Some(promise);
    let answer = move |_: &mut Log, _: &mut Context<Log>| promise.take().unwrap().answer(Ok(7));
    mailbox.sender().post(|_, cx| cx.schedule(Timer::at(seconds(1)), answer).map(drop)).unwrap();
    run_waiting(&mut mailbox);
    let reply = Polled::waiting(reply);
    clock.set(1);
    run_waiting(&mut mailbox);
    assert_eq!(reply.output().unwrap(), 7);
}

#[test]
fn a_promise_that_is_dropped_or_released_unrun_answers_closed() {
    let mut mailbox = mailbox(&[1]);
    let [(dropped, first), (unrun, second)] = [(); 2].map(|()| mailbox.sender().promise().unwrap());
    let replies = [first, second].map(Polled::waiting);
    mailbox.sender().post(|_, _| unrun.answer(Ok(()))).unwrap();
    drop(dropped);
    mailbox.close().unwrap();
    assert_eq!(replies.map(|reply| reply.output().unwrap_err().kind()), [ErrorKind::Closed; 2]);
}

#[test]
fn a_promises_own_timeout_or_cancel_is_not_the_askers() {
    use ErrorKind::*;
    for (given, heard) in [(TimedOut, Failed), (Cancelled, Failed), (NotFound, NotFound)] {
        let (promise, mut reply) = mailbox(&[1]).sender().promise::<()>().unwrap();
        promise.answer(Err(Error::new(given, "the disk")));
        let error = reply.wait(NOW).unwrap_err();
        assert!(error.kind() == heard && error.to_string().contains("the disk"), "{error}");
    }
}

#[test]
fn only_the_waker_of_the_last_poll_is_woken() {
    let (promise, mut reply) = mailbox(&[1]).sender().promise().unwrap();
    let earlier = Polled::waiting(&mut reply).abandon();
    let later = Polled::waiting(&mut reply);
    promise.answer(Ok(7));
    assert_eq!(later.output().unwrap(), 7);
    assert_eq!((earlier.count(), Arc::strong_count(&earlier)), (0, 1));
}

#[test]
fn the_question_of_a_dropped_call_still_runs_and_its_answer_is_dropped() {
    let (mut mailbox, drops) = (mailbox(&[1]), Drops::default());
    let token = drops.token();
    Polled::waiting(mailbox.sender().call_async(|log, _| (log.push(1), token))).abandon();
    assert_eq!((run_waiting(&mut mailbox), drops.count()), (vec![1], 1));
}

#[test]
fn a_dropped_reply_keeps_no_waker_while_its_promise_lives_on() {
    let (promise, reply) = mailbox(&[1]).sender().promise().unwrap();
    let wakes = Polled::waiting(reply).abandon();
    let holders = Arc::strong_count(&wakes);
    promise.answer(Ok(()));
    assert_eq!((holders, wakes.count()), (1, 0));
}
