//! The smallest model of each core protocol. `make test` runs these.

use std::time::Duration;

use corepost::mailbox::Exit;
use corepost_loom_tests::{Letter, Model, reached, spawn};

use crate::{open, producer, take, take_all};

#[test]
fn post_and_take() {
    Model::exhaustive().without_fences().reaching(["", "a", "ab"]).check(|| {
        let (mut mailbox, ledger) = open([2]);
        let poster = producer(&mailbox, &ledger, |sender, ledger| {
            ledger.try_post(sender, 'a').and(ledger.try_post(sender, 'b'))
        });
        take(&mut mailbox);
        take(&mut mailbox);
        reached(ledger.ran());
        poster.join().unwrap();
        take_all(&mut mailbox);
        assert_eq!(ledger.ran(), "ab");
    });
}

#[test]
fn mail_runs_past_a_hole() {
    Model::exhaustive().without_fences().reaching(["ab", "ba"]).check(|| {
        let (mut mailbox, ledger) = open([2]);
        let poster = producer(&mailbox, &ledger, |sender, ledger| {
            let hole = sender.reserve::<Letter>(0, Duration::ZERO).unwrap();
            ledger.try_post(sender, 'b').unwrap();
            hole.commit(ledger.letter('a')).unwrap();
        });
        take(&mut mailbox);
        poster.join();
        take_all(&mut mailbox);
        reached(ledger.ran());
    });
}

#[test]
fn a_post_wakes_the_owner() {
    Model::exhaustive().and_with_barrier_bounded(3).reaching(["woke"]).check(|| {
        let (mut mailbox, _) = open([1]);
        let poster = spawn(mailbox.sender(), |sender| sender.post(|_, cx| cx.finish()).unwrap());
        assert_eq!(mailbox.run(&mut ()).unwrap(), Exit::Finished);
        poster.join();
        reached("woke");
    });
}

#[test]
fn post_against_close() {
    Model::exhaustive().with_and_without_barrier().reaching(["a refused", "a released"]).check(
        || {
            let (mut mailbox, ledger) = open([1]);
            let poster = producer(&mailbox, &ledger, |sender, ledger| ledger.try_post(sender, 'a'));
            mailbox.close().unwrap();
            let _ = poster.join();
            reached(ledger.fates());
        },
    );
}
