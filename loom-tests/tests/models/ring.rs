//! Claims, holes, void tickets and order. Nobody sleeps here, so the fences are left out.

use std::rc::Rc;
use std::time::Duration;

use corepost::mailbox::{Budget, Exit, Step, URGENT};
use corepost::model::AtomicBool;
use corepost::model::Ordering::{Acquire, Release};
use corepost_loom_tests::{Letter, Model, reached, spawn};

use crate::{open, owner, post_batch, producer, take, take_all, verdict};

fn exhaustive() -> Model {
    Model::exhaustive().without_fences()
}

#[test]
fn two_producers_share_exactly_the_capacity() {
    exhaustive().reaching(["a", "b", "ab", "ba"]).check_each([1, 2], |capacity| {
        let (mut mailbox, ledger) = open([capacity]);
        let other = producer(&mailbox, &ledger, |sender, ledger| ledger.try_post(sender, 'a'));
        let posts = [ledger.try_post(&mailbox.sender(), 'b'), other.join()];
        assert_eq!(posts.iter().flatten().count(), capacity);
        take_all(&mut mailbox);
        reached(ledger.ran());
    });
}

/// The owner posts too, so the other producer may learn of the room from that post.
#[test]
fn a_slot_is_reused_only_after_its_mail_has_run() {
    exhaustive().reaching(["ab", "ac"]).check(|| {
        let (mut mailbox, ledger) = open([1]);
        let sender = mailbox.sender();
        ledger.try_post(&sender, 'a').unwrap();
        let other = producer(&mailbox, &ledger, |sender, ledger| ledger.try_post(sender, 'b'));
        take(&mut mailbox);
        assert_ne!(ledger.try_post(&sender, 'c').is_ok(), other.join().is_ok());
        take_all(&mut mailbox);
        reached(ledger.ran());
    });
}

#[test]
fn two_producers_wrap_around() {
    Model::bounded(2).without_fences().reaching([2, 3, 4]).check(|| {
        let (mut mailbox, ledger) = open([2]);
        let sender = mailbox.sender();
        // Three of the four slots are used up, and one mail waits.
        for name in ['x', 'y', 'z'] {
            take(&mut mailbox);
            ledger.try_post(&sender, name).unwrap();
        }
        let producers = [&['a', 'b'][..], &['c']].map(|names| {
            producer(&mailbox, &ledger, move |sender, ledger| {
                names.iter().filter(|&&name| ledger.try_post(sender, name).is_ok()).count()
            })
        });
        take(&mut mailbox);
        take(&mut mailbox);
        let accepted: usize = producers.into_iter().map(|thread| thread.join()).sum();
        take_all(&mut mailbox);
        let ran = ledger.ran();
        assert!(ran.starts_with("xyz") && !ran.replace('c', "").contains("ba"), "{ran}");
        assert_eq!(ran.len(), 3 + accepted);
        reached(1 + accepted);
    });
}

#[test]
fn holes_that_fill_in_order_run_in_order() {
    exhaustive().reaching(["", "a", "ab"]).check(|| {
        let (mut mailbox, ledger) = open([2]);
        let sender = mailbox.sender();
        let holes = ['a', 'b'].map(|name| (name, sender.reserve::<Letter>(0, Duration::ZERO)));
        assert!(!take(&mut mailbox));
        let seen = ledger.clone();
        let owner = owner(mailbox, move |mailbox| {
            take(mailbox);
            take(mailbox);
            reached(seen.ran());
        });
        for (name, hole) in holes {
            hole.unwrap().commit(ledger.letter(name)).unwrap();
        }
        take_all(&mut owner());
        assert_eq!(ledger.ran(), "ab");
    });
}

#[test]
fn a_post_that_happens_before_another_threads_runs_first() {
    Model::bounded(3).without_fences().reaching(["", "a", "ab"]).check(|| {
        let (mut mailbox, ledger) = open([2]);
        let posted = Rc::new(AtomicBool::new(false));
        let told = Rc::clone(&posted);
        let first = producer(&mailbox, &ledger, move |sender, ledger| {
            ledger.try_post(sender, 'a').unwrap();
            posted.store(true, Release);
        });
        let second = producer(&mailbox, &ledger, move |sender, ledger| {
            told.load(Acquire).then(|| ledger.try_post(sender, 'b').unwrap())
        });
        take(&mut mailbox);
        take(&mut mailbox);
        reached(ledger.ran());
        first.join();
        let expected = if second.join().is_some() { "ab" } else { "a" };
        take_all(&mut mailbox);
        assert_eq!(ledger.ran(), expected);
    });
}

