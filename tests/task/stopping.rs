//! A graceful stop of a task that runs an attached mailbox itself.

use corepost::Result;
use corepost::mailbox::{Budget, Exit, Mailbox, Step};

use super::*;

/// Runs `body` in a task that has been stopped, on a mailbox in which 100 mails wait to count.
fn stopped(body: impl FnOnce(Mailbox<u32>) -> Result<()> + Send + 'static) -> Result<()> {
    let invokable = from_fn(|env| {
        let mailbox = mailbox::<u32>().adopt();
        for _ in 0..100 {
            mailbox.sender().try_post(|count, _| *count += 1).unwrap();
        }
        env.attach(mailbox.control().clone());
        env.task().stop();
        body(mailbox)
    });
    Task::spawn(TaskOptions::default(), invokable)?.join(PATIENCE)
}

#[test]
fn a_run_finishes_only_after_the_accepted_mail_and_calls_no_action() {
    stopped(|mut mailbox| {
        let mut count = 0;
        let exit = mailbox.run_with(&mut count, |_, _| Err(Error::failed("the action ran")))?;
        assert_eq!((exit, count), (Exit::Finished, 100));
        assert_eq!(mailbox.sender().try_post(|_, _| ()).unwrap_err().kind, ErrorKind::Closed);
        assert_eq!(mailbox.run(&mut count)?, Exit::Finished);
        mailbox.drain(&mut count)?;
        mailbox.shutdown(&mut count)
    })
    .unwrap();
}

#[test]
fn steps_keep_their_budget_until_the_accepted_mail_has_run() {
    stopped(|mut mailbox| {
        let (mut count, mut steps) = (0, Vec::new());
        for _ in 0..3 {
            steps.push((mailbox.step(&mut count, Budget::count(40))?, count));
        }
        assert_eq!(
            steps,
            [(Step::More, 40), (Step::More, 80), (Step::Exited(Exit::Finished), 100)]
        );
        Ok(())
    })
    .unwrap();
}

#[test]
fn the_stop_carries_on_after_a_mail_that_fails() {
    stopped(|mut mailbox| {
        let mut count = 0;
        mailbox.sender().try_post(|_, _| Err(Error::failed("bad mail"))).unwrap();
        mailbox.sender().try_post(|count, _| *count += 1).unwrap();
        assert_error(mailbox.run(&mut count), ErrorKind::Failed, "bad mail");
        assert_eq!((mailbox.run(&mut count)?, count), (Exit::Finished, 101));
        Ok(())
    })
    .unwrap();
}

#[test]
fn mail_that_is_dropped_unrun_fails_the_task_unless_it_was_closed_on_purpose() {
    assert_error(stopped(|_| Ok(())), ErrorKind::WrongState, "accepted mail unrun");
    stopped(|mut mailbox| mailbox.close()).unwrap();
}
