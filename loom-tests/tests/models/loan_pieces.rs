//! The beginning and the end of a loan of the tail. A thread's first claim borrows it.

use corepost::model::ModelRing;
use corepost_loom_tests::{Model, ahead, reached, spawn};

use crate::loans::borrow_tail;

fn exhaustive() -> Model {
    Model::exhaustive().lending()
}

#[test]
fn a_recall_counts_the_borrowers_claim_exactly_if_it_stands() {
    exhaustive().reaching([1, 2]).check(|| {
        let tail = borrow_tail();
        let closer = spawn(tail.clone(), |tail| tail.close());
        let drawn = 1 + u64::from(tail.claim_plainly().is_some());
        closer.join();
        assert_eq!(tail.drawn(), drawn);
        reached(drawn);
    });
}

#[test]
fn a_loan_that_is_just_beginning_can_be_recalled() {
    exhaustive().reaching([0]).check(|| {
        let (tail, _) = ModelRing::new(2);
        let closer = spawn(tail.clone(), |tail| tail.close());
        tail.borrow();
        closer.join();
        assert!(tail.is_closed() && tail.claim().is_none());
        reached(tail.drawn());
    });
}

#[test]
fn a_loan_that_is_just_beginning_can_be_counted() {
    exhaustive().reaching([0, 1]).check(|| {
        let (tail, _) = ModelRing::new(2);
        let reader = spawn(tail.clone(), |tail| tail.drawn());
        assert_eq!(tail.claim(), Some(0));
        reached(reader.join());
    });
}

/// It may not have heard of the sleep when it asks for the loan.
#[test]
fn a_post_that_borrows_the_tail_wakes_a_reader_that_is_asleep() {
    exhaustive().reaching([true]).check(|| {
        let (ring, mut reader) = ModelRing::new(2);
        let poster = spawn(ring, |ring| ring.post('a').unwrap());
        assert!(!ahead(|| reader.stays_awake()));
        reached(poster.join());
    });
}