#[test]
fn a_producer_that_draws_a_void_ticket_claims_again() {
    exhaustive().reaching(["accepted", "full"]).check(|| {
        let (mut mailbox, ledger) = open([2]);
        let sender = mailbox.sender();
        let hole = sender.reserve::<Letter>(0, Duration::ZERO).unwrap();
        // After these, the next ticket is that of the hole's slot.
        for name in ['x', 'y', 'z'] {
            take(&mut mailbox);
            ledger.try_post(&sender, name).unwrap();
        }
        let owner = owner(mailbox, |mailbox| assert!(take(mailbox)));
        let post = ledger.try_post(&sender, 'b');
        hole.commit(ledger.letter('a')).unwrap();
        take_all(&mut owner());
        assert_eq!(
            ledger.ran().replace(['x', 'y', 'z'], ""),
            if post.is_ok() { "ab" } else { "a" }
        );
        reached(verdict(post));
    });
}

#[test]
fn a_batch_claims_half_the_capacity_at_a_time() {
    exhaustive().reaching(["xabc", "abxc", "abcx"]).check(|| {
        let (mut mailbox, ledger) = open([4]);
        let other = producer(&mailbox, &ledger, |sender, ledger| ledger.try_post(sender, 'x'));
        post_batch(&mailbox.sender(), &ledger, "abc").unwrap();
        other.join().unwrap();
        take_all(&mut mailbox);
        reached(ledger.ran());
    });
}

#[test]
fn a_batch_runs_in_order_while_it_is_written() {
    exhaustive().reaching(["", "a", "ab"]).check(|| {
        let (mut mailbox, ledger) = open([4]);
        let batch = producer(&mailbox, &ledger, |sender, ledger| post_batch(sender, ledger, "ab"));
        take(&mut mailbox);
        take(&mut mailbox);
        reached(ledger.ran());
        batch.join().unwrap();
        take_all(&mut mailbox);
        assert_eq!(ledger.ran(), "ab");
    });
}

/// The loop runs mail that follows in the same class by a shorter path.
#[test]
fn a_step_takes_mail_in_a_streak() {
    exhaustive().reaching(["a", "ab"]).check(|| {
        let (mut mailbox, ledger) = open([1, 2]);
        ledger.try_post(&mailbox.sender(), 'a').unwrap();
        let poster = producer(&mailbox, &ledger, |sender, ledger| ledger.try_post(sender, 'b'));
        let _ = mailbox.step(&mut (), Budget::count(2)).unwrap();
        reached(ledger.ran());
        poster.join().unwrap();
    });
}

#[test]
fn an_abandoned_reservation_gives_its_room_back() {
    exhaustive().reaching(["accepted", "full"]).check(|| {
        let (mut mailbox, ledger) = open([1]);
        let poster = producer(&mailbox, &ledger, |sender, ledger| {
            drop(sender.reserve::<Letter>(0, Duration::ZERO).unwrap());
            ledger.try_post(sender, 'a')
        });
        take(&mut mailbox);
        reached(verdict(poster.join()));
        take_all(&mut mailbox);
        ledger.try_post(&mailbox.sender(), 'b').unwrap();
        assert_eq!(verdict(ledger.try_post(&mailbox.sender(), 'c')), "full");
    });
}

/// The lower class is full. Mail `a` notes whether the urgent post has happened before its end.
#[test]
fn urgent_mail_has_its_own_room_and_runs_next() {
    exhaustive().reaching(["ua", "au", "a"]).check(|| {
        let (mut mailbox, ledger) = open([1, 2]);
        let (sender, posted) = (mailbox.sender(), std::sync::Arc::new(AtomicBool::new(false)));
        let (a, told, seen) = (ledger.letter('a'), posted.clone(), ledger.clone());
        let overtaken = std::sync::Arc::new(std::sync::OnceLock::new());
        let must_be_overtaken = overtaken.clone();
        let first = move |_: &mut (), _: &mut _| {
            a.open();
            overtaken.set(told.load(Acquire)).unwrap();
        };
        sender.try_post(first).unwrap();
        sender
            .try_post(move |_, cx| {
                assert!(seen.ran().contains('u') || must_be_overtaken.get() == Some(&false));
                reached(seen.ran());
                cx.finish();
            })
            .unwrap();
        let urgent =
            spawn((sender.with_class(URGENT).unwrap(), ledger), move |(sender, ledger)| {
                ledger.try_post(sender, 'u').unwrap();
                posted.store(true, Release);
            });
        let step = mailbox.step(&mut (), Budget::UNLIMITED).unwrap();
        assert_eq!(step, Step::Exited(Exit::Finished));
        urgent.join();
    });
}
