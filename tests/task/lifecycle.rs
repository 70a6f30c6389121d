//! States, listeners, cancel and join.

use corepost::task::Deployment;
use corepost::task::TaskState::*;

use super::*;

#[test]
fn a_task_that_returns_goes_through_flinks_states() {
    let (options, told) = watched();
    let task = Task::spawn(options, from_fn(|_| ())).unwrap();
    task.join(PATIENCE).unwrap();
    assert_eq!(Vec::from_iter(told), [Deploying, Initializing, Running, Finished]);
    assert!(task.has_ended());

    task.cancel();
    task.fail(Error::failed("late"));
    assert_eq!(task.state().to_string(), "FINISHED");
    task.join(Duration::ZERO).unwrap();
}

#[test]
fn cancel_wakes_a_sleeping_task() {
    let (options, told) = watched();
    let task = Task::spawn(options, idler()).unwrap();
    await_running(&told);
    task.cancel();
    assert_eq!(join_error(&task).kind(), ErrorKind::Cancelled);
    assert_eq!(Vec::from_iter(told), [Canceling, Canceled]);
}

#[test]
fn an_error_after_a_cancel_still_ends_as_cancelled() {
    let (options, told) = watched();
    let deployment = Deployment::new(options).unwrap();
    deployment.task().cancel();
    let task = deployment.start(from_fn(|_| Err(Error::failed("interrupted"))));
    assert_eq!(join_error(&task).kind(), ErrorKind::Cancelled);
    assert_eq!(Vec::from_iter(told), [Deploying, Canceling, Canceled]);
}

#[test]
fn the_first_cause_wins_and_is_heard_before_clean_up() {
    let (options, told) = watched();
    let (report, heard_before_clean_up) = channel();
    let invokable = from_fn(move |env| {
        env.fail(Error::failed("first"));
        report.send(told.try_iter().last()).unwrap();
        Err(Error::failed("second"))
    });
    let task = Task::spawn(options, invokable).unwrap();
    assert_error(task.join(PATIENCE), ErrorKind::Failed, "first");
    assert_error(task.join(PATIENCE), ErrorKind::Failed, "first");
    assert_eq!(heard_before_clean_up.recv().unwrap(), Some(Failed));
}

#[test]
fn a_panic_fails_only_its_own_task() {
    let bystander = Task::spawn(TaskOptions::default(), idler()).unwrap();
    let task = Task::spawn(TaskOptions::default(), from_fn::<()>(|_| panic!("boom"))).unwrap();
    assert_error(task.join(PATIENCE), ErrorKind::Panicked, "boom");
    bystander.stop();
    bystander.join(PATIENCE).unwrap();
}

#[test]
fn a_listener_that_panics_fails_the_task() {
    let options = TaskOptions::default().on_state(|_, state| assert_ne!(state, Running));
    let task = Task::spawn(options, idler()).unwrap();
    assert_eq!(join_error(&task).kind(), ErrorKind::Panicked);
}

#[test]
fn another_thread_can_fail_a_task() {
    let task = Task::spawn(TaskOptions::default(), idler()).unwrap();
    task.fail(Error::failed("disk gone"));
    assert_eq!(task.state(), Failed);
    assert_error(task.join(PATIENCE), ErrorKind::Failed, "disk gone");
}

#[test]
fn a_task_that_fails_with_a_timeout_is_not_mistaken_for_a_live_one() {
    let invokable = from_fn(|_| Err(Error::from(ErrorKind::TimedOut)));
    let task = Task::spawn(TaskOptions::default(), invokable).unwrap();
    assert_error(task.join(PATIENCE), ErrorKind::Failed, "timed out");
}

#[test]
fn a_task_cannot_join_itself() {
    let task = Task::spawn(TaskOptions::named("self"), from_fn(|env| env.task().join(PATIENCE)));
    assert_error(task.unwrap().join(PATIENCE), ErrorKind::WrongThread, "\"self\"");
}

#[test]
fn a_task_that_ignores_cancel_is_reported() {
    let (release, invokable) = stubborn();
    let task = Task::spawn(TaskOptions::named("deaf"), invokable).unwrap();
    assert!(task.join(Duration::ZERO).unwrap_err().cause().is_none());
    assert_eq!(task.ignoring_cancel_for(), None);

    task.cancel();
    assert_eq!(task.state(), Canceling);
    assert!(task.ignoring_cancel_for().is_some());
    assert_error(task.join(Duration::from_millis(1)), ErrorKind::TimedOut, "ignored cancel");

    drop(release);
    assert_eq!(join_error(&task).kind(), ErrorKind::Cancelled);
    assert_eq!(task.ignoring_cancel_for(), None);
}

#[test]
fn listeners_can_cancel_each_others_tasks() {
    let peers = std::sync::Arc::new(std::sync::OnceLock::<Vec<Task>>::new());
    let deploy = |_| {
        let peers = peers.clone();
        Deployment::new(TaskOptions::default().on_state(move |_, state| {
            if state.is_terminal() {
                peers.get().unwrap().iter().for_each(Task::cancel);
            }
        }))
    };
    let deployments: Vec<_> = (0..3).map(deploy).map(Result::unwrap).collect();
    let tasks = peers.get_or_init(|| deployments.iter().map(|d| d.task().clone()).collect());
    for deployment in deployments {
        deployment.start(idler());
    }
    tasks[1].fail(Error::failed("one"));
    let kinds: Vec<_> = tasks.iter().map(|task| join_error(task).kind()).collect();
    assert_eq!(kinds, [ErrorKind::Cancelled, ErrorKind::Failed, ErrorKind::Cancelled]);
}

#[test]
fn bad_options_and_a_failed_hook_reach_the_submitter() {
    let spawn = |options| Task::spawn(options, from_fn::<()>(|_| unreachable!()));
    let options = TaskOptions::default;
    assert_error(spawn(TaskOptions::named("a\0b")), ErrorKind::InvalidArgument, "NUL");
    assert_error(spawn(options().stack_size(1)), ErrorKind::InvalidArgument, "stack");
    assert_error(spawn(options().stack_size(usize::MAX)), ErrorKind::InvalidArgument, "stack");
    assert_error(spawn(options().core(usize::MAX)), ErrorKind::InvalidArgument, "core");

    let (options, told) = watched();
    let options = options.on_start(|| Err(Error::failed("no real-time priority")));
    assert_error(spawn(options), ErrorKind::Failed, "no real-time priority");
    assert_eq!(Vec::from_iter(told), []);
}
