//! Two owners that wait for each other. No sleep times out here, so a circle must be found at once.

use std::time::Duration;

use corepost::ErrorKind;
use corepost::mailbox::{Mailbox, Sender, Unowned};
use corepost_loom_tests::{Model, race, reached, set_up, spawn};

use crate::{open, options, verdict};

type Part = fn(&mut Mailbox<()>, &Sender<()>) -> String;

/// Plays each part on a thread that owns a mailbox, with a sender to the other's.
fn play(first: Part, second: Part) -> String {
    let ((mut own, _), other) = (open([1]), Unowned::<()>::new(&options([1])).unwrap());
    let (to_own, to_other) = (own.sender(), other.sender());
    let thread = spawn(to_own, move |to_own| {
        let mut other = other.adopt();
        // It waits here until the search begins.
        other.yield_now(&mut (), 0).unwrap();
        second(&mut other, to_own)
    });
    race(|| {
        to_other.try_post(|_, _| ()).unwrap();
        let outcome = first(&mut own, &to_other);
        drop(own);
        format!("{outcome}, {}", thread.join())
    })
}

fn call(other: &Sender<()>) -> Result<(), ErrorKind> {
    other.call(|_, _| (), Duration::MAX).map_err(|error| error.kind())
}

/// The one that fails closes its mailbox, which ends the other's wait.
#[test]
fn exactly_one_wait_of_a_circle_fails() {
    let outcomes = ["deadlock, closed", "closed, deadlock"];
    // A stretch is long enough for both to find the circle.
    Model::bounded(2).in_stretches(160).finding_deadlocks().reaching(outcomes).check(|| {
        let calls: Part = |_, other| verdict(call(other));
        reached(play(calls, calls));
    });
}

/// The second waits for the first, which it has just woken but which may not have run yet.
#[test]
fn a_wait_that_has_been_answered_closes_no_circle() {
    let model = Model::bounded(2).in_stretches(80).finding_deadlocks();
    model.reaching(["accepted, accepted"]).check(|| {
        let asks_and_then_serves: Part = |own, other| {
            let outcome = verdict(call(other));
            own.yield_now(&mut (), 0).unwrap();
            outcome
        };
        let serves_and_then_asks: Part = |own, other| {
            own.yield_now(&mut (), 0).unwrap();
            verdict(call(other))
        };
        reached(play(asks_and_then_serves, serves_and_then_asks));
    });
}

/// Both may find the circle, and read its notes at the same time.
#[test]
fn the_wait_that_fails_names_the_task() {
    use corepost::task::{MailboxTask, Task, TaskOptions};

    Model::bounded(2).finding_deadlocks().reaching([1]).check(|| {
        let ((own, _), other) = (open([1]), Unowned::<()>::new(&options([2])).unwrap());
        let (to_own, to_other) = (own.sender(), other.sender());
        let task = set_up(|| Task::spawn(TaskOptions::named("a"), MailboxTask::new(other, ())));
        let call = |to: &Sender<()>| to.call(|_, _| (), Duration::MAX);
        let mut theirs = to_other.ask(move |_, _| call(&to_own), Duration::ZERO).unwrap();
        let ours = call(&to_other);
        loom::stop_exploring();
        drop(own);
        let errors = [ours, theirs.wait(Duration::MAX).unwrap()].into_iter().flat_map(Result::err);
        let errors = Vec::from_iter(errors.filter(|it| it.kind() == ErrorKind::Deadlock));
        assert!(errors.iter().all(|it| it.to_string().contains("task \"a\"")), "{errors:?}");
        reached(errors.len());
        let task = task.unwrap();
        task.stop();
        task.join(Duration::MAX).unwrap();
    });
}
