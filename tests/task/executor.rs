//! Slots, and submitting several tasks as one.

use std::sync::Arc;

use corepost::task::{Executor, allowed_cores};

use super::*;

fn named(name: &str) -> TaskOptions {
    TaskOptions::named(name)
}

#[test]
fn a_slot_is_held_until_its_task_ends() {
    let executor = Executor::unpinned(2).unwrap();
    let [first, second] = ["a", "b"].map(|name| executor.submit(named(name), idler()).unwrap());
    assert_eq!(executor.tasks(), [first.clone(), second.clone()]);
    assert_error(executor.submit(named("c"), idler()), ErrorKind::NoFreeSlot, "0 of 2");

    first.stop();
    first.join(PATIENCE).unwrap();
    assert_eq!((executor.tasks(), executor.free_slots()), (vec![second], 1));
    let third = executor.submit(named("c"), idler()).unwrap();

    executor.shutdown(PATIENCE).unwrap();
    assert_eq!(third.state(), TaskState::Canceled);
    assert_error(executor.submit(named("d"), idler()), ErrorKind::Closed, "shut down");
}

#[test]
fn a_count_of_slots_or_a_core_out_of_range_is_refused() {
    assert_error(Executor::unpinned(0), ErrorKind::InvalidArgument, "slots");
    assert_error(Executor::unpinned(usize::MAX), ErrorKind::InvalidArgument, "slots");
    assert_error(Executor::new([Some(usize::MAX)]), ErrorKind::InvalidArgument, "core");
}

#[test]
fn tasks_submitted_together_all_start_or_none_does() {
    let executor = Executor::unpinned(3).unwrap();
    let (report, started) = channel();
    let submit = |options: Vec<TaskOptions>| {
        let start = |deployment: corepost::task::Deployment| {
            let report = report.clone();
            deployment.start(from_fn(move |_| report.send(()).unwrap()))
        };
        executor.deploy_all(options).map(|all| Vec::from_iter(all.into_iter().map(start)))
    };
    assert_error(submit(["a"; 4].map(named).into()), ErrorKind::NoFreeSlot, "4 needed");
    let refusing = named("b").on_start(|| Err(Error::failed("hook")));
    assert_error(submit(vec![named("a"), refusing, named("c")]), ErrorKind::Failed, "hook");
    assert_eq!((executor.free_slots(), started.try_iter().count()), (3, 0));

    for task in submit(["a"; 3].map(named).into()).unwrap() {
        task.join(PATIENCE).unwrap();
    }
    assert_eq!(started.try_iter().count(), 3);
}

#[test]
#[cfg(any(target_os = "linux", windows))]
fn a_task_that_names_a_core_gets_the_slot_that_is_tied_to_it() {
    let core = allowed_cores()[0];
    let executor = Executor::new([Some(core), None]).unwrap();
    let both = executor.deploy_all(vec![named("any"), named("picky").core(core)]).unwrap();
    assert_eq!([both[0].task().core(), both[1].task().core()], [None, Some(core)]);
    drop(both);

    let executor = Executor::new([Some(core)]).unwrap();
    assert_error(executor.deploy(named("x").core(core + 1)), ErrorKind::NoFreeSlot, "needs core");
    assert_eq!(executor.deploy(named("x")).unwrap().task().core(), Some(core));
}

#[test]
fn a_registered_invokable_is_submitted_by_name() {
    let executor = Executor::unpinned(1).unwrap();
    let echo = |argument: &[u8]| {
        let text = String::from_utf8(argument.to_vec()).map_err(Error::failed)?;
        Ok(from_fn(|_| Err(Error::failed(text))))
    };
    executor.register("echo", echo).unwrap();
    assert_error(executor.register("echo", echo), ErrorKind::InvalidArgument, "already");
    assert_error(executor.submit_named(named("t"), "nope", b""), ErrorKind::NotFound, "nope");
    assert_error(executor.submit_named(named("t"), "echo", b"\xff"), ErrorKind::Failed, "utf-8");

    let task = executor.submit_named(named("t"), "echo", b"hello").unwrap();
    assert_error(task.join(PATIENCE), ErrorKind::Failed, "hello");
}

#[test]
fn shutdown_names_a_stuck_task() {
    let executor = Executor::unpinned(1).unwrap();
    let (release, invokable) = stubborn();
    let task = executor.submit(named("deaf"), invokable).unwrap();
    assert_eq!(executor.stuck_tasks(Duration::ZERO), []);
    assert_error(executor.shutdown(Duration::ZERO), ErrorKind::TimedOut, "deaf");
    assert_eq!(executor.stuck_tasks(Duration::ZERO), [task]);
    assert_eq!(executor.stuck_tasks(PATIENCE), []);

    drop(release);
    executor.shutdown(PATIENCE).unwrap();
}

#[test]
fn a_task_cannot_shut_its_own_executor_down() {
    let executor = Arc::new(Executor::unpinned(1).unwrap());
    let own = executor.clone();
    let task = executor.submit(named("t"), from_fn(move |_| own.shutdown(PATIENCE))).unwrap();
    assert_eq!(join_error(&task).kind(), ErrorKind::WrongThread);
    executor.submit(named("next"), from_fn(|_| ())).unwrap().join(PATIENCE).unwrap();
}
