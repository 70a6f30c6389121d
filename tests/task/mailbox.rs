//! A task that serves a mailbox.

use std::sync::Arc;

use corepost::mailbox::{Context, Handler, Payload};
use corepost::task::Deployment;

use super::*;

/// A mailbox whose state reports the numbers 0 to 99, which are already posted.
fn hundred_mails() -> (MailboxTask<Sender<u32>>, Receiver<u32>) {
    let mailbox = mailbox::<Sender<u32>>();
    for number in 0..100 {
        mailbox.sender().try_post(move |report, _| report.send(number).unwrap()).unwrap();
    }
    let (report, ran) = channel();
    (MailboxTask::new(mailbox, report), ran)
}

#[test]
fn a_stop_before_the_start_still_runs_all_accepted_mail() {
    let (invokable, ran) = hundred_mails();
    let deployment = Deployment::new(TaskOptions::default()).unwrap();
    deployment.task().stop();
    deployment.start(invokable).join(PATIENCE).unwrap();
    assert!(ran.iter().eq(0..100));
}

#[test]
fn a_cancel_before_the_start_runs_none() {
    let (invokable, ran) = hundred_mails();
    let deployment = Deployment::new(TaskOptions::default()).unwrap();
    deployment.task().cancel();
    assert_eq!(join_error(&deployment.start(invokable)).kind(), ErrorKind::Cancelled);
    assert_eq!(ran.iter().count(), 0);
}

#[test]
fn a_failed_mail_ends_the_task_and_releases_the_rest() {
    let (mailbox, held) = (mailbox::<()>(), Arc::new(()));
    let (sender, copy) = (mailbox.sender(), held.clone());
    sender.try_post(|_, _| Err(Error::failed("bad mail"))).unwrap();
    sender.try_post(move |_, _| assert!(Arc::strong_count(&copy) == 0, "it ran")).unwrap();

    let task = Task::spawn(TaskOptions::default(), MailboxTask::new(mailbox, ())).unwrap();
    assert_error(task.join(PATIENCE), ErrorKind::Failed, "bad mail");
    assert_eq!(Arc::strong_count(&held), 1);
    assert_eq!(sender.try_post(|_, _| ()).unwrap_err().kind, ErrorKind::Closed);
}

#[test]
fn the_default_action_can_pause_and_finish() {
    let (report, calls) = channel();
    let invokable = MailboxTask::new(mailbox(), 0).with_action(move |count, cx| {
        *count += 1;
        report.send(*count).unwrap();
        if *count < 3 {
            cx.pause()
        } else {
            cx.finish()
        }
        Ok(())
    });
    Task::spawn(TaskOptions::default(), invokable).unwrap().join(PATIENCE).unwrap();
    assert_eq!(Vec::from_iter(calls), [1, 2, 3]);
}

#[test]
fn neither_stop_nor_cancel_waits_for_a_stalled_producer() {
    for end in [Task::stop, Task::cancel] {
        let mailbox = mailbox::<()>();
        let sender = mailbox.sender();
        let _stalled = sender.reserve::<Unused>(8, Duration::ZERO).unwrap();
        let task = Task::spawn(TaskOptions::default(), MailboxTask::new(mailbox, ())).unwrap();
        end(&task);
        let _ = task.join(PATIENCE);
        assert!(task.has_ended());
    }
}

#[test]
fn a_cancel_reaches_a_mailbox_that_is_attached_later() {
    let invokable = from_fn(|env| {
        let mut mailbox = mailbox::<()>().adopt();
        env.task().cancel();
        env.attach(mailbox.control().clone());
        mailbox.run(&mut ()).map(drop)
    });
    let task = Task::spawn(TaskOptions::default(), invokable).unwrap();
    assert_eq!(join_error(&task).kind(), ErrorKind::Cancelled);
}

struct Unused;

impl Handler<()> for Unused {
    fn run(self, _: &mut (), _: &mut Context<()>, _: Payload<'_>) -> corepost::Result<()> {
        unreachable!("its reservation is never committed")
    }
}
