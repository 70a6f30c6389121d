//! Cancel and stop against a task's start, finish and failure.

use std::sync::mpsc;
use std::time::Duration;

use corepost::mailbox::Unowned;
use corepost::task::{Deployment, Executor, MailboxTask, Task, TaskOptions, TaskState, from_fn};
use corepost::{Error, Result};
use corepost_loom_tests::{Ledger, Model, Secret, reached, set_up, spawn};

use crate::{options, verdict};

/// A task whose thread waits for its invokable.
fn deploy() -> Deployment {
    set_up(|| Deployment::new(TaskOptions::named("model")).unwrap())
}

fn join(task: &Task) -> String {
    task.join(Duration::MAX).map_or_else(|error| error.kind().to_string(), |()| "finished".into())
}

/// Cancels a task as it starts. The outcome is what its listener heard, and what join says.
fn cancel_a_task_that_returns(result: fn() -> Result<()>) {
    let (tell, heard) = mpsc::channel();
    let listener = move |_: &Task, state: TaskState| tell.send(state.to_string()).unwrap();
    let deployment = set_up(|| Deployment::new(TaskOptions::named("model").on_state(listener)));
    let task = deployment.unwrap().start(from_fn(move |_| result()));
    task.cancel();
    let end = join(&task);
    reached(format!("{}: {end}", heard.try_iter().collect::<Vec<_>>().join(" ")));
}

const CANCELLED: [&str; 3] = [
    "DEPLOYING CANCELING CANCELED: cancelled",
    "DEPLOYING INITIALIZING CANCELING CANCELED: cancelled",
    "DEPLOYING INITIALIZING RUNNING CANCELING CANCELED: cancelled",
];

#[test]
fn cancel_against_start_and_finish() {
    let outcomes = CANCELLED.iter().chain(&["DEPLOYING INITIALIZING RUNNING FINISHED: finished"]);
    Model::bounded(3).reaching(outcomes).check(|| cancel_a_task_that_returns(|| Ok(())));
}

#[test]
fn cancel_against_failure() {
    let outcomes = CANCELLED.iter().chain(&["DEPLOYING INITIALIZING RUNNING FAILED: failed"]);
    let failure = || Err(Error::failed("on purpose"));
    Model::bounded(3).reaching(outcomes).check(move || cancel_a_task_that_returns(failure));
}

/// The task's own thread is waiting to start, and so takes no part in the race.
#[test]
fn the_first_of_cancel_and_fail_decides() {
    Model::exhaustive().reaching(["CANCELING false", "FAILED true"]).check(|| {
        let deployment = deploy();
        let task = deployment.task();
        let failer = spawn(task.clone(), |task| task.fail(Error::failed("on purpose")));
        task.cancel();
        reached(format!("{} {}", task.state(), task.failure().is_some()));
        failer.join();
        loom::stop_exploring();
    });
}

#[test]
fn whoever_sees_it_finished_sees_its_work() {
    Model::exhaustive().reaching([false, true]).check(|| {
        let (written, read) = Secret::pair();
        let task = deploy().start(from_fn(move |_| written.set(1)));
        let finished = task.state() == TaskState::Finished;
        assert!(!finished || read.get() == 1);
        reached(finished);
    });
}

/// The cancel may come before the task has been told which mailbox to close.
#[test]
fn cancel_ends_a_mailbox_task() {
    Model::bounded(3).reaching(["cancelled: a ran", "cancelled: a released"]).check(|| {
        let (mailbox, ledger) = (Unowned::new(&options([1])).unwrap(), Ledger::default());
        ledger.try_post(&mailbox.sender(), 'a').unwrap();
        let task = deploy().start(MailboxTask::new(mailbox, ()));
        task.cancel();
        reached(format!("{}: {}", join(&task), ledger.fates()));
    });
}

#[test]
fn a_stopped_task_runs_every_accepted_post() {
    Model::bounded(2).reaching(["accepted: a ran", "closed: a refused"]).check(|| {
        let (mailbox, ledger) = (Unowned::new(&options([1])).unwrap(), Ledger::default());
        let (deployment, sender) = (deploy(), mailbox.sender());
        let poster = spawn((sender, ledger.clone()), |(to, ledger)| ledger.try_post(to, 'a'));
        let task = deployment.start(MailboxTask::new(mailbox, ()));
        task.stop();
        assert_eq!(join(&task), "finished");
        reached(format!("{}: {}", verdict(poster.join()), ledger.fates()));
    });
}

#[test]
fn a_slot_is_free_only_after_its_task_has_done() {
    Model::bounded(3).reaching(["finished", "no free slot"]).check(|| {
        let (executor, (written, read)) = (Executor::unpinned(1).unwrap(), Secret::pair());
        let first = set_up(|| executor.deploy(TaskOptions::named("first")).unwrap());
        let _first = first.start(from_fn(move |_| written.set(1)));
        let second = from_fn(move |_| assert_eq!(read.get(), 1));
        match executor.submit(TaskOptions::named("second"), second) {
            Ok(task) => reached(join(&task)),
            Err(error) => reached(error.kind()),
        }
    });
}
