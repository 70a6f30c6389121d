//! A task's states and its slot, in every interleaving. These tasks run on a thread of the model's,
//! which leaves out the hand-overs to a new thread and the join; `tasks` has those, with a bound.

use std::sync::mpsc;

use corepost::model::Threadless;
use corepost::task::{Executor, Task, TaskOptions, TaskState, from_fn};
use corepost::{Error, Result};
use corepost_loom_tests::{Model, Secret, Thread, reached, spawn};

fn reserve(executor: &Executor) -> Result<Threadless> {
    Threadless::reserve(executor, TaskOptions::default())
}

/// Runs a task that `race` has cancelled from another thread. The outcome is what its listener heard.
fn listen_to(race: impl FnOnce(Threadless)) {
    let (tell, heard) = mpsc::channel();
    let options = TaskOptions::default().on_state(move |_, state| tell.send(state).unwrap());
    let executor = Executor::unpinned(1).unwrap();
    let threadless = Threadless::reserve(&executor, options).unwrap();
    let task = threadless.task().clone();
    race(threadless);

    let heard: Vec<_> = heard.try_iter().collect();
    assert!(task.has_ended() && executor.free_slots() == 1);
    assert_eq!(heard.last(), Some(&task.state()));
    assert_eq!(task.failure().is_some(), task.state() == TaskState::Failed);
    reached(heard.iter().map(TaskState::to_string).collect::<Vec<_>>().join(" "));
}

fn cancel(task: &Task) -> Thread<Task, ()> {
    spawn(task.clone(), |task| task.cancel())
}

const RAN_AND_CANCELLED: &str = "DEPLOYING INITIALIZING RUNNING CANCELING CANCELED";

#[test]
fn cancel_against_start() {
    let outcomes = [
        "CANCELING CANCELED",
        "DEPLOYING CANCELING CANCELED",
        "DEPLOYING INITIALIZING CANCELING CANCELED",
        RAN_AND_CANCELLED,
    ];
    Model::exhaustive().reaching(outcomes).check(|| {
        listen_to(|threadless| {
            let canceller = cancel(threadless.task());
            threadless.run(from_fn(move |_| canceller.join()));
        });
    });
}

#[test]
fn cancel_against_finish_and_failure() {
    let outcomes = [
        RAN_AND_CANCELLED,
        "DEPLOYING INITIALIZING RUNNING FINISHED",
        "DEPLOYING INITIALIZING RUNNING FAILED",
    ];
    Model::exhaustive().reaching(outcomes).check_each([false, true], |fails| {
        listen_to(|threadless| {
            let (give, canceller) = mpsc::channel();
            threadless.run(from_fn(move |env| {
                give.send(cancel(env.task())).unwrap();
                if fails { Err(Error::failed("on purpose")) } else { Ok(()) }
            }));
            canceller.try_recv().unwrap().join();
        });
    });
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
    Model::bounded(3).without_fences().reaching(outcomes).check(|| {
        let executor = std::sync::Arc::new(Executor::unpinned(1).unwrap());
        let first = reserve(&executor).unwrap();
        let submitters = [(); 2].map(|()| spawn(executor.clone(), |executor| reserve(executor)));
        first.run(from_fn(|_| ()));
        let [one, other] = submitters.map(|submitter| submitter.join());
        reached(format!("{} {}", one.is_ok(), other.is_ok()));
    });
}
