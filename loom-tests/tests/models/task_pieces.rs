//! A task's states and its slot, in every interleaving. These tasks run on a thread of the model's,
//! which leaves out the hand-overs to a new thread and the join; `tasks` has those, with a bound.

use std::sync::mpsc;

use corepost::model::Threadless;
use corepost::task::{Executor, Task, TaskOptions, TaskState, from_fn};
use corepost::{Error, Result};
use corepost_loom_tests::{Model, Secret, reached, spawn};

fn reserve(executor: &Executor) -> Result<Threadless> {
    Threadless::reserve(executor, TaskOptions::default())
}

/// Cancels a task at any point of its life. The outcome is what its listener heard.
fn cancel_a_task_that_returns(result: fn() -> Result<()>) {
    let (tell, heard) = mpsc::channel();
    let options = TaskOptions::default().on_state(move |_, state| tell.send(state).unwrap());
    let executor = Executor::unpinned(1).unwrap();
    let threadless = Threadless::reserve(&executor, options).unwrap();
    let canceller = spawn(threadless.task().clone(), |task| task.cancel());
    threadless.run(from_fn(move |_| result()));
    let (task, ()): (Task, _) = canceller.finish();

    let heard: Vec<_> = heard.try_iter().collect();
    assert!(task.has_ended() && executor.free_slots() == 1);
    assert_eq!(heard.last(), Some(&task.state()));
    assert_eq!(task.failure().is_some(), task.state() == TaskState::Failed);
    reached(heard.iter().map(TaskState::to_string).collect::<Vec<_>>().join(" "));
}

const CANCELLED: [&str; 4] = [
    "CANCELING CANCELED",
    "DEPLOYING CANCELING CANCELED",
    "DEPLOYING INITIALIZING CANCELING CANCELED",
    "DEPLOYING INITIALIZING RUNNING CANCELING CANCELED",
];

#[test]
fn cancel_against_start_and_finish() {
    let outcomes = CANCELLED.iter().chain(&["DEPLOYING INITIALIZING RUNNING FINISHED"]);
    Model::exhaustive().reaching(outcomes).check(|| cancel_a_task_that_returns(|| Ok(())));
}

#[test]
fn cancel_against_start_and_failure() {
    let outcomes = CANCELLED.iter().chain(&["DEPLOYING INITIALIZING RUNNING FAILED"]);
    let failure = || Err(Error::failed("on purpose"));
    Model::exhaustive().reaching(outcomes).check(move || cancel_a_task_that_returns(failure));
}

#[test]
fn a_slots_next_task_sees_all_that_the_last_did() {
    Model::exhaustive().without_fences().reaching(["reused", "no free slot"]).check(|| {
        let (executor, (written, read)) = (Executor::unpinned(1).unwrap(), Secret::pair());
        let first = reserve(&executor).unwrap();
        let submitter = spawn(executor, move |executor| {
            reserve(executor).inspect(|_| assert_eq!(read.get(), 1))
        });
        first.run(from_fn(move |_| written.set(1)));
        reached(
            submitter.join().map_or_else(|error| error.kind().to_string(), |_| "reused".into()),
        );
    });
}

#[test]
fn a_slot_that_comes_free_goes_to_at_most_one_of_two_submitters() {
    let outcomes = ["false false", "true false", "false true"];
    Model::exhaustive().without_fences().reaching(outcomes).check(|| {
        let executor = std::sync::Arc::new(Executor::unpinned(1).unwrap());
        let first = reserve(&executor).unwrap();
        let submitters = [(); 2].map(|()| spawn(executor.clone(), |executor| reserve(executor)));
        first.run(from_fn(|_| ()));
        let [one, other] = submitters.map(|submitter| submitter.join());
        reached(format!("{} {}", one.is_ok(), other.is_ok()));
    });
}
