//! Tasks that wait for each other in a circle.

use std::sync::{Arc, Barrier, mpsc};
use std::thread;
use std::time::Duration;

use corepost::mailbox::*;
use corepost::stream::{Chain, InletOptions};
use corepost::task::{Task, TaskOptions};
use corepost::{Error, ErrorKind, Result};

use crate::support::*;

const A_MOMENT: Duration = Duration::from_millis(10);
const NAMES: [&str; 3] = ["a", "b", "c"];

type Wait = fn(&Sender<Log>, Duration) -> Result<()>;

/// Each way to wait for a task that is busy with a mail, and has room for one more.
const WAITS: [Wait; 6] = [
    |next, timeout| (0..2).try_for_each(|id| Ok(next.post_timeout(note(id), timeout)?)),
    |next, timeout| next.call(|_, _| (), timeout),
    |next, timeout| next.ask(|_, _| (), NOW)?.wait(timeout),
    |next, timeout| next.flush(timeout),
    |next, timeout| Ok(next.feed(1, |_, _, _: &[u8]| ())?.push_slice(&[1, 2], timeout)?),
    |next, timeout| {
        let mut feed = next.byte_feed(16, |_, _, _| ())?;
        (0..2).try_for_each(|_| feed.push_timeout(&[0; 8], timeout))
    },
];

/// Has a task for each timeout wait for the next, all at once. Returns who failed, and how.
fn failures_in_circle(wait: Wait, timeouts: &[Duration]) -> Vec<(usize, Error)> {
    let mailboxes = Vec::from_iter(timeouts.iter().map(|_| mailbox(&[2])));
    let all_busy = Arc::new(Barrier::new(timeouts.len()));
    let replies = Vec::from_iter(timeouts.iter().enumerate().map(|(index, &timeout)| {
        let (next, all_busy) = (mailboxes[(index + 1) % timeouts.len()].sender(), all_busy.clone());
        let question = move |_: &mut Log, _: &mut Context<Log>| {
            all_busy.wait();
            wait(&next, timeout)
        };
        mailboxes[index].sender().ask(question, NOW).unwrap()
    }));
    let tasks = Vec::from_iter(NAMES.into_iter().zip(mailboxes).map(|(name, it)| serve(name, it)));
    let outcomes = Vec::from_iter(replies.into_iter().map(|mut it| it.wait(FOREVER).unwrap()));
    tasks.iter().for_each(stop);
    outcomes.into_iter().enumerate().filter_map(|(index, it)| Some((index, it.err()?))).collect()
}

#[track_caller]
fn assert_one_names_the_circle(failures: &[(usize, Error)], size: usize) {
    let [(index, error)] = failures else { panic!("not exactly one failed: {failures:?}") };
    let name = |step| format!("task {:?}", NAMES[(index + step) % size]);
    let others = Vec::from_iter((1..=size).map(name)).join(", which waits for ");
    assert_eq!(error.kind(), ErrorKind::Deadlock);
    assert_eq!(error.to_string(), format!("deadlock: {} would wait for {others}", name(0)));
}

#[test]
fn exactly_one_wait_of_a_circle_fails_and_it_names_the_tasks() {
    for size in [2, 3] {
        for wait in WAITS {
            assert_one_names_the_circle(&failures_in_circle(wait, &[FOREVER; 3][..size]), size);
        }
    }
}

#[test]
fn a_circle_in_which_one_wait_has_a_timeout_is_no_deadlock() {
    for wait in WAITS {
        let failures = failures_in_circle(wait, &[FOREVER, A_MOMENT]);
        let kinds = Vec::from_iter(failures.iter().map(|(index, error)| (*index, error.kind())));
        assert_eq!(kinds, [(1, ErrorKind::TimedOut)]);
    }
}

#[test]
fn chains_that_push_into_each_others_inlets_are_a_circle() {
    let mut options = InletOptions::default();
    options.capacity = 1;
    let [(to_a, a), (to_b, b)] = [(); 2].map(|()| Chain::inlet::<bool>("in", &options).unwrap());
    let (all_busy, (report, reports)) = (Arc::new(Barrier::new(2)), mpsc::channel());
    let tasks = [(0, a, to_b.clone()), (1, b, to_a.clone())].map(|(index, chain, next)| {
        let (all_busy, report) = (all_busy.clone(), report.clone());
        let sink = move |is_first: bool| {
            if is_first {
                all_busy.wait();
                let pushed = (0..3).try_for_each(|_| next.push(false).map_err(Error::from));
                report.send(pushed.err().map(|error| (index, error))).unwrap();
            }
        };
        [&to_a, &to_b][index].push(true).unwrap();
        Task::spawn(TaskOptions::named(NAMES[index]), chain.sink(sink).build().unwrap()).unwrap()
    });
    assert_one_names_the_circle(&Vec::from_iter(reports.iter().take(2).flatten()), 2);
    tasks.iter().for_each(stop);
}

#[test]
fn a_circle_may_hold_a_bare_mailbox_and_a_task_that_starts_after_the_first_wait() {
    let (mut own, other) = (mailbox(&[1]), mailbox(&[1]).disown());
    let (to_own, to_other, control) = (own.sender(), other.sender(), own.control().clone());
    let mut theirs = to_other.ask(move |_, _| to_own.flush(FOREVER), NOW).unwrap();
    let starter = thread::spawn(move || {
        control.flush(A_MOMENT).unwrap_err();
        serve("a", other.adopt())
    });
    let ours = to_other.flush(FOREVER);
    run_waiting(&mut own);
    own.close().unwrap();
    let error = ours.and(theirs.wait(FOREVER).unwrap()).unwrap_err().to_string();
    stop(&starter.join().unwrap());
    assert!(
        error.contains("task \"a\"") && error.contains("a mailbox that has no task"),
        "{error}"
    );
}

#[test]
fn tasks_that_call_each_other_in_turn_raise_no_alarm() {
    /// The question starts the peer's turn, which may call back before this caller has woken.
    fn turn(own: Sender<Log>, peer: Sender<Log>, left: u32, report: mpsc::Sender<Result<()>>) {
        if left == 0 {
            return report.send(Ok(())).unwrap();
        }
        let failed = report.clone();
        let hand_over = move |_: &mut Log, cx: &mut Context<Log>| {
            // Long enough, at times, for the caller to fall asleep.
            (0..left % 32).for_each(|_| thread::yield_now());
            cx.sender().post(move |_, cx| turn(cx.sender(), own, left - 1, report)).unwrap();
        };
        peer.call(hand_over, FOREVER).unwrap_or_else(|error| failed.send(Err(error)).unwrap());
    }
    let (mailboxes, (report, reports)) = ([mailbox(&[4]), mailbox(&[4])], mpsc::channel());
    let peer = mailboxes[1].sender();
    mailboxes[0].sender().post(|_, cx| turn(cx.sender(), peer, 1000, report)).unwrap();
    let tasks = mailboxes.map(|mailbox| serve("peer", mailbox));
    assert_eq!(reports.iter().map(Result::unwrap).count(), 1);
    tasks.iter().for_each(stop);
}
