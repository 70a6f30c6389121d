//! The owner asleep, and producers blocked. A lost wake-up is a deadlock, which loom reports.

use std::time::Duration;

use corepost::mailbox::{Budget, Exit, Step, URGENT};
use corepost::model::poll_descriptor;
use corepost_loom_tests::{Letter, Model, reached, spawn};

use crate::{open, owner, producer, receive, take, take_all};

#[test]
fn a_post_ends_a_yield() {
    Model::exhaustive().and_with_barrier_bounded(4).reaching(["a"]).check(|| {
        let (mut mailbox, ledger) = open([1]);
        let poster = producer(&mailbox, &ledger, |sender, ledger| ledger.try_post(sender, 'a'));
        receive(&mut mailbox, 1);
        poster.join().unwrap();
        reached(ledger.ran());
    });
}

/// One producer may still be ending the first sleep when the second begins.
#[test]
fn two_classes_wake_the_owner_twice() {
    Model::bounded(2).reaching(["ab", "ba"]).check(|| {
        let (mut mailbox, ledger) = open([1, 1]);
        let posters = [(URGENT, 'a'), (URGENT + 1, 'b')].map(|(class, name)| {
            let sender = mailbox.sender().with_class(class).unwrap();
            spawn((sender, ledger.clone()), move |(sender, ledger)| ledger.try_post(sender, name))
        });
        receive(&mut mailbox, 2);
        posters.into_iter().for_each(|poster| poster.join().unwrap());
        reached(ledger.ran());
    });
}

#[test]
fn filling_a_hole_wakes_the_owner_again() {
    Model::exhaustive().with_and_without_barrier().reaching(["ba"]).check(|| {
        let (mut mailbox, ledger) = open([2]);
        let sender = mailbox.sender();
        let hole = sender.reserve::<Letter>(0, Duration::ZERO).unwrap();
        ledger.try_post(&sender, 'b').unwrap();
        receive(&mut mailbox, 1);
        let owner = owner(mailbox, |mailbox| receive(mailbox, 1));
        hole.commit(ledger.letter('a')).unwrap();
        owner();
        reached(ledger.ran());
    });
}

#[test]
fn a_post_makes_the_descriptor_readable() {
    Model::exhaustive()
        .and_with_barrier_bounded(3)
        .reaching(["without polling", "after polling"])
        .check(|| {
            let (mut mailbox, _) = open([1]);
            mailbox.descriptor().unwrap();
            let poster =
                spawn(mailbox.sender(), |sender| sender.post(|_, cx| cx.finish()).unwrap());
            let mut outcome = "without polling";
            loop {
                match mailbox.step(&mut (), Budget::UNLIMITED).unwrap() {
                    Step::Exited(exit) => break assert_eq!(exit, Exit::Finished),
                    Step::More => {}
                    Step::Idle { .. } => {
                        poll_descriptor();
                        outcome = "after polling";
                    }
                }
            }
            poster.join();
            reached(outcome);
        });
}

#[test]
fn room_wakes_a_blocked_producer() {
    Model::exhaustive().reaching(["ab"]).check(|| {
        let (mut mailbox, ledger) = open([1]);
        ledger.try_post(&mailbox.sender(), 'a').unwrap();
        let blocked = producer(&mailbox, &ledger, |sender, ledger| ledger.post(sender, 'b'));
        take(&mut mailbox);
        blocked.join().unwrap();
        take_all(&mut mailbox);
        reached(ledger.ran());
    });
}

#[test]
fn two_blocked_producers_both_get_room() {
    Model::bounded(1).reaching(["abc", "acb"]).check(|| {
        let (mut mailbox, ledger) = open([1]);
        ledger.try_post(&mailbox.sender(), 'a').unwrap();
        let blocked = ['b', 'c'].map(|name| {
            producer(&mailbox, &ledger, move |sender, ledger| ledger.post(sender, name))
        });
        receive(&mut mailbox, 3);
        blocked.into_iter().for_each(|thread| thread.join().unwrap());
        reached(ledger.ran());
    });
}

/// Only the owner can give the room back, so abandoning has to wake it.
#[test]
fn an_abandoned_reservation_unblocks_a_producer() {
    Model::bounded(2).reaching(["a"]).check(|| {
        let (mut mailbox, ledger) = open([1]);
        let poster = producer(&mailbox, &ledger, |sender, ledger| {
            drop(sender.reserve::<Letter>(0, Duration::ZERO).unwrap());
            ledger.post(sender, 'a').unwrap();
            sender.control().finish();
        });
        assert_eq!(mailbox.run(&mut ()).unwrap(), Exit::Finished);
        poster.join();
        take_all(&mut mailbox);
        reached(ledger.ran());
    });
}

/// The second wait takes the node of the first, which may still be in line.
#[test]
fn a_waiters_node_is_used_again() {
    Model::bounded(2).reaching(["abc"]).check(|| {
        let (mut mailbox, ledger) = open([1]);
        ledger.try_post(&mailbox.sender(), 'a').unwrap();
        let blocked = producer(&mailbox, &ledger, |sender, ledger| {
            ledger.post(sender, 'b').and(ledger.post(sender, 'c'))
        });
        receive(&mut mailbox, 3);
        blocked.join().unwrap();
        reached(ledger.ran());
    });
}

#[test]
fn a_called_producer_whose_room_is_taken_is_called_again() {
    Model::bounded(2).reaching(["ab", "acb"]).check(|| {
        let (mut mailbox, ledger) = open([1]);
        ledger.try_post(&mailbox.sender(), 'a').unwrap();
        let blocked = producer(&mailbox, &ledger, |sender, ledger| ledger.post(sender, 'b'));
        receive(&mut mailbox, 1);
        let barged = ledger.try_post(&mailbox.sender(), 'c').is_ok();
        receive(&mut mailbox, 1 + usize::from(barged));
        blocked.join().unwrap();
        reached(ledger.ran());
    });
}
