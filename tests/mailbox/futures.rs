//! Futures that a mailbox runs between its mails.

use std::future::{pending, poll_fn, ready};
use std::sync::mpsc;
use std::task::Poll;
use std::thread;

use corepost::mailbox::*;
use corepost::{Error, ErrorKind, Result};

use crate::support::*;

#[test]
fn a_reply_reaches_its_callback_while_the_askers_mailbox_is_full() {
    let (mut asker, server) = (mailbox(&[1]), mailbox(&[1]));
    let _all_the_room = asker.sender();
    let _all_the_room = _all_the_room.reserve::<Note>(0, NOW).unwrap();
    let (reply, here) = (server.sender().ask(|_, _| 7, NOW).unwrap(), thread::current().id());
    let heard = move |log: &mut Log, cx: &mut Context<Log>, answer: Result<u32>| {
        assert_eq!(thread::current().id(), here);
        assert_eq!(cx.sender().try_post(note(0)).unwrap_err().kind, ErrorKind::Full);
        log.push(answer.unwrap());
        cx.finish();
    };
    asker.when(reply, heard).unwrap();
    assert_eq!(run_waiting(&mut asker), []);
    let (task, mut log) = (serve("server", server), Log::new());
    asker.run(&mut log).unwrap();
    assert_eq!(log, [7]);
    stop(&task);
}

#[test]
fn mail_runs_between_the_awaits_of_a_future_that_calls_its_own_mailbox() {
    let mut mailbox = mailbox(&[1]);
    let own = mailbox.sender();
    let future = async move |local: Local<Log>| {
        local.with(|log, _| log.push(1))?;
        own.post_async(note(2)).await?;
        let seen = own.call_async(|log, _| log.len() as u32).await?;
        own.post_async(note(3)).await?;
        own.control().flush_async().await?;
        local.with(|log, _| log.push(10 * seen))
    };
    mailbox.spawn(future).unwrap();
    assert_eq!(run_waiting(&mut mailbox), [1, 2, 3, 20]);
}

#[test]
fn a_future_that_always_wakes_itself_starves_no_mail() {
    let (mut mailbox, mut log) = (mailbox(&[4]), Log::new());
    let restless = poll_fn(|task| {
        task.waker().wake_by_ref();
        Poll::<()>::Pending
    });
    mailbox.spawn(|_| restless).unwrap();
    mailbox.sender().post(note(1)).unwrap();
    mailbox.sender().post(|_, cx| cx.finish()).unwrap();
    assert_eq!(mailbox.run(&mut log).unwrap(), Exit::Finished);
    assert_eq!(log, [1]);
}

#[test]
fn a_waker_that_outlives_its_future_polls_no_later_one() {
    let (mut mailbox, (keep, kept)) = (mailbox(&[1]), mpsc::channel());
    mailbox
        .spawn(|_| {
            poll_fn(move |task| Poll::Ready(keep.send(task.waker().clone()).map_err(Error::failed)))
        })
        .unwrap();
    run_waiting(&mut mailbox);
    let counting = |local: Local<Log>| {
        poll_fn(move |_| {
            local.with(|log, _| log.push(1)).unwrap();
            Poll::<()>::Pending
        })
    };
    mailbox.spawn(counting).unwrap();
    assert_eq!(run_waiting(&mut mailbox), [1]);
    kept.recv().unwrap().wake();
    assert_eq!(run_waiting(&mut mailbox), []);
}

#[test]
fn the_state_is_out_of_reach_except_in_the_mailboxs_own_futures() {
    fn refused(local: &Local<Log>) {
        assert_eq!(local.with(|log, _| log.push(0)).unwrap_err().kind(), ErrorKind::WrongState);
    }
    let (mut own, mut other, (keep, kept)) = (mailbox(&[1]), mailbox(&[1]), mpsc::channel());
    let future = async move |local: Local<Log>| {
        keep.send(local.clone()).unwrap();
        thread::scope(|scope| scope.spawn(|| refused(&local)).join().unwrap());
        local.with(|_, _| refused(&local))?;
        local.with(|log, _| log.push(1))
    };
    own.spawn(future).unwrap();
    assert_eq!(run_waiting(&mut own), [1]);

    let local = kept.recv().unwrap();
    refused(&local);
    let [in_mail, in_callback, in_other] = [(); 3].map(|()| local.clone());
    own.sender().post(move |_, _| refused(&in_mail)).unwrap();
    own.when(ready(()), move |_, _, ()| refused(&in_callback)).unwrap();
    other.spawn(async move |_| refused(&in_other)).unwrap();
    assert_eq!([run_waiting(&mut own), run_waiting(&mut other)], [[]; 2]);
}

#[test]
fn a_future_may_yield_to_another_and_still_reach_the_state() {
    let mut mailbox = mailbox(&[1]);
    let outer = async |local: Local<Log>| {
        local.with(|log, cx| {
            cx.spawn(async |local| local.with(|log, _| log.push(1)))?;
            cx.yield_now(log, 0)
        })??;
        local.with(|log, _| log.push(2))
    };
    mailbox.spawn(outer).unwrap();
    assert_eq!(run_waiting(&mut mailbox), [1, 2]);
}

#[test]
fn a_future_or_callback_that_fails_or_panics_is_dropped_and_the_loop_carries_on() {
    let (mut mailbox, drops) = (mailbox(&[1]), Drops::default());
    let [a, b, c] = [(); 3].map(|()| drops.token());
    mailbox.when(async { Err(Error::failed("bad")) }, move |_, _, bad| (drop(a), bad).1).unwrap();
    mailbox.when(async { boom() }, move |_, _, ()| drop(b)).unwrap();
    mailbox.spawn(async move |local| local.with(|_, _| (boom(), drop(c)).0)).unwrap();
    mailbox.spawn(async |local| local.with(|log, _| log.push(1))).unwrap();
    for (dropped, kind) in (1..).zip([ErrorKind::Failed, ErrorKind::Panicked, ErrorKind::Panicked])
    {
        assert_eq!(mailbox.step(&mut Log::new(), Budget::UNLIMITED).unwrap_err().kind(), kind);
        assert_eq!(drops.count(), dropped);
    }
    assert_eq!(run_waiting(&mut mailbox), [1]);
}

#[test]
fn unregistering_or_closing_drops_a_future_where_it_stands() {
    let (mut mailbox, drops) = (mailbox(&[1]), Drops::default());
    let spawn = |mailbox: &mut Mailbox<Log>| {
        let token = drops.token();
        mailbox.spawn(async move |_| (pending::<()>().await, drop(token)).0)
    };
    let (first, _second) = (spawn(&mut mailbox).unwrap(), spawn(&mut mailbox).unwrap());
    run_waiting(&mut mailbox);
    first.unregister();
    run_waiting(&mut mailbox);
    assert_eq!(drops.count(), 1);
    spawn(&mut mailbox).unwrap();
    mailbox.close().unwrap();
    assert_eq!(drops.count(), 3);
    assert_eq!(spawn(&mut mailbox).unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(drops.count(), 4);
}

#[test]
fn a_future_that_closes_its_mailbox_is_dropped_at_its_next_await() {
    let (mut mailbox, drops) = (mailbox(&[1]), Drops::default());
    let token = drops.token();
    let future = async move |local: Local<Log>| {
        let _held = token;
        local.with(|_, cx| cx.close())??;
        pending::<Result<()>>().await
    };
    mailbox.spawn(future).unwrap();
    assert_eq!(mailbox.run(&mut Log::new()).unwrap(), Exit::Closed);
    assert_eq!(drops.count(), 1);
}
