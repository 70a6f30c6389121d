//! A cancel or close ends what a mailbox's own work is waiting for elsewhere, but not its clean-up.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use corepost::mailbox::*;
use corepost::stream::Chain;
use corepost::task::{MailboxTask, Task, TaskOptions};
use corepost::{ErrorKind, Result};

use crate::support::*;

const A_MOMENT: Duration = Duration::from_millis(1);

type Wait = fn(&Sender<Log>) -> Result<()>;

/// Each way to wait on a mailbox that nobody runs, and that has room for one mail.
const WAITS: [Wait; 7] = [
    |other| (0..2).try_for_each(|id| Ok(other.post(note(id))?)),
    |other| Ok(other.post_batch((0..2).map(note), FOREVER)?),
    |other| (0..2).try_for_each(|id| Ok(other.post_bytes(Note(id), &[0; 999], FOREVER)?)),
    |other| other.reserve::<Note>(0, NOW).and_then(|_| other.reserve::<Note>(0, FOREVER)).map(drop),
    |other| other.call(|_, _| (), FOREVER),
    |other| other.ask(|_, _| (), NOW)?.wait(seconds(3600)),
    |other| other.flush(FOREVER),
];

/// Work that says when it has started, does `wait`, and then says how that ended.
fn reporting(
    wait: fn(&Sender<Log>) -> Result<()>,
    other: &Mailbox<Log>,
) -> (impl Fn() + Send + use<>, mpsc::Receiver<Option<ErrorKind>>) {
    let (other, (report, reports)) = (other.sender(), mpsc::channel());
    let work = move || {
        report.send(None).unwrap();
        report.send(wait(&other).err().map(|error| error.kind())).unwrap();
    };
    (work, reports)
}

fn cancel_when_started(task: &Task, reports: &mpsc::Receiver<Option<ErrorKind>>) {
    assert_eq!(reports.recv().unwrap(), None);
    task.cancel();
    assert_eq!(reports.recv().unwrap(), Some(ErrorKind::Cancelled));
    assert_eq!(task.join(FOREVER).unwrap_err().kind(), ErrorKind::Cancelled);
}

#[test]
fn a_cancel_ends_each_wait_of_a_mail() {
    for wait in WAITS {
        let (other, own) = (mailbox(&[1]), Unowned::<()>::new(&options(&[1])).unwrap());
        let (work, reports) = reporting(wait, &other);
        own.sender().post(move |_, _| work()).unwrap();
        let task = Task::spawn(TaskOptions::named("waiter"), MailboxTask::new(own, ())).unwrap();
        cancel_when_started(&task, &reports);
    }
}

#[test]
fn a_cancel_ends_each_wait_of_a_record() {
    for wait in WAITS {
        let other = mailbox(&[1]);
        let (work, reports) = reporting(wait, &other);
        let chain = Chain::iter([1]).sink(move |_: u32| work()).build().unwrap();
        cancel_when_started(&Task::spawn(TaskOptions::named("waiter"), chain).unwrap(), &reports);
    }
}

#[test]
fn a_close_reaches_a_wait_inside_a_yield_or_an_inner_mailbox() {
    let (mut outer, other) = (mailbox(&[1]), mailbox(&[1]));
    let ((work, reports), control) = (reporting(WAITS[4], &other), outer.control().clone());
    let run_inner = move |_: &mut Log, _: &mut Context<Log>| {
        let mut inner = mailbox(&[1]);
        inner.sender().post(move |_, _| work()).unwrap();
        run_waiting(&mut inner);
    };
    let _other = other.disown();
    outer.sender().post(run_inner).unwrap();
    let closer = thread::spawn(move || {
        reports.recv().unwrap();
        control.close();
        reports.recv().unwrap()
    });
    assert!(outer.try_yield(&mut Log::new(), 0).unwrap());
    assert_eq!(closer.join().unwrap(), Some(ErrorKind::Cancelled));
}

#[test]
fn clean_up_after_a_close_may_still_wait() {
    struct Farewell(Sender<Log>, mpsc::Sender<ErrorKind>);

    impl Drop for Farewell {
        fn drop(&mut self) {
            self.1.send(self.0.flush(A_MOMENT * 50).unwrap_err().kind()).unwrap();
        }
    }

    let (mut own, (report, reports)) = (mailbox(&[1]), mpsc::channel());
    let other = Unowned::<Log>::new(&options(&[1])).unwrap();
    let farewell = || Farewell(other.sender(), report.clone());
    let unrun = farewell();
    own.sender().post(move |_, _| drop(unrun)).unwrap();
    own.control().close();
    assert_eq!(own.run(&mut Log::new()).unwrap(), Exit::Closed);
    own.enter(|_| {
        drop(farewell());
        Ok(())
    })
    .unwrap();
    drop(farewell());
    assert_eq!(reports.try_iter().collect::<Vec<_>>(), [ErrorKind::TimedOut; 3]);
}
