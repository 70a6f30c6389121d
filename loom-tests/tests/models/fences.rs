//! Posts that skip their fence, and reservations that the owner has parked.

use std::time::Duration;

use corepost_loom_tests::{Letter, Model, reached};

use crate::{open, owner, post_batch, producer, receive, take, take_all, verdict};

/// After the first mail, fences are skipped again, and the second sleep must ask for them anew.
#[test]
fn a_post_wakes_the_owner_from_its_second_sleep() {
    Model::bounded(2).with_barrier().reaching(["ab"]).check(|| {
        let (mut mailbox, ledger) = open([2]);
        let poster = producer(&mailbox, &ledger, |sender, ledger| {
            ledger.try_post(sender, 'a').and(ledger.try_post(sender, 'b'))
        });
        receive(&mut mailbox, 2);
        poster.join().unwrap();
        reached(ledger.ran());
    });
}

#[test]
fn two_producers_that_skip_their_fences_are_both_heard() {
    Model::bounded(1).with_barrier().reaching(["ab", "ba"]).check(|| {
        let (mut mailbox, ledger) = open([2]);
        let posters = ['a', 'b'].map(|name| {
            producer(&mailbox, &ledger, move |sender, ledger| ledger.try_post(sender, name))
        });
        receive(&mut mailbox, 2);
        posters.into_iter().for_each(|poster| poster.join().unwrap());
        reached(ledger.ran());
    });
}

#[test]
fn a_batch_wakes_the_owner() {
    Model::bounded(3).with_barrier().reaching(["ab"]).check(|| {
        let (mut mailbox, ledger) = open([4]);
        let batch = producer(&mailbox, &ledger, |sender, ledger| post_batch(sender, ledger, "ab"));
        receive(&mut mailbox, 2);
        batch.join().unwrap();
        reached(ledger.ran());
    });
}

/// The owner may find the slot unmarked, reserved or published, and parks it only if reserved.
#[test]
fn a_commit_wakes_the_owner_whether_or_not_it_was_parked() {
    Model::bounded(3).with_and_without_barrier().reaching(["a"]).check(|| {
        let (mut mailbox, ledger) = open([1]);
        let poster = producer(&mailbox, &ledger, |sender, ledger| {
            let room = sender.reserve::<Letter>(0, Duration::ZERO).unwrap();
            room.commit(ledger.letter('a')).unwrap();
        });
        receive(&mut mailbox, 1);
        poster.join();
        reached(ledger.ran());
    });
}

#[test]
fn a_parked_commit_runs_before_a_later_post() {
    Model::exhaustive().without_fences().reaching(["", "a", "ab"]).check(|| {
        let (mut mailbox, ledger) = open([2]);
        let (sender, seen) = (mailbox.sender(), ledger.clone());
        let room = sender.reserve::<Letter>(0, Duration::ZERO).unwrap();
        assert!(!take(&mut mailbox));
        let owner = owner(mailbox, move |mailbox| {
            take(mailbox);
            take(mailbox);
            reached(seen.ran());
        });
        room.commit(ledger.letter('a')).unwrap();
        ledger.try_post(&sender, 'b').unwrap();
        take_all(&mut owner());
        assert_eq!(ledger.ran(), "ab");
    });
}

#[test]
fn a_parked_commit_is_run_by_a_stop_or_handed_back() {
    let outcomes = ["accepted: a ran", "closed: a refused"];
    Model::exhaustive().with_and_without_barrier().reaching(outcomes).check(|| {
        let (mut mailbox, ledger) = open([1]);
        let sender = mailbox.sender();
        let room = sender.reserve::<Letter>(0, Duration::ZERO).unwrap();
        assert!(!take(&mut mailbox));
        let owner = owner(mailbox, |mailbox| mailbox.shutdown(&mut ()).unwrap());
        let commit = room
            .commit(ledger.letter('a'))
            .map_err(|refused| Letter::take_back(refused.map(|late| late.0)));
        owner();
        reached(format!("{}: {}", verdict(commit), ledger.fates()));
    });
}
