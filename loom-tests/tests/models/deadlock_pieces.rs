//! The notes of waiting threads, with no mailbox or event around them. Nobody really sleeps.

use corepost::model::{ModelParty, ModelWait};
use corepost_loom_tests::{Model, reached, spawn};

type Party = &'static ModelParty;

/// The numbers of events.
const OURS: usize = 1;
const THEIRS: usize = 2;
const AN_OLD_ONE: usize = 3;

fn exhaustive() -> Model {
    Model::exhaustive().finding_deadlocks()
}

/// This thread's mailbox, and two that nobody owns yet. They outlive every wait.
fn parties() -> [Party; 3] {
    let parties: [Party; 3] = [(); 3].map(|()| &*Box::leak(Box::default()));
    parties[0].adopt();
    parties
}

/// The wait for `awaited` of a thread that owns `own`.
fn wait_of(own: Party, awaited: Party) -> ModelWait<'static> {
    let prepare = move |_: &mut ()| {
        own.adopt();
        awaited.wait(THEIRS)
    };
    spawn((), prepare).join()
}

#[test]
fn exactly_one_of_two_that_close_a_circle_fails() {
    exhaustive().reaching(["true false", "false true"]).check(|| {
        let [ours, theirs, _] = parties();
        let (own, other) = (theirs.wait(OURS), wait_of(theirs, ours));
        let other = spawn(other, |wait| wait.fails());
        reached(format!("{} {}", own.fails(), other.join()));
    });
}

/// This thread wakes the other, which may not have fallen asleep yet, and then waits for it.
#[test]
fn a_wait_that_has_been_answered_closes_no_circle() {
    exhaustive().reaching(["false false"]).check(|| {
        let [ours, theirs, _] = parties();
        let other = spawn(wait_of(theirs, ours), |wait| wait.fails());
        ModelWait::wake(THEIRS);
        let own = theirs.wait(OURS);
        reached(format!("{} {}", own.fails(), other.join()));
    });
}

/// The other thread sleeps for a mailbox that is not yet ours, and names us only after its wake-up.
#[test]
fn a_note_that_is_struck_out_lends_its_sleep_to_no_later_wait() {
    exhaustive().reaching(["false false"]).check(|| {
        let [_, theirs, third] = parties();
        let other = wait_of(theirs, third);
        assert!(!other.fails());
        third.adopt();
        let own = theirs.wait(OURS);
        let other = spawn(other, |wait| {
            ModelWait::wake(THEIRS);
            wait.fails()
        });
        reached(format!("{} {}", own.fails(), other.join()));
    });
}

/// A third thread has slept for us. Its note goes to the one that we wait for, which never sleeps.
#[test]
fn a_notes_next_user_is_not_taken_for_its_last() {
    exhaustive().reaching([false]).check(|| {
        let [ours, theirs, third] = parties();
        let last = wait_of(third, ours);
        assert!(!last.fails());
        let own = theirs.wait(OURS);
        let other = spawn((), move |()| {
            theirs.adopt();
            drop(last);
            third.wait(THEIRS)
        });
        reached(own.fails());
        other.join();
    });
}

/// The other thread has slept for us before, and now falls asleep for another mailbox.
#[test]
fn a_new_sleep_is_not_taken_for_one_on_the_last_mailbox() {
    exhaustive().reaching(["false false"]).check(|| {
        let [ours, theirs, third] = parties();
        let wait_twice = move |_: &mut ()| {
            theirs.adopt();
            assert!(!ours.wait(THEIRS).fails());
            third.wait(THEIRS)
        };
        let (other, own) = (spawn((), wait_twice).join(), theirs.wait(OURS));
        let other = spawn(other, |wait| wait.fails());
        reached(format!("{} {}", own.fails(), other.join()));
    });
}

#[test]
fn a_late_wake_up_leaves_the_next_wait_alone() {
    exhaustive().reaching([true]).check(|| {
        let [ours, theirs, _] = parties();
        let old = theirs.wait(AN_OLD_ONE);
        let other = wait_of(theirs, ours);
        let waker = spawn((), |()| ModelWait::wake(AN_OLD_ONE));
        drop(old);
        let own = theirs.wait(OURS);
        waker.join();
        assert!(!other.fails());
        reached(own.fails());
    });
}

#[test]
fn a_mailbox_that_was_given_up_closes_no_circle() {
    exhaustive().reaching([false]).check(|| {
        let [ours, theirs, _] = parties();
        let other = spawn((), move |()| {
            theirs.adopt();
            let wait = ours.wait(THEIRS);
            assert!(!wait.fails());
            wait
        });
        ours.disown();
        let _asleep = other.join();
        reached(theirs.wait(OURS).fails());
    });
}
