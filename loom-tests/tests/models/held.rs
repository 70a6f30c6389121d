//! Lock-freedom: a thread is held before each of its steps in turn, until the others are done.

use std::time::Duration;

use corepost::mailbox::{Mailbox, Sender};
use corepost_loom_tests::{Ledger, Letter, Model, hold_at, reached, set_up, spawn};

use crate::{open, owner, post_batch, producer, receive, take_all};

/// More steps than a post or a raise takes, and than a blocked post does. `hold` checks both.
const STEPS: usize = 32;
const STEPS_WHEN_BLOCKED: usize = 96;
const OUTCOMES: [&str; 2] = ["held", "finished first"];

fn hold<T>(
    (step, steps): (usize, usize),
    body: impl FnOnce() -> T,
    meanwhile: impl FnOnce() + 'static,
) -> T {
    let (result, held) = hold_at(step, body, meanwhile);
    assert!(!held || step + 1 < steps, "some steps are not tried");
    reached(OUTCOMES[usize::from(!held)]);
    result
}

/// Each way to post `a`, and maybe `b`, at each step.
fn posts() -> impl Iterator<Item = (fn(&Sender<()>, &Ledger), usize)> {
    let posts: [fn(&Sender<()>, &Ledger); 3] = [
        |sender, ledger| _ = ledger.try_post(sender, 'a'),
        |sender, ledger| _ = post_batch(sender, ledger, "ab"),
        |sender, _| drop(sender.reserve::<Letter>(0, Duration::ZERO)),
    ];
    posts.into_iter().flat_map(|post| (0..STEPS).map(move |step| (post, step)))
}

/// Holds `post` at `step` while the owner thread does `meanwhile`, and then stops gracefully.
fn hold_post(
    (post, step): (fn(&Sender<()>, &Ledger), usize),
    meanwhile: fn(&mut Mailbox<()>, &Ledger),
) -> Ledger {
    let (mailbox, ledger) = open([4]);
    let (sender, book, (give, back)) =
        (mailbox.sender(), ledger.clone(), std::sync::mpsc::channel());
    let others = move || {
        give.send(owner(mailbox, move |mailbox| meanwhile(mailbox, &book))()).unwrap();
    };
    hold((step, STEPS), || post(&sender, &ledger), others);
    back.try_recv().unwrap().shutdown(&mut ()).unwrap();
    ledger
}

#[test]
fn other_mail_goes_three_laps_past_a_held_post() {
    Model::exhaustive().with_and_without_barrier().reaching(OUTCOMES).check_each(posts(), |case| {
        let ledger = hold_post(case, |mailbox, ledger| {
            for name in 'A'..='X' {
                take_all(mailbox);
                ledger.try_post(&mailbox.sender(), name).unwrap();
                take_all(mailbox);
                assert!(ledger.ran().ends_with(name));
            }
        });
        assert!(!ledger.fates().contains(" re"), "all must run: {}", ledger.fates());
    });
}

#[test]
fn a_stop_does_not_wait_for_a_held_post() {
    Model::exhaustive().with_and_without_barrier().reaching(OUTCOMES).check_each(posts(), |case| {
        let ledger = hold_post(case, |mailbox, ledger| {
            ledger.try_post(&mailbox.sender(), 'x').unwrap();
            mailbox.shutdown(&mut ()).unwrap();
        });
        assert!(ledger.fates().ends_with("x ran"));
    });
}

/// Among the steps are those between deciding to wake the owner and waking it.
#[test]
fn a_held_waker_leaves_the_next_to_wake_the_owner() {
    Model::bounded(2).reaching(OUTCOMES).check_each(0..STEPS, |step| {
        let (mailbox, ledger) = open([2]);
        let (sender, other) = (mailbox.sender(), mailbox.sender());
        let owner = owner(mailbox, |mailbox| _ = mailbox.run(&mut ()).unwrap());
        let others = move || {
            spawn(other, |other| other.try_post(|_, cx| cx.finish()).unwrap()).join();
            owner();
        };
        let _ = hold((step, STEPS), || ledger.try_post(&sender, 'a'), others);
        ledger.fates();
    });
}

#[test]
fn a_held_raise_leaves_the_next_to_call_the_signal() {
    Model::bounded(2).reaching(OUTCOMES).check_each(0..STEPS, |step| {
        let (mut mailbox, _) = open([1]);
        let signal = mailbox.signal(0, |_, _| ());
        let (other, owner) = (signal.clone(), owner(mailbox, |mailbox| receive(mailbox, 1)));
        let others = move || {
            spawn(other, |other| other.raise()).join();
            owner();
        };
        hold((step, STEPS), || signal.raise(), others);
    });
}

/// Both producers find the class full. Room comes for both, and one of them does not move.
#[test]
fn a_held_blocked_producer_strands_no_other() {
    Model::bounded(1).reaching(OUTCOMES).check_each(0..STEPS_WHEN_BLOCKED, |step| {
        let (mailbox, ledger) = open([2]);
        let sender = mailbox.sender();
        post_batch(&sender, &ledger, "xy").unwrap();
        let other =
            set_up(|| producer(&mailbox, &ledger, |sender, ledger| ledger.post(sender, 'b')));
        let owner = owner(mailbox, |mailbox| mailbox.drain(&mut ()).unwrap());
        let others = move || {
            other.join().unwrap();
            owner();
        };
        let _ = hold((step, STEPS_WHEN_BLOCKED), || ledger.post(&sender, 'a'), others);
    });
}
