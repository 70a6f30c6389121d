//! Keeping posts and pushes out for a while: each that succeeds is among those that the owner runs.

use corepost::internal::{Admission, Catching, ContextExt, Excluded};
use corepost::mailbox::{Budget, Context, Mailbox};
use corepost_loom_tests::{Model, ahead, reached, spawn};

use crate::feeds::{Log, STARTS, Start, push, start, take_all};
use crate::{options, verdict};

fn from(floor: u16) -> Admission {
    Admission { floor, excluded: Excluded::Waits }
}

/// Shuts out what is below `floor`, and runs what it can of the rest. Says whether that was all.
fn last_call(mailbox: &mut Mailbox<Log>, log: &mut Log, floor: u16) -> bool {
    let accepted = mailbox.admit(from(floor), 0);
    loop {
        match mailbox.run_accepted(log, &accepted).unwrap() {
            Catching::Ran => {}
            end => return end == Catching::Done,
        }
    }
}

#[test]
fn a_post_is_run_by_the_last_call_or_is_refused() {
    let outcomes = ["accepted", "full", "under way"];
    Model::exhaustive().reaching(outcomes).check_each([false, true], |gate_is_shut| {
        let (mut mailbox, mut log) = (Mailbox::<Log>::new(&options([1])).unwrap(), Log::new());
        if gate_is_shut {
            mailbox.admit(from(1), 0);
        }
        let poster = spawn(mailbox.sender().with_floor(1), |sender| {
            sender.try_post(|log: &mut Log, _: &mut Context<Log>| log.push(1)).map_err(|it| it.kind)
        });
        let is_done = last_call(&mut mailbox, &mut log, 2);
        let posted = poster.join();
        assert!(!is_done || log.len() == posted.iter().count());
        reached(if is_done { verdict(posted) } else { "under way".into() });
    });
}

#[test]
fn a_blocked_post_goes_on_when_it_is_admitted_again() {
    Model::exhaustive().reaching(["accepted"]).check(|| {
        let mut mailbox = Mailbox::<Log>::new(&options([1])).unwrap();
        mailbox.admit(from(1), 0);
        let poster = spawn(mailbox.sender(), |sender| {
            sender.post(|_: &mut Log, _: &mut Context<Log>| ()).map_err(|it| it.kind)
        });
        mailbox.admit(Admission::ALL, 0);
        reached(verdict(poster.join()));
    });
}

#[test]
fn a_push_is_run_by_the_last_call_or_is_taken_back() {
    let model = Model::bounded(3).with_and_without_barrier();
    model.reaching(["accepted", "full"]).check_each(STARTS, |how| {
        let ((mut mailbox, mut feed), mut log) = (start(how, 2), Log::new());
        let writer = spawn((), move |()| (push(&mut feed, 1), feed));
        assert!(last_call(&mut mailbox, &mut log, 1));
        let (pushed, mut feed) = writer.join();
        assert_eq!(log.len(), pushed.iter().count());
        log.clear();
        mailbox.admit(Admission::ALL, 0);
        push(&mut feed, 2).unwrap();
        take_all(&mut mailbox, &mut log);
        assert_eq!(log, [2]);
        reached(verdict(pushed));
    });
}

#[test]
fn a_push_that_races_with_a_resume_and_the_next_pause_counts_once_or_not_at_all() {
    Model::bounded(3).reaching(["accepted", "full"]).check(|| {
        let ((mut mailbox, mut feed), mut log) = (start(Start::Busy, 2), Log::new());
        assert!(last_call(&mut mailbox, &mut log, 1));
        let writer = spawn((), move |()| (push(&mut feed, 1), feed));
        mailbox.admit(Admission::ALL, 0);
        assert!(last_call(&mut mailbox, &mut log, 1));
        let (pushed, _feed) = writer.join();
        assert_eq!(log.len(), pushed.iter().count());
        mailbox.shutdown(&mut log).unwrap();
        assert_eq!(log.len(), pushed.iter().count());
        reached(verdict(pushed));
    });
}

#[test]
fn a_close_refuses_pushes_however_the_gate_is_opened_meanwhile() {
    Model::exhaustive().reaching(["closed"]).check(|| {
        let (mut mailbox, mut feed) = start(Start::New, 2);
        mailbox.admit(from(1), 0);
        let closer = spawn(mailbox.control().clone(), |control| control.quiesce());
        mailbox.admit(Admission::ALL, 0);
        closer.join();
        reached(verdict(push(&mut feed, 1)));
    });
}

/// Only the gate itself tells the post that there is a floor to look up.
#[test]
fn a_post_that_meets_the_gate_sees_why_it_is_shut() {
    Model::exhaustive().without_fences().reaching(["full"]).check(|| {
        let mut mailbox = Mailbox::<Log>::new(&options([1])).unwrap();
        let poster = spawn(mailbox.sender(), |sender| {
            sender.try_post(|_: &mut Log, _: &mut Context<Log>| ()).map_err(|it| it.kind)
        });
        ahead(|| mailbox.admit(from(1), 0));
        reached(verdict(poster.join()));
    });
}

/// The push may have missed the pause. The owner then stops, or resumes and rests.
#[test]
fn a_push_into_a_paused_feed_is_handled_exactly_if_it_stands() {
    let outcomes = ["accepted", "closed", "full"];
    Model::bounded(3).reaching(outcomes).check_each([false, true], |stops| {
        let ((mut mailbox, feed), mut log) = (start(Start::Busy, 2), Log::new());
        let writer = spawn(feed, |feed| push(feed, 1));
        ahead(|| assert!(last_call(&mut mailbox, &mut log, 1)));
        if stops {
            mailbox.shutdown(&mut log).unwrap();
        } else {
            mailbox.admit(Admission::ALL, 0);
            let _ = mailbox.step(&mut log, Budget::UNLIMITED).unwrap();
        }
        let (_feed, pushed) = writer.finish();
        let _ = mailbox.step(&mut log, Budget::UNLIMITED).unwrap();
        assert_eq!(log.len(), pushed.iter().count());
        reached(verdict(pushed));
    });
}
