//! Posts against quiesce, close and drop. Each letter ends once, and as its poster was told.

use std::panic::resume_unwind;
use std::time::Duration;

use corepost::mailbox::{Context, Exit, Lifecycle};
use corepost::{Error, ErrorKind};
use corepost_loom_tests::{Letter, Model, Secret, reached, spawn};

use crate::{open, owner, post_batch, producer, verdict};

#[test]
fn a_graceful_stop_runs_every_accepted_post() {
    Model::exhaustive()
        .with_and_without_barrier()
        .reaching(["accepted: a ran", "closed: a refused"])
        .check(|| {
            let (mut mailbox, ledger) = open([1]);
            let poster = producer(&mailbox, &ledger, |sender, ledger| ledger.try_post(sender, 'a'));
            mailbox.shutdown(&mut ()).unwrap();
            reached(format!("{}: {}", verdict(poster.join()), ledger.fates()));
        });
}

#[test]
fn a_quiesced_loop_runs_every_accepted_post() {
    Model::bounded(2).reaching(["accepted: a ran", "closed: a refused"]).check(|| {
        let (mut mailbox, ledger) = open([1]);
        let poster = producer(&mailbox, &ledger, |sender, ledger| ledger.try_post(sender, 'a'));
        let quiescer = spawn(mailbox.control().clone(), |control| control.quiesce());
        assert_eq!(mailbox.run(&mut ()).unwrap(), Exit::Drained);
        quiescer.join();
        reached(format!("{}: {}", verdict(poster.join()), ledger.fates()));
    });
}

/// Either thread may drop the last handle, the poster just after waking an owner that is gone.
#[test]
fn post_against_drop() {
    Model::exhaustive().reaching(["accepted: a released", "closed: a refused"]).check(|| {
        let (mailbox, ledger) = open([1]);
        let (sender, book) = (mailbox.sender(), ledger.clone());
        let poster = spawn((), move |()| book.try_post(&sender, 'a'));
        drop(mailbox);
        reached(format!("{}: {}", verdict(poster.join()), ledger.fates()));
    });
}

#[test]
fn a_late_commit_is_run_or_handed_back() {
    Model::exhaustive().reaching(["a ran, b ran", "a refused, b ran"]).check(|| {
        let (mailbox, ledger) = open([2]);
        let sender = mailbox.sender();
        let hole = sender.reserve::<Letter>(0, Duration::ZERO).unwrap();
        ledger.try_post(&sender, 'b').unwrap();
        let owner = owner(mailbox, |mailbox| mailbox.shutdown(&mut ()).unwrap());
        if let Err(refused) = hole.commit(ledger.letter('a')) {
            assert_eq!(Letter::take_back(refused.map(|mail| mail.0)), ErrorKind::Closed);
        }
        owner();
        reached(ledger.fates());
    });
}

#[test]
fn a_stop_accepts_a_prefix_of_a_batch() {
    Model::exhaustive().reaching(["", "a", "ab"]).check(|| {
        let (mut mailbox, ledger) = open([4]);
        let batch = producer(&mailbox, &ledger, |sender, ledger| post_batch(sender, ledger, "ab"));
        mailbox.shutdown(&mut ()).unwrap();
        let refused = batch.join().err().unwrap_or(0);
        assert_eq!(ledger.ran().len() + refused, 2, "{}", ledger.fates());
        reached(ledger.ran());
    });
}

#[test]
fn close_wakes_a_blocked_producer() {
    Model::exhaustive().reaching(["closed: a released, b refused"]).check(|| {
        let (mut mailbox, ledger) = open([1]);
        ledger.try_post(&mailbox.sender(), 'a').unwrap();
        let blocked = producer(&mailbox, &ledger, |sender, ledger| ledger.post(sender, 'b'));
        mailbox.close().unwrap();
        reached(format!("{}: {}", verdict(blocked.join()), ledger.fates()));
    });
}

#[test]
fn close_from_another_thread_ends_a_yield() {
    Model::exhaustive().reaching([ErrorKind::Closed]).check(|| {
        let (mut mailbox, _) = open([1]);
        let closer = spawn(mailbox.control().clone(), |control| control.close());
        reached(mailbox.yield_now(&mut (), 0).unwrap_err().kind());
        closer.join();
    });
}

#[test]
fn whoever_sees_it_closed_sees_what_the_mail_did() {
    Model::exhaustive().without_fences().reaching(["Open", "Quiesced", "Closed"]).check(|| {
        let (mut mailbox, _) = open([1]);
        let (written, read) = Secret::pair();
        mailbox.sender().try_post(move |_, _| written.set(1)).unwrap();
        let watcher = spawn(mailbox.control().clone(), move |control| {
            let lifecycle = control.lifecycle();
            assert!(lifecycle != Lifecycle::Closed || read.get() == 1);
            reached(format!("{lifecycle:?}"));
        });
        mailbox.shutdown(&mut ()).unwrap();
        watcher.join();
    });
}

#[test]
fn a_batch_that_panics_loses_no_mail_to_a_stop() {
    Model::exhaustive().reaching(["a ran", "a released"]).check(|| {
        let (mut mailbox, ledger) = open([4]);
        let batch = producer(&mailbox, &ledger, |sender, ledger| {
            let mut letter = Some(ledger.letter('a'));
            let mails = (0..2).map(|_| {
                let letter = letter.take().unwrap_or_else(|| resume_unwind(Box::new(())));
                move |_: &mut (), _: &mut Context<()>| letter.open()
            });
            Error::catch(|| Ok(sender.post_batch(mails, Duration::ZERO)?)).unwrap_err();
        });
        mailbox.shutdown(&mut ()).unwrap();
        batch.join();
        reached(ledger.fates());
    });
}
