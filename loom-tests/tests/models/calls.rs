//! Waiting for a reply, or for a flush.

use std::time::Duration;

use corepost::internal::{BytesHandler, ReleaseBytes, SenderExt};
use corepost::mailbox::{Context, Payload};
use corepost::{ErrorKind, Result};
use corepost_loom_tests::{Model, Secret, ahead, poll_once, reached, spawn};

use crate::{open, owner, producer, receive, take, verdict};

#[test]
fn a_reply_wakes_the_asker() {
    Model::exhaustive().reaching([42]).check(|| {
        let (mailbox, _) = open([1]);
        let mut reply = mailbox.sender().ask(|_, _| 42, Duration::ZERO).unwrap();
        let owner = owner(mailbox, |mailbox| assert!(take(mailbox)));
        reached(reply.wait(Duration::MAX).unwrap());
        owner();
    });
}

#[test]
fn whoever_sees_a_reply_ready_sees_what_the_mail_did() {
    Model::exhaustive().reaching([false, true]).check(|| {
        let (mailbox, _) = open([1]);
        let (written, read) = Secret::pair();
        let reply = mailbox.sender().ask(move |_, _| written.set(1), Duration::ZERO).unwrap();
        let owner = owner(mailbox, |mailbox| assert!(take(mailbox)));
        let ready = reply.is_ready();
        assert!(!ready || read.get() == 1);
        owner();
        reached(ready);
    });
}

#[test]
fn a_call_to_a_sleeping_owner_is_answered() {
    Model::bounded(3).reaching([42]).check(|| {
        let (mut mailbox, _) = open([1]);
        let caller = spawn(mailbox.sender(), |sender| sender.call(|_, _| 42, Duration::MAX));
        receive(&mut mailbox, 1);
        reached(caller.join().unwrap());
    });
}

/// Either side may be the last to let go of a reply, and another thread then takes its memory.
#[test]
fn a_replys_memory_is_reused_only_after_both_sides_are_done() {
    Model::bounded(2).without_fences().reaching(["reused"]).check(|| {
        let (mailbox, _) = open([2]);
        let sender = mailbox.sender();
        let reply = sender.ask(|_, _| (), Duration::ZERO).unwrap();
        let owner = owner(mailbox, |mailbox| assert!(take(mailbox)));
        drop(reply);
        drop(sender.ask(|_, _| (), Duration::ZERO).unwrap());
        owner();
        reached("reused");
    });
}

#[test]
fn whichever_side_lets_go_last_drops_an_unread_reply() {
    Model::exhaustive().without_fences().reaching(["a released"]).check(|| {
        let (mailbox, ledger) = open([1]);
        let writer = ledger.clone();
        let reply = mailbox.sender().ask(move |_, _| writer.letter('a'), Duration::ZERO).unwrap();
        let owner = owner(mailbox, |mailbox| assert!(take(mailbox)));
        drop(reply);
        owner();
        reached(ledger.fates());
    });
}

/// Rewrites the first byte of its question.
struct Seven;

impl ReleaseBytes for Seven {
    fn release(&self, _: &mut [u8]) {}
}

impl BytesHandler<()> for Seven {
    fn answer(&self, _: &mut (), _: &mut Context<()>, payload: Payload<'_>) -> Result<()> {
        payload.bytes[0] = 7;
        Ok(())
    }
}

#[test]
fn a_question_of_bytes_is_the_askers_again_once_it_is_answered() {
    Model::exhaustive().without_fences().reaching([0, 7]).check(|| {
        let (mailbox, _) = open([1]);
        let mut reply = mailbox.sender().ask_bytes(Seven, 1, |_| Ok(()), Duration::ZERO).unwrap();
        let owner = owner(mailbox, |mailbox| assert!(take(mailbox)));
        reached(if reply.is_ready() { reply.wait(Duration::ZERO).unwrap().bytes()[0] } else { 0 });
        drop(reply);
        owner();
    });
}

#[test]
fn a_cancelled_call_withdraws_its_question_or_waits_for_it() {
    Model::bounded(2).reaching(["withdrawn", "7"]).check(|| {
        let ((mailbox, _), (mut own, _)) = (open([1]), open([1]));
        let sender = mailbox.sender();
        let owner = owner(mailbox, |mailbox| _ = take(mailbox));
        let call = move |_: &mut (), cx: &mut Context<()>| {
            cx.control().close();
            match sender.call_bytes(Seven, 8, |_| Ok(()), Duration::MAX) {
                Ok(mut reply) => reached(reply.bytes()[0]),
                Err(error) if error.kind() == ErrorKind::Cancelled => reached("withdrawn"),
                Err(error) => assert_eq!(error.kind(), ErrorKind::Closed),
            }
        };
        own.sender().try_post(call).ok().unwrap();
        let _ = own.run(&mut ());
        owner();
    });
}

#[test]
fn close_releases_a_caller() {
    Model::exhaustive().reaching([ErrorKind::Closed]).check(|| {
        let (mut mailbox, _) = open([1]);
        let caller = spawn(mailbox.sender(), |sender| sender.call(|_, _| (), Duration::MAX));
        mailbox.close().unwrap();
        reached(caller.join().unwrap_err().kind());
    });
}

/// The flush makes one attempt, so it succeeds only where the owner's step falls inside it.
#[test]
fn a_flush_is_answered_only_after_earlier_mail_has_run() {
    Model::exhaustive().without_fences().reaching(["accepted", "timed out"]).check(|| {
        let (mut mailbox, _) = open([1]);
        let flusher = spawn(mailbox.sender(), |sender| {
            let (written, read) = Secret::pair();
            sender.try_post(move |_, _| written.set(1)).unwrap();
            sender.flush(Duration::ZERO).map(|()| assert_eq!(read.get(), 1))
        });
        mailbox.drain(&mut ()).unwrap();
        reached(verdict(flusher.join().map_err(|error| error.kind())));
    });
}

#[test]
fn a_flush_wakes_the_owner_and_is_woken() {
    Model::bounded(2).reaching(["a"]).check(|| {
        let (mut mailbox, ledger) = open([1]);
        let flusher = producer(&mailbox, &ledger, |sender, ledger| {
            ledger.try_post(sender, 'a').unwrap();
            sender.flush(Duration::MAX).unwrap();
            reached(ledger.ran());
            sender.control().finish();
        });
        mailbox.run(&mut ()).unwrap();
        flusher.join();
    });
}

#[test]
fn close_ends_a_flush() {
    Model::exhaustive().reaching(["accepted", "closed"]).check(|| {
        let (mut mailbox, _) = open([1]);
        let flusher = spawn(mailbox.sender(), |sender| sender.flush(Duration::MAX));
        mailbox.drain(&mut ()).unwrap();
        mailbox.close().unwrap();
        reached(verdict(flusher.join().map_err(|error| error.kind())));
    });
}

#[test]
fn a_flush_that_was_answered_before_a_close_succeeds() {
    Model::exhaustive().without_fences().reaching([false, true]).check(|| {
        let (mut mailbox, _) = open([1]);
        let flusher = spawn(Box::pin(mailbox.control().flush_async()), poll_once);
        ahead(|| mailbox.drain(&mut ()).and_then(|_| mailbox.close())).unwrap();
        reached(flusher.join().map(Result::unwrap).is_ready());
    });
}
