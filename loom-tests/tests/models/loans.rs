//! A ring's tail on loan to a lone producer. In these models, a thread's first post borrows it.

use corepost::mailbox::Mailbox;
use corepost::model::ModelRing;
use corepost_loom_tests::{Ledger, Model, reached, spawn};

use crate::{open, owner, post_batch, producer, receive, take, take_all, verdict};

/// This thread has the tail, and its letter 'a' has run.
fn borrow() -> (Mailbox<()>, Ledger) {
    let (mut mailbox, ledger) = open([4]);
    ledger.try_post(&mailbox.sender(), 'a').unwrap();
    assert!(take(&mut mailbox));
    (mailbox, ledger)
}

/// This thread has the tail, and has drawn ticket 0.
pub fn borrow_tail() -> ModelRing {
    let (tail, _) = ModelRing::new(8);
    assert_eq!(tail.claim(), Some(0));
    tail
}

#[test]
fn a_claim_that_meets_a_recall_stands_or_is_made_again() {
    Model::bounded(3).lending().reaching(["1 2", "2 1"]).check(|| {
        let tail = borrow_tail();
        let other = spawn(tail.clone(), |tail| tail.claim());
        let own = tail.claim().unwrap();
        reached(format!("{own} {}", other.join().unwrap()));
        assert_eq!(tail.drawn(), 3);
    });
}

#[test]
fn a_borrower_that_has_seen_a_close_is_refused() {
    let ends = ["open, true", "open, false", "closed, false"];
    Model::bounded(3).lending().reaching(ends).check(|| {
        let tail = borrow_tail();
        let closer = spawn(tail.clone(), |tail| tail.close());
        let seen = if tail.is_closed() { "closed" } else { "open" };
        reached(format!("{seen}, {}", tail.claim_plainly().is_some()));
        closer.join();
    });
}

/// The owner would wait for it as for a hole.
#[test]
fn nobody_counts_a_claim_that_a_recall_undoes() {
    Model::bounded(2).lending().reaching(["1 of 1", "1 of 2", "2 of 2"]).check(|| {
        let tail = borrow_tail();
        let closer = spawn(tail.clone(), |tail| tail.close());
        let reader = spawn(tail.clone(), |tail| tail.drawn());
        let drawn = 1 + u64::from(tail.claim_plainly().is_some());
        closer.join();
        reached(format!("{} of {drawn}", reader.join()));
    });
}

#[test]
fn two_threads_recall_at_once() {
    Model::bounded(1).lending().reaching([1, 2]).check(|| {
        let tail = borrow_tail();
        let closers = [(); 2].map(|()| spawn(tail.clone(), |tail| tail.close()));
        let drawn = 1 + u64::from(tail.claim_plainly().is_some());
        closers.into_iter().for_each(|closer| closer.join());
        assert_eq!(tail.drawn(), drawn);
        reached(drawn);
    });
}

#[test]
fn a_recall_that_stalls_leaves_a_later_loan_alone() {
    Model::bounded(2).lending().reaching([1, 2, 3]).check(|| {
        let tail = borrow_tail();
        let other = spawn(tail.clone(), |tail| tail.claim());
        let mut all = [tail.claim(), tail.claim(), other.join()].map(Option::unwrap);
        reached(all[2]);
        all.sort_unstable();
        assert_eq!(all, [1, 2, 3]);
    });
}

#[test]
fn a_batch_that_meets_a_recall_stays_whole() {
    Model::bounded(3).lending().reaching(["abcx", "axbc"]).check(|| {
        let (mut mailbox, ledger) = borrow();
        let other = producer(&mailbox, &ledger, |sender, ledger| ledger.try_post(sender, 'x'));
        post_batch(&mailbox.sender(), &ledger, "bc").unwrap();
        other.join().unwrap();
        take_all(&mut mailbox);
        reached(ledger.ran());
    });
}

#[test]
fn a_borrowers_post_runs_or_is_refused_at_a_stop() {
    let fates = ["accepted: a ran, b ran", "closed: a ran, b refused"];
    Model::bounded(3).lending().reaching(fates).check(|| {
        let (mailbox, ledger) = borrow();
        let sender = mailbox.sender();
        let owner = owner(mailbox, |mailbox| mailbox.shutdown(&mut ()).unwrap());
        let post = ledger.try_post(&sender, 'b');
        drop(owner());
        reached(format!("{}: {}", verdict(post), ledger.fates()));
    });
}

#[test]
fn a_borrowers_post_wakes_the_owner() {
    Model::bounded(3).lending().reaching(["ab"]).check(|| {
        let (mailbox, ledger) = borrow();
        let sender = mailbox.sender();
        let owner = owner(mailbox, |mailbox| receive(mailbox, 1));
        ledger.try_post(&sender, 'b').unwrap();
        drop(owner());
        reached(ledger.ran());
    });
}
