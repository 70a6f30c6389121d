//! The queue between a checkpoint and its store, which holds one piece, and a loan of state.

use corepost::mailbox::{Budget, Context, Exit, Step};
use corepost::model::ModelCollector;
use corepost::{ErrorKind, Result};
use corepost_loom_tests::{Model, reached, set_up, spawn};

use crate::{open, verdict};

/// The store takes one piece, and stops.
fn receive_one(collector: &ModelCollector) -> Option<u64> {
    let mut piece = None;
    let _ = collector.receive(|number| {
        piece = Some(number);
        Err(ErrorKind::Failed.into())
    });
    piece
}

fn outcome(result: Result<()>) -> String {
    verdict(result.map_err(|error| error.kind()))
}

/// Here one side sleeps already. The next three models race with its falling asleep.
#[test]
fn a_piece_wakes_the_store_and_room_wakes_its_sender() {
    Model::exhaustive().reaching([1, 2]).check_each([false, true], |is_full| {
        let collector = ModelCollector::default();
        if is_full {
            collector.send(1).unwrap();
            let sender = set_up(|| spawn(collector.clone(), |collector| collector.send(2)));
            reached(receive_one(&collector).unwrap());
            sender.join().unwrap();
        } else {
            let store = set_up(|| spawn(collector.clone(), |collector| receive_one(collector)));
            collector.send(2).unwrap();
            reached(store.join().unwrap());
        }
    });
}

#[test]
fn the_last_report_wakes_whoever_gathers() {
    Model::exhaustive().reaching(["accepted"]).check(|| {
        let collector = ModelCollector::default();
        let task = spawn(collector.clone(), |collector| collector.acknowledge());
        reached(outcome(collector.send_all()));
        task.join();
    });
}

#[test]
fn the_end_wakes_the_store() {
    Model::exhaustive().reaching(["accepted"]).check(|| {
        let collector = ModelCollector::default();
        collector.acknowledge();
        let store = spawn(collector.clone(), |collector| collector.receive(|_| Ok(())));
        collector.send_all().unwrap();
        reached(outcome(store.join()));
    });
}

#[test]
fn a_failure_wakes_a_sender_and_a_store() {
    Model::exhaustive().reaching(["timed out"]).check_each([false, true], |is_full| {
        let collector = ModelCollector::default();
        is_full.then(|| collector.send(1).unwrap());
        let clock = spawn(collector.clone(), |collector| assert!(!collector.withdraw()));
        reached(outcome(if is_full { collector.send(2) } else { collector.receive(|_| Ok(())) }));
        clock.join();
    });
}

#[test]
fn a_withdrawal_is_too_late_exactly_if_the_store_has_had_all() {
    Model::exhaustive().reaching(["true: accepted", "false: timed out"]).check(|| {
        let collector = ModelCollector::default();
        collector.acknowledge();
        collector.send(1).and_then(|()| collector.send_all()).unwrap();
        let store = spawn(collector.clone(), |collector| collector.receive(|_| Ok(())));
        reached(format!("{}: {}", collector.withdraw(), outcome(store.join())));
    });
}

#[test]
fn a_loan_keeps_its_value_and_its_return_resumes_the_task() {
    Model::exhaustive().reaching([false, true]).check(|| {
        let (mut mailbox, _) = open([1]);
        let (mut state, encode) = ModelCollector::borrowing(mailbox.control().clone());
        let checkpoint = spawn((), |()| encode());
        state.set(1);
        let mut step = |budget| {
            let action = |_: &mut (), cx: &mut Context<()>| match state.has_too_many_copies() {
                true => cx.suspend(),
                false => cx.finish(),
            };
            mailbox.step_with(&mut (), Budget::count(budget), action).unwrap()
        };
        let has_gone_on = step(1) == Step::Exited(Exit::Finished);
        checkpoint.join().unwrap();
        assert!(has_gone_on || step(u64::MAX) == Step::Exited(Exit::Finished));
        reached(has_gone_on);
    });
}
