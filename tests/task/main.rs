//! Tasks and executors, on real threads.

mod executor;
mod group;
mod lifecycle;
mod mailbox;
#[path = "../mailbox/readings.rs"]
mod readings;
mod stopping;
#[cfg(any(target_os = "linux", windows))]
#[cfg_attr(windows, path = "windows.rs")]
#[cfg_attr(not(windows), path = "linux.rs")]
mod system;
#[cfg(any(target_os = "linux", windows))]
mod thread;
mod watchdog;

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use corepost::mailbox::{MailboxOptions, Unowned};
use corepost::task::{Invokable, MailboxTask, Task, TaskOptions, TaskState, from_fn};
use corepost::{Error, ErrorKind};

/// Long enough to be reached only by a hang.
const PATIENCE: Duration = Duration::from_secs(60);

fn mailbox<S: 'static>() -> Unowned<S> {
    Unowned::new(&MailboxOptions::default()).unwrap()
}

/// An invokable that ends when its task is stopped or cancelled.
fn idler() -> MailboxTask<()> {
    MailboxTask::new(mailbox(), ())
}

/// An invokable that ignores everything until the sender is dropped.
fn stubborn() -> (Sender<()>, impl Invokable) {
    let (release, released) = channel();
    (release, from_fn(move |_| released.recv().unwrap_or(())))
}

/// Options whose listener reports to the receiver.
fn watched() -> (TaskOptions, Receiver<TaskState>) {
    let (tell, told) = channel();
    (TaskOptions::default().on_state(move |_, state| tell.send(state).unwrap_or(())), told)
}

fn await_running(told: &Receiver<TaskState>) {
    assert!(told.iter().any(|state| state == TaskState::Running));
}

fn join_error(task: &Task) -> Error {
    task.join(PATIENCE).unwrap_err()
}

#[track_caller]
fn assert_error<T>(result: Result<T, Error>, kind: ErrorKind, text: &str) {
    let error = result.err().expect("an error");
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(text), "{error}");
}
